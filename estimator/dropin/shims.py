"""Internal names of 2.15 that other packages call and that have no counterpart here."""

from collections.abc import Callable
from typing import Any, TypeVar

from .namespaces import namespace

T = TypeVar("T")


def estimator_export(*names: str, **options: Any) -> Callable[[T], T]:
    """A decorator that changes nothing: on 2.15 it only mattered when the API was generated."""
    return lambda symbol: symbol


def model_to_estimator(
    keras_model: Any = None,
    keras_model_path: Any = None,
    custom_objects: Any = None,
    model_dir: Any = None,
    config: Any = None,
    checkpoint_format: str | None = None,
    use_v2_estimator: bool = False,
    metric_names_map: Any = None,
    export_outputs: Any = None,
) -> Any:
    """The one function behind both versions, as `tf_keras.estimator` calls it."""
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
