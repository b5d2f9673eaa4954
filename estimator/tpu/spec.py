"""`TPUEstimatorSpec`: an `EstimatorSpec` whose metrics and scaffold are given as functions."""

import collections
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from ..spec import EstimatorSpec
from .hooks import HostCallHook

_HOOKS = ("training_hooks", "evaluation_hooks", "prediction_hooks")
_SHARED = ("mode", "predictions", "loss", "train_op", "export_outputs", *_HOOKS)

Call = tuple[Callable[..., Any], Any]


class TPUEstimatorSpec(
    collections.namedtuple(
        "TPUEstimatorSpec",
        "mode predictions loss train_op eval_metrics export_outputs scaffold_fn host_call "
        "training_hooks evaluation_hooks prediction_hooks",
    )
):
    """What the `model_fn` of a `TPUEstimator` returns.

        def metric_fn(labels, logits):
            return {"accuracy": tf.compat.v1.metrics.accuracy(labels, tf.argmax(logits, -1))}

        return TPUEstimatorSpec(mode, loss=loss, eval_metrics=(metric_fn, [labels, logits]))

    The fields are those of an `EstimatorSpec`, but for three:

    Args:
        eval_metrics: A function that returns `eval_metric_ops`, and a list or dict of its
            arguments.
        scaffold_fn: A function that returns the `Scaffold`.
        host_call: A function and its arguments, likewise. What it returns runs with each step.
    """

    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: tf.Tensor | None = None,
        train_op: Any = None,
        eval_metrics: Call | None = None,
        export_outputs: dict[str, Any] | None = None,
        scaffold_fn: Callable[[], Any] | None = None,
        host_call: Call | None = None,
        training_hooks: Iterable[Any] | None = None,
        evaluation_hooks: Iterable[Any] | None = None,
        prediction_hooks: Iterable[Any] | None = None,
    ) -> "TPUEstimatorSpec":
        values = {name: value for name, value in locals().items() if name in cls._fields}
        _check_call("eval_metrics", eval_metrics)
        _check_call("host_call", host_call)
        checked = EstimatorSpec(**{name: values[name] for name in _SHARED})
        return super().__new__(cls, **values | {name: getattr(checked, name) for name in _SHARED})

    def as_estimator_spec(self) -> EstimatorSpec:
        """Calls the three functions, and returns the spec that any Estimator can run."""
        values = {name: getattr(self, name) for name in _SHARED}
        if self.eval_metrics is not None:
            values["eval_metric_ops"] = _call(*self.eval_metrics)
        if self.host_call is not None:
            hook = HostCallHook(_call(*self.host_call))
            values |= {name: (*(values[name] or ()), hook) for name in _HOOKS}
        if self.scaffold_fn is not None:
            values["scaffold"] = self.scaffold_fn()
        return EstimatorSpec(**values)


def _call(fn: Callable[..., Any], arguments: Any) -> Any:
    return fn(**arguments) if isinstance(arguments, dict) else fn(*arguments)


def _check_call(name: str, call: Any) -> None:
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
