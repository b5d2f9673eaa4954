# Written by tools/generate_api.py (`make api`). Do not edit.
from . import experimental as experimental
from ...tpu import InputPipelineConfig as InputPipelineConfig
from ...tpu import RunConfig as RunConfig
from ...tpu import TPUConfig as TPUConfig
from ...tpu import TPUEstimator as TPUEstimator
from ...tpu import TPUEstimatorSpec as TPUEstimatorSpec
