"""The export strategies of `tf.contrib.learn`, which `tf.estimator` calls exporters."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ....calling import fn_args
from ....core import EstimatorV1
from ....export.versions import keep_newest
from .estimator import Estimator


class ExportStrategy(NamedTuple):
    """A way to export a model after an evaluation.

    Args:
        name: The folder under `export`.
        export_fn: A function of the Estimator and that folder, and of any of `checkpoint_path`,
            `eval_result` and `strip_default_attrs`.
        strip_default_attrs: What to pass on under that name.
    """

    name: str
    export_fn: Callable[..., Any]
    strip_default_attrs: bool | None = None

    def export(
        self,
        estimator: Estimator | EstimatorV1,
        export_path: str,
        checkpoint_path: str | None = None,
        eval_result: Mapping[str, Any] | None = None,
    ) -> Any:
        """Calls `export_fn`.

        Args:
            estimator: The Estimator.
            export_path: The folder for its exports.
            checkpoint_path: The checkpoint that was evaluated.
            eval_result: The result.

        Returns:
            What `export_fn` returns.
        """
        offered = {
            "checkpoint_path": checkpoint_path,
            "eval_result": eval_result,
            "strip_default_attrs": self.strip_default_attrs,
        }
        wanted = {name: offered[name] for name in offered.keys() & set(fn_args(self.export_fn))}
        return self.export_fn(estimator, export_path, **wanted)


def make_export_strategy(
    serving_input_fn: Callable[[], Any],
    default_output_alternative_key: str | None = None,
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
    strip_default_attrs: bool | None = None,
) -> ExportStrategy:
    """Makes the strategy that writes a SavedModel under `export/Servo`.

    Args:
        serving_input_fn: As for the Estimator's `export_savedmodel`.
        default_output_alternative_key: As for that method, of a `tf.contrib.learn.Estimator`.
        assets_extra: As for that method.
        as_text: As for that method.
        exports_to_keep: How many of the newest exports stay. None keeps all.
        strip_default_attrs: As for that method.

    Returns:
        The strategy.
    """

    def export(
        estimator: Estimator | EstimatorV1, folder: str, checkpoint_path: str | None = None
    ) -> bytes:
        options: dict[str, Any] = {"assets_extra": assets_extra, "as_text": as_text}
        if isinstance(estimator, Estimator):
            options["default_output_alternative_key"] = default_output_alternative_key
        path = estimator.export_savedmodel(
            folder,
            serving_input_fn,
            checkpoint_path=checkpoint_path,
            strip_default_attrs=bool(strip_default_attrs),
            **options,
        )
        if exports_to_keep:
            keep_newest(folder, exports_to_keep)
        return path

    return ExportStrategy("Servo", export, strip_default_attrs)
