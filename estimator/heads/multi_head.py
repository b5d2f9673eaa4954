"""The head that trains several heads at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..export import PredictOutput
from ..spec import ModeKeys
from . import checks, metrics, training
from .base import BuiltInHead, Head, Losses, Tensors
from .keys import DEFAULT_SIGNATURE, PREDICT_SIGNATURE, MetricKeys


class MultiHead(BuiltInHead):
    """Several named heads, trained on the sum of their losses times `head_weights`.

        head = tf.estimator.MultiHead(
            [tf.estimator.BinaryClassHead(name="click"), tf.estimator.RegressionHead(name="price")]
        )

    Labels are a dict by head name. Logits are such a dict too, or one tensor that is split along
    its last axis in the order of `heads`. Predictions have keys such as `("click", "logits")`.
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
                raise ValueError(f"Give each head a name of its own. They are called {names}.")
            self._heads[head.name] = head
        reductions = {head.loss_reduction for head in heads}
        if len(reductions) > 1:
            raise ValueError(f"The heads must share one loss_reduction. Got {sorted(reductions)}.")
        self._loss_reduction = reductions.pop()
        self._head_weights = tuple(head_weights or [1.0] * len(heads))

    @property
    def name(self) -> str:
        return "_".join(self._heads)

    @property
    def logits_dimension(self) -> int:
        return sum(head.logits_dimension for head in self._heads.values())

    @property
    def loss_reduction(self) -> str:
        return self._loss_reduction

    def _split(self, logits: Any) -> Mapping[str, Any]:
        if isinstance(logits, Mapping):
            return self._by_head("logits", logits)
        logits = checks.checked_logits(logits, self.logits_dimension)
        widths = [head.logits_dimension for head in self._heads.values()]
        return dict(zip(self._heads, tf.split(logits, widths, axis=-1), strict=True))

    def _by_head(self, what: str, values: Any) -> Mapping[str, Any]:
        if not isinstance(values, Mapping) or not self._heads.keys() <= values.keys():
            got = list(values) if isinstance(values, Mapping) else values
            raise ValueError(f"{what} must be a dict with the keys {list(self._heads)}. Got {got}.")
        return values

    def _parts(self, logits: Any, labels: Any) -> Iterator[tuple[Head, Any, Any]]:
        logits, labels = self._split(logits), self._by_head("labels", labels)
        return ((head, logits[name], labels[name]) for name, head in self._heads.items())

    def loss(
        self,
        labels: Any,
        logits: Any,
        features: Any = None,
        mode: str | None = None,
        regularization_losses: Losses = None,
    ) -> tf.Tensor:
        parts = zip(self._head_weights, self._parts(logits, labels), strict=True)
        losses = [
            weight * head.loss(logits=own_logits, labels=own_labels, features=features, mode=mode)
            for weight, (head, own_logits, own_labels) in parts
        ]
        return training.regularized(tf.add_n(losses), regularization_losses)

    def predictions(self, logits: Any, keys: Sequence[str] | None = None) -> Tensors:
        logits = self._split(logits)
        return {
            (name, key): value
            for name, head in self._heads.items()
            for key, value in head.predictions(logits=logits[name]).items()
        }

    def metrics(self, regularization_losses: Losses = None) -> dict[str, Any]:
        keys = [training.named(MetricKeys.LOSS, name) for name in self._heads]
        if regularization_losses:
            keys.append(training.named(MetricKeys.LOSS_REGULARIZATION, self.name))
        found = {key: metrics.Mean(name=key) for key in keys}
        for head in self._heads.values():
            found |= head.metrics()
        return found

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: dict[str, Any],
        features: Any,
        logits: Any,
        labels: Any,
        regularization_losses: Losses = None,
    ) -> dict[str, Any]:
        if regularization_losses:
            key = training.named(MetricKeys.LOSS_REGULARIZATION, self.name)
            eval_metrics[key].update_state(tf.add_n(regularization_losses))
        for head, own_logits, own_labels in self._parts(logits, labels):
            loss = head.loss(logits=own_logits, labels=own_labels, features=features)
            eval_metrics[training.named(MetricKeys.LOSS, head.name)].update_state(loss)
            head.update_metrics(eval_metrics, features, own_logits, own_labels)
        return eval_metrics

    def _export_outputs(self, features: Any, logits: Any, predictions: Tensors) -> dict[str, Any]:
        logits = self._split(logits)
        outputs: dict[str, Any] = {}
        merged: Tensors = {}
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

    def _summarize(self, features: Any, logits: Any, labels: Any, loss: Any, extra: Losses) -> None:
        # A head writes its own summaries as it builds a spec. Its train op is not used, but takes
        # a "training" scope: with two heads, checkpoints hold the optimizer under "training_2".
        for head, own_logits, own_labels in self._parts(logits, labels):
            head.create_estimator_spec(
                features, ModeKeys.TRAIN, own_logits, own_labels, train_op_fn=lambda _: tf.no_op()
            )
        training.summarize(None, loss, extra)
