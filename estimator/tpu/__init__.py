"""`TPUEstimator` and its companions, for programs that use them on a CPU or GPU."""

from .config import EmbeddingConfigSpec, InputPipelineConfig, RunConfig, TPUConfig
from .spec import TPUEstimatorSpec
from .tpu_estimator import TPUEstimator

__all__ = [
    "EmbeddingConfigSpec",
    "InputPipelineConfig",
    "RunConfig",
    "TPUConfig",
    "TPUEstimator",
    "TPUEstimatorSpec",
]
