"""Private names with which 2.15 defined its public API and counted the uses of it."""

from collections.abc import Callable
from typing import TypeVar

from ...config import RunConfig
from ...core import EstimatorV1
from ...export import ExportOutput
from ...paths import PathLike
from ..namespaces import namespace

T = TypeVar("T")


def estimator_export(*names: str, **options: object) -> Callable[[T], T]:
    """Returns a decorator that changes nothing. On 2.15 it marked a name for the API generator."""
    return lambda symbol: symbol


class _UsageGauge:
    """Accepts reports of which model is in use, for Google's monitoring, and discards them."""

    def get_cell(self, *labels: str) -> "_UsageGauge":
        return self

    def set(self, value: str) -> None:
        pass


_canned_estimator_api_gauge = _UsageGauge()


def model_to_estimator(
    keras_model: object = None,
    keras_model_path: PathLike | None = None,
    custom_objects: dict[str, object] | None = None,
    model_dir: PathLike | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str | None = None,
    use_v2_estimator: bool = False,
    metric_names_map: dict[str, str] | None = None,
    export_outputs: dict[str, type[ExportOutput]] | None = None,
) -> EstimatorV1:
    """Calls the v1 or the v2 `model_to_estimator`. `tf_keras.estimator` uses this form."""
    convert = namespace("keras_v2" if use_v2_estimator else "keras_v1").model_to_estimator
    return convert(
        keras_model=keras_model,
        keras_model_path=keras_model_path,
        custom_objects=custom_objects,
        model_dir=model_dir,
        config=config,
        checkpoint_format=checkpoint_format or "saver",
        metric_names_map=metric_names_map,
        export_outputs=export_outputs,
    )
