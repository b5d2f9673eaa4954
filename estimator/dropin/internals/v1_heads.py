"""The classes of the v1 heads, for code that subclasses them and for 2.15's pickles.

Unlike the functions that usually make a v1 head, these constructors accept `Reduction.NONE`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ...calling import fn_args
from ...heads import metrics
from ...heads import v1 as v1_heads
from ...heads.base import Batch
from ...heads.keys import PredictionKeys
from ...heads.types import LossFn, MetricOps, Predictions, WeightColumn
from ...heads.v1 import SUM, V1HeadAdapter


class _HeadWithOldAttributes(V1HeadAdapter):
    """A v1 head that keeps each argument of its constructor as `_<argument>`, as 2.15's did."""

    def __init__(
        self, make: Callable[..., V1HeadAdapter], loss_reduction: str, **arguments: Any
    ) -> None:
        super().__init__(make(**arguments)._head, loss_reduction)
        vars(self).update({f"_{name}": value for name, value in arguments.items()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_head" not in state:  # TensorFlow 2.15 pickled it, with only those attributes.
            # The head may be a subclass whose own constructor takes other arguments.
            old_class = next(cls for cls in type(self).__mro__ if cls.__module__ == __name__)
            initialize = vars(old_class)["__init__"]
            state = {"_label_dimension": state.get("_logits_dimension"), **state}
            initialize(self, *(state[f"_{name}"] for name in fn_args(initialize)[1:]))

    def _metric_ops(
        self, batch: Batch, predictions: Predictions, regularization_loss: tf.Tensor | None
    ) -> MetricOps:
        regularization_losses = None if regularization_loss is None else [regularization_loss]
        created = self._head.metrics(regularization_losses)
        for key, definition in self._head._metric_definitions(regularization_losses).items():
            created[key].update_state(*definition.select_inputs(batch, predictions))
        return metrics.as_metric_ops(created)


class _BinaryLogisticHeadWithSigmoidCrossEntropyLoss(_HeadWithOldAttributes):
    def __init__(
        self,
        weight_column: WeightColumn = None,
        thresholds: Sequence[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM,
        loss_fn: LossFn | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            v1_heads._binary_logistic_head_with_sigmoid_cross_entropy_loss,
            loss_reduction,
            weight_column=weight_column,
            thresholds=thresholds,
            label_vocabulary=label_vocabulary,
            loss_fn=loss_fn,
            name=name,
        )

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        logits: tf.Tensor,
        logistic: tf.Tensor,
        class_ids: tf.Tensor,
        weights: tf.Tensor | float,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> MetricOps:
        batch = Batch(logits, labels, unreduced_loss, weights)
        predictions = {PredictionKeys.LOGISTIC: logistic, PredictionKeys.CLASS_IDS: class_ids}
        return self._metric_ops(batch, predictions, regularization_loss)


class _MultiClassHeadWithSoftmaxCrossEntropyLoss(_HeadWithOldAttributes):
    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM,
        loss_fn: LossFn | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            v1_heads._multi_class_head_with_softmax_cross_entropy_loss,
            loss_reduction,
            n_classes=n_classes,
            weight_column=weight_column,
            label_vocabulary=label_vocabulary,
            loss_fn=loss_fn,
            name=name,
        )

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        class_ids: tf.Tensor,
        weights: tf.Tensor | float,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> MetricOps:
        batch = Batch(None, labels, unreduced_loss, weights)  # No metric reads the logits.
        return self._metric_ops(batch, {PredictionKeys.CLASS_IDS: class_ids}, regularization_loss)


class _RegressionHeadWithMeanSquaredErrorLoss(_HeadWithOldAttributes):
    def __init__(
        self,
        label_dimension: int,
        weight_column: WeightColumn = None,
        loss_reduction: str = SUM,
        loss_fn: LossFn | None = None,
        inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            v1_heads._regression_head,
            loss_reduction,
            label_dimension=label_dimension,
            weight_column=weight_column,
            loss_fn=loss_fn,
            inverse_link_fn=inverse_link_fn,
            name=name,
        )
