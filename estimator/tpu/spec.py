"""`TPUEstimatorSpec`: an `EstimatorSpec` whose metrics and scaffold are given as functions."""

import collections
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from ..export import ExportOutput
from ..spec import EstimatorSpec
from .hooks import HostCallHook

_HOOK_FIELDS = ("training_hooks", "evaluation_hooks", "prediction_hooks")
# The fields that an `EstimatorSpec` has too.
_COMMON_FIELDS = ("mode", "predictions", "loss", "train_op", "export_outputs", *_HOOK_FIELDS)

FnAndArguments = tuple[Callable[..., Any], Sequence[Any] | dict[str, Any]]
Hooks = Iterable[tf.compat.v1.train.SessionRunHook]


class TPUEstimatorSpec(
    collections.namedtuple(
        "TPUEstimatorSpec",
        "mode predictions loss train_op eval_metrics export_outputs scaffold_fn host_call "
        "training_hooks evaluation_hooks prediction_hooks",
    )
):
    """What the `model_fn` of a `TPUEstimator` returns.

    It is an `EstimatorSpec` whose metrics and scaffold are given as functions.

    Args:
        mode: One of `ModeKeys`.
        predictions: A tensor, or a dict of tensors. Prediction needs it.
        loss: A tensor with one element. Training and evaluation need it.
        train_op: One training step. Training needs it.
        eval_metrics: A pair: a function that returns `eval_metric_ops`, and a list or dict of its
            arguments.
        export_outputs: Signature names mapped to `ExportOutput`s. By default, the predictions.
        scaffold_fn: A function that returns the `Scaffold`.
        host_call: A function and its arguments, as for `eval_metrics`. What it returns runs with
            each step.
        training_hooks: Hooks for training.
        evaluation_hooks: Hooks for evaluation.
        prediction_hooks: Hooks for prediction.

    Raises:
        ValueError: A field that `mode` needs is missing, or `eval_metrics` or `host_call` is not
            such a pair.
        TypeError: A field has the wrong type.
        RuntimeError: A list of arguments does not fit its function.

    Example:
        def metric_fn(labels, logits):
            return {"accuracy": tf.compat.v1.metrics.accuracy(labels, tf.argmax(logits, -1))}

        spec = tpu.TPUEstimatorSpec(mode, loss=loss, eval_metrics=(metric_fn, [labels, logits]))
    """

    def __new__(
        cls,
        mode: str,
        predictions: tf.Tensor | dict[Any, tf.Tensor] | None = None,
        loss: tf.Tensor | None = None,
        train_op: tf.Operation | tf.Tensor | None = None,
        eval_metrics: FnAndArguments | None = None,
        export_outputs: dict[str, ExportOutput] | None = None,
        scaffold_fn: Callable[[], tf.compat.v1.train.Scaffold] | None = None,
        host_call: FnAndArguments | None = None,
        training_hooks: Hooks | None = None,
        evaluation_hooks: Hooks | None = None,
        prediction_hooks: Hooks | None = None,
    ) -> "TPUEstimatorSpec":
        values = {name: value for name, value in locals().items() if name in cls._fields}
        _check_call("eval_metrics", eval_metrics)
        _check_call("host_call", host_call)
        checked = EstimatorSpec(**{name: values[name] for name in _COMMON_FIELDS})
        return super().__new__(
            cls, **values | {name: getattr(checked, name) for name in _COMMON_FIELDS}
        )

    def as_estimator_spec(self) -> EstimatorSpec:
        """Calls the functions of `eval_metrics`, `host_call` and `scaffold_fn`.

        Returns:
            The equivalent `EstimatorSpec`, which any Estimator can run.
        """
        values = {name: getattr(self, name) for name in _COMMON_FIELDS}
        if self.eval_metrics is not None:
            values["eval_metric_ops"] = _call(*self.eval_metrics)
        if self.host_call is not None:
            hook = HostCallHook(_call(*self.host_call))
            values |= {name: (*(values[name] or ()), hook) for name in _HOOK_FIELDS}
        if self.scaffold_fn is not None:
            values["scaffold"] = self.scaffold_fn()
        return EstimatorSpec(**values)


def _call(fn: Callable[..., Any], arguments: Sequence[Any] | dict[str, Any]) -> Any:
    return fn(**arguments) if isinstance(arguments, dict) else fn(*arguments)


def _check_call(name: str, call: object) -> None:
    if call is None:
        return
    message = f"`{name}` must be a pair: a function, and a list or dict of its arguments."
    if not isinstance(call, tuple | list) or len(call) != 2:
        raise ValueError(f"{message} Received: {call!r}")
    fn, arguments = call
    if not callable(fn):
        raise TypeError(f"{message} Received as the function: {fn!r}")
    if not isinstance(arguments, tuple | list | dict):
        raise ValueError(f"{message} Received as the arguments: {arguments!r}")
    if not isinstance(arguments, dict):
        signature = inspect.signature(fn, follow_wrapped=False)
        try:
            signature.bind(*arguments)
        except TypeError:
            raise RuntimeError(
                f"`{name}` lists {len(arguments)} arguments for a function that takes {signature}."
            ) from None
