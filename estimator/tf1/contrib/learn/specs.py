"""The records that models, serving inputs and metrics of `tf.contrib.learn` are described with."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow.compat import v1

from ....calling import fn_args

Tensors: TypeAlias = tf.Tensor | Mapping[str, tf.Tensor]
# Features or labels that are held in memory, with one row for each example.
Arrays: TypeAlias = ArrayLike | dict[str, ArrayLike]
FeatureEngineering: TypeAlias = Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]


class ModelFnOps(NamedTuple):
    """What a `model_fn` returns.

    Args:
        mode: One of `ModeKeys`.
        predictions: A tensor or a dict of them.
        loss: A scalar, for training and evaluation.
        train_op: The training step.
        eval_metric_ops: Metrics by name, as pairs of a value and an update.
        output_alternatives: For each signature to export, a `ProblemType` and a dict of tensors.
        training_chief_hooks: Hooks for training on the chief.
        training_hooks: Hooks for training on every worker.
        scaffold: The `Scaffold` for training.
    """

    mode: str
    predictions: Tensors | None = None
    loss: tf.Tensor | None = None
    train_op: tf.Operation | None = None
    eval_metric_ops: Mapping[str, Any] | None = None
    output_alternatives: Mapping[str | None, tuple[int, Mapping[str, tf.Tensor]]] | None = None
    training_chief_hooks: Sequence[v1.train.SessionRunHook] | None = None
    training_hooks: Sequence[v1.train.SessionRunHook] | None = None
    scaffold: v1.train.Scaffold | None = None


class InputFnOps(NamedTuple):
    """What a `serving_input_fn` returns.

    Args:
        features: The tensors for the model.
        labels: Unused.
        default_inputs: The placeholders that a request feeds, by name.
    """

    features: Tensors
    labels: Tensors | None
    default_inputs: Mapping[str, tf.Tensor]


class MetricSpec:
    """Says which tensors a metric is computed from.

    Args:
        metric_fn: A function of `predictions` and `labels`, and maybe `weights`. If its arguments
            have other names, it gets the predictions and then the labels.
        prediction_key: The prediction to use, if there are several.
        label_key: The label to use, if there are several.
        weight_key: The feature that holds the weights.
    """

    def __init__(
        self,
        metric_fn: Callable[..., Any],
        prediction_key: str | None = None,
        label_key: str | None = None,
        weight_key: str | None = None,
    ) -> None:
        self.metric_fn, self.prediction_key = metric_fn, prediction_key
        self.label_key, self.weight_key = label_key, weight_key

    def create_metric_ops(self, inputs: Tensors, labels: Tensors, predictions: Tensors) -> Any:
        """Builds the metric.

        Args:
            inputs: The features.
            labels: The labels.
            predictions: The model's predictions.

        Returns:
            What `metric_fn` returns.

        Raises:
            ValueError: If a key is missing or unknown.
        """
        given = {
            "prediction": _chosen(predictions, self.prediction_key, "prediction_key"),
            "label": _chosen(labels, self.label_key, "label_key"),
        }
        names = fn_args(self.metric_fn)
        named = {name: given[role] for name in names if (role := _ROLES.get(name)) in given}
        unnamed = [] if len(named) == len(given) else list(given.values())
        keywords = {} if unnamed else named
        if self.weight_key:
            keywords["weight" if "weight" in names else "weights"] = inputs[self.weight_key]
        return self.metric_fn(*unnamed, **keywords)


# The names under which a metric function may take its two main arguments.
_ROLES = {
    **dict.fromkeys(["predictions", "prediction", "logits", "logit"], "prediction"),
    **dict.fromkeys(["labels", "label", "targets", "target"], "label"),
}


def _chosen(tensors: Tensors, key: str | None, argument: str) -> tf.Tensor:
    choices: dict[Any, tf.Tensor] = (
        dict(tensors) if isinstance(tensors, Mapping) else {None: tensors}
    )
    if key is None and len(choices) == 1:
        return next(iter(choices.values()))
    if key not in choices:
        raise ValueError(f"`{argument}` must be one of {list(choices)}. Received: {key!r}")
    return choices[key]
