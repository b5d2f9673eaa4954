"""The head that trains several heads at once."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..export import ExportOutput, PredictOutput
from ..spec import ModeKeys
from . import checks, metrics, training
from .base import BuiltInHead, Head
from .keys import DEFAULT_SIGNATURE, PREDICT_SIGNATURE, MetricKeys
from .types import Features, Labels, Logits, Metrics, Predictions, RegularizationLosses


class MultiHead(BuiltInHead):
    """Trains one model for several objectives, on the weighted sum of their heads' losses.

    Labels are a dict, keyed by the names of the heads. Logits are such a dict too, or one tensor
    that is split along its last axis in the order of `heads`.

    The predictions are those of every head, under keys such as `("click", "logits")`. The metrics
    are those of every head, and `loss/<name>` for each. The first head supplies the default
    serving signature.

    Args:
        heads: The heads. Each needs a `name` of its own, and to train they must all have the same
            `loss_reduction`.
        head_weights: A factor for each head's loss. By default, all are 1.

    Raises:
        ValueError: `heads` is empty, a name is missing or repeated, or `head_weights` has another
            length than `heads`.

    Example:
        click = tf.estimator.BinaryClassHead(name="click")
        price = tf.estimator.RegressionHead(name="price")
        model = tf.estimator.DNNEstimator(tf.estimator.MultiHead([click, price]), [32], columns)
    """

    def __init__(self, heads: Sequence[Head], head_weights: Sequence[float] | None = None) -> None:
        if not heads:
            raise ValueError(f"heads must list at least one head. Got {heads!r}.")
        if head_weights and len(head_weights) != len(heads):
            raise ValueError(f"Got {len(head_weights)} head_weights for {len(heads)} heads.")
        self._heads: dict[str, Head] = {}
        for head in heads:
            if not head.name or head.name in self._heads:
                names = [head.name for head in heads]
                raise ValueError(f"Each of the heads needs a name of its own. Got {names}.")
            self._heads[head.name] = head
        self._head_weights = tuple(head_weights or [1.0] * len(heads))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not isinstance(state["_heads"], dict):  # TensorFlow 2.15 pickled it.
            MultiHead.__init__(self, state["_heads"], state["_head_weights"])

    @property
    def name(self) -> str:
        return "_".join(self._heads)

    @property
    def logits_dimension(self) -> int:
        return sum(head.logits_dimension for head in self._heads.values())

    @property
    def loss_reduction(self) -> str:
        """The reduction that the heads share. Reading it raises `ValueError` if they differ."""
        reductions = {name: head.loss_reduction for name, head in self._heads.items()}
        first, *others = reductions.values()
        if any(other != first for other in others):
            raise ValueError(
                f"To train together, the heads must have the same loss_reduction. Got {reductions}."
            )
        return first

    def loss(
        self,
        labels: Labels,
        logits: Logits,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> tf.Tensor:
        losses = [
            head.loss(logits=head_logits, labels=head_labels, features=features, mode=mode)
            for head, head_logits, head_labels in self._inputs_by_head(logits, labels)
        ]
        weighted = [weight * loss for weight, loss in zip(self._head_weights, losses, strict=True)]
        return training.add_regularization(tf.add_n(weighted), regularization_losses)

    def predictions(self, logits: Logits, keys: Sequence[str] | None = None) -> Predictions:
        """Computes the predictions of every head.

        Args:
            logits: A dict by head name, or one tensor of shape `[batch, ..., logits_dimension]`.
            keys: Has no effect.

        Returns:
            A dict of tensors, keyed by `(head name, prediction key)`.

        Raises:
            ValueError: `logits` has the wrong shape, or lacks a head.
        """
        logits = self._split_logits(logits)
        return {
            (name, key): value
            for name, head in self._heads.items()
            for key, value in head.predictions(logits=logits[name]).items()
        }

    def metrics(self, regularization_losses: RegularizationLosses = None) -> Metrics:
        keys = [training.summary_key(name, MetricKeys.LOSS) for name in self._heads]
        if regularization_losses:
            keys.append(self._summary_key(MetricKeys.LOSS_REGULARIZATION))
        created: Metrics = {key: metrics.Mean(name=key) for key in keys}
        for head in self._heads.values():
            created |= head.metrics()
        return created

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: Metrics,
        features: Features,
        logits: Logits,
        labels: Labels,
        regularization_losses: RegularizationLosses = None,
    ) -> Metrics:
        """Adds one batch to the metrics of every head.

        Args:
            eval_metrics: What `metrics` returned.
            features: The features of the batch.
            logits: A dict by head name, or one tensor of shape `[batch, ..., logits_dimension]`.
            labels: A dict by head name.
            regularization_losses: The scalars that were given to `metrics`.

        Returns:
            `eval_metrics`.
        """
        if regularization_losses:
            key = self._summary_key(MetricKeys.LOSS_REGULARIZATION)
            eval_metrics[key].update_state(tf.add_n(regularization_losses))
        for head, head_logits, head_labels in self._inputs_by_head(logits, labels):
            loss = head.loss(logits=head_logits, labels=head_labels, features=features)
            eval_metrics[training.summary_key(head.name, MetricKeys.LOSS)].update_state(loss)
            head.update_metrics(eval_metrics, features, head_logits, head_labels)
        return eval_metrics

    def _export_outputs(
        self, features: Features, logits: Logits, predictions: Predictions
    ) -> dict[str, ExportOutput]:
        logits = self._split_logits(logits)
        outputs: dict[str, ExportOutput] = {}
        merged: Predictions = {}
        for name, head in self._heads.items():
            spec = head.create_estimator_spec(features, ModeKeys.PREDICT, logits[name])
            outputs.setdefault(DEFAULT_SIGNATURE, spec.export_outputs[DEFAULT_SIGNATURE])
            for key, output in spec.export_outputs.items():
                outputs[name if key == DEFAULT_SIGNATURE else f"{name}/{key}"] = output
                if key == PREDICT_SIGNATURE and isinstance(output, PredictOutput):
                    merged |= {f"{name}/{part}": value for part, value in output.outputs.items()}
        if merged:
            outputs[PREDICT_SIGNATURE] = PredictOutput(merged)
        return outputs

    def _add_summaries(
        self,
        features: Features,
        logits: Logits,
        labels: Labels,
        loss: tf.Tensor,
        regularization_losses: RegularizationLosses,
    ) -> None:
        # A head adds its own summaries while it builds a training spec. The train op of that spec
        # is not used, but it takes up a "training" name scope. That is why, with two heads,
        # checkpoints hold the optimizer's variables under "training_2", as those of 2.15 do.
        for head, head_logits, head_labels in self._inputs_by_head(logits, labels):
            head.create_estimator_spec(
                features, ModeKeys.TRAIN, head_logits, head_labels, train_op_fn=lambda _: tf.no_op()
            )
        training.add_loss_summaries(lambda key: key, loss, regularization_losses)

    def _inputs_by_head(self, logits: Logits, labels: Labels) -> list[tuple[Head, Logits, Labels]]:
        logits, labels = self._split_logits(logits), self._checked_dict("labels", labels)
        return [(head, logits[name], labels[name]) for name, head in self._heads.items()]

    def _split_logits(self, logits: Logits) -> Mapping[str, tf.Tensor]:
        if isinstance(logits, Mapping):
            return self._checked_dict("logits", logits)
        logits = checks.checked_logits(logits, self.logits_dimension)
        widths = [head.logits_dimension for head in self._heads.values()]
        return dict(zip(self._heads, tf.split(logits, widths, axis=-1), strict=True))

    def _checked_dict(self, argument: str, values: Logits | Labels) -> Mapping[str, tf.Tensor]:
        if not isinstance(values, Mapping) or not self._heads.keys() <= values.keys():
            got = list(values) if isinstance(values, Mapping) else values
            raise ValueError(
                f"{argument} must be a dict with the keys {list(self._heads)}. Got {got}."
            )
        return values
