"""`EstimatorSpec`: what a `model_fn` returns."""

import collections
from collections.abc import Iterable
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from ._tf.export import ExportOutput, ModeKeys, get_export_outputs

__all__ = ["EstimatorSpec", "ModeKeys", "Nest", "Predictions", "check_all", "check_hooks"]

Scaffold: TypeAlias = tf.compat.v1.train.Scaffold
SessionRunHook: TypeAlias = tf.compat.v1.train.SessionRunHook

# Tensors or arrays in any structure that `tf.nest` takes, such as features or labels.
Nest: TypeAlias = Any
Predictions: TypeAlias = tf.Tensor | dict[str, tf.Tensor]

T = TypeVar("T")

_Fields = collections.namedtuple(
    "_Fields",
    "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks "
    "training_hooks scaffold evaluation_hooks prediction_hooks",
)


class EstimatorSpec(_Fields):
    """The ops that an Estimator runs in one mode.

        def model_fn(features, labels, mode):
            ...
            return EstimatorSpec(mode, predictions={"y": y}, loss=loss, train_op=train_op)

    Training needs `loss` and `train_op`, evaluation needs `loss`, and prediction needs
    `predictions`. Fields that the mode does not use are ignored.

    Args:
        mode: One of `ModeKeys`.
        predictions: A tensor, or a dict of tensors.
        loss: A tensor with one element.
        train_op: One training step. It should advance the global step.
        eval_metric_ops: Names mapped to `(value, update)` pairs or to Keras metrics.
        export_outputs: Signature names mapped to `ExportOutput`s; by default, the predictions.
        training_chief_hooks: Hooks for training on the chief alone.
        training_hooks: Hooks for training on every worker.
        scaffold: How to initialize, save and summarize the model.
        evaluation_hooks: Hooks for evaluation.
        prediction_hooks: Hooks for prediction.

    Raises:
        ValueError: If a field that the mode needs is missing, if `loss` has more than one element,
            or if a tensor belongs to another graph.
        TypeError: If a field has the wrong type.
    """

    def __new__(
        cls,
        mode: str,
        predictions: Predictions | None = None,
        loss: tf.Tensor | None = None,
        train_op: tf.Operation | tf.Tensor | None = None,
        eval_metric_ops: dict[str, Any] | None = None,
        export_outputs: dict[str, ExportOutput] | None = None,
        training_chief_hooks: Iterable[SessionRunHook] | None = None,
        training_hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        evaluation_hooks: Iterable[SessionRunHook] | None = None,
        prediction_hooks: Iterable[SessionRunHook] | None = None,
    ) -> "EstimatorSpec":
        _require("train_op", train_op, mode, ModeKeys.TRAIN)
        if train_op is not None:
            _check_element("train_op", train_op, allow_op=True)
        _require("loss", loss, mode, ModeKeys.TRAIN, ModeKeys.EVAL)
        loss = None if loss is None else _scalar_loss(loss)
        _require("predictions", predictions, mode, ModeKeys.PREDICT)
        predictions = _checked_predictions(predictions)
        if mode == ModeKeys.PREDICT:
            export_outputs = get_export_outputs(export_outputs, predictions)
        scaffold = scaffold or Scaffold()
        if not isinstance(scaffold, tf.compat.v1.train.Scaffold):
            raise TypeError(
                f"`scaffold` must be a tf.compat.v1.train.Scaffold. Received: {scaffold!r}"
            )
        return super().__new__(
            cls,
            mode,
            predictions,
            loss,
            train_op,
            _checked_metrics(eval_metric_ops),
            export_outputs,
            check_hooks(training_chief_hooks, "training_chief_hooks"),
            check_hooks(training_hooks, "training_hooks"),
            scaffold,
            check_hooks(evaluation_hooks, "evaluation_hooks"),
            check_hooks(prediction_hooks, "prediction_hooks"),
        )

    def _replace(self, **changes: Any) -> "EstimatorSpec":  # type: ignore[override]
        """Returns a copy with some fields changed, checked as a new spec is."""
        if changes.get("mode", self.mode) != self.mode:
            raise ValueError(
                f"A spec for the mode {self.mode!r} cannot become one for {changes['mode']!r}. "
                "Build a new EstimatorSpec."
            )
        if unknown := changes.keys() - self._fields:
            tf.get_logger().warning("An EstimatorSpec has no fields %s; they are ignored.", unknown)
        return EstimatorSpec(*(changes.get(name, getattr(self, name)) for name in self._fields))


def check_all(items: Iterable[T] | None, kind: type[T], name: str) -> tuple[T, ...]:
    """Returns the argument `name` as a tuple. Raises a TypeError if an item is not a `kind`."""
    expected = f"`{name}` must be a list of {kind.__name__} objects"
    if items and not isinstance(items, Iterable):
        raise TypeError(f"{expected}. Received: {items!r}")
    items = tuple(items or ())
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"{expected}. One of them is: {item!r}")
    return items


def check_hooks(
    hooks: Iterable[SessionRunHook] | None, name: str = "hooks"
) -> tuple[SessionRunHook, ...]:
    """`check_all` for a list of hooks."""
    return check_all(hooks, SessionRunHook, name)


def _require(name: str, value: object, mode: str, *modes: str) -> None:
    if value is None and mode in modes:
        raise ValueError(f"An EstimatorSpec for the mode {mode!r} needs `{name}`. Received: None")


def _check_element(name: str, value: object, *, allow_op: bool = False) -> None:
    """Raises unless `value` is a dense tensor of the default graph, or with `allow_op`, any op."""
    dense = tf.is_tensor(value) and not isinstance(value, (tf.SparseTensor, tf.RaggedTensor))
    if not (dense or (allow_op and (tf.is_tensor(value) or isinstance(value, tf.Operation)))):
        expected = "a tensor or an operation" if allow_op else "a dense tensor"
        raise TypeError(f"`{name}` must be {expected}. Received: {value!r}")
    if tf.executing_eagerly() or not isinstance(value, (tf.Tensor, tf.Operation, tf.SparseTensor)):
        return
    if getattr(value, "graph", None) is not tf.compat.v1.get_default_graph():
        raise ValueError(
            f"`{name}` belongs to another graph: {value!r}. Each call of train, evaluate or "
            "predict has a graph of its own, so create every tensor inside model_fn or input_fn."
        )


def _scalar_loss(loss: tf.Tensor) -> tf.Tensor:
    _check_element("loss", loss)
    if loss.shape.num_elements() not in (None, 1):
        raise ValueError(
            f"`loss` must have one element. Received the shape {loss.shape}. Reduce it, for "
            "example with tf.reduce_mean."
        )
    return loss if loss.shape.rank == 0 else tf.reshape(loss, [])


def _checked_predictions(predictions: Predictions | None) -> Predictions:
    if predictions is None:
        return {}
    if not isinstance(predictions, dict):
        _check_element("predictions", predictions)
        return predictions
    for key, value in predictions.items():
        _check_element(f"predictions[{key!r}]", value)
    return dict(predictions)


def _checked_metrics(metrics: dict[str, Any] | None) -> dict[str, Any]:
    if metrics is None:
        return {}
    if not isinstance(metrics, dict):
        raise TypeError(f"`eval_metric_ops` must be a dict. Received: {metrics!r}")
    for key, metric in metrics.items():
        name = f"eval_metric_ops[{key!r}]"
        if hasattr(metric, "update_state") and hasattr(metric, "result"):
            continue
        if not isinstance(metric, tuple) or len(metric) != 2:
            raise TypeError(
                f"`{name}` must be a (value, update) tuple, as tf.compat.v1.metrics return, or a "
                f"Keras metric. Received: {metric!r}"
            )
        for element in (*tf.nest.flatten(metric[0]), metric[1]):
            _check_element(name, element, allow_op=True)
    return metrics
