"""Makes any head score each step of a padded sequence."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..heads import Head, checks
from ..heads.types import (
    Features,
    KerasOptimizer,
    Labels,
    Logits,
    Metrics,
    Predictions,
    RegularizationLosses,
    TrainOp,
    TrainOpFn,
)
from ..spec import EstimatorSpec, ModeKeys


class SequentialHeadWrapper(Head):
    """Applies a head to each step of a batch of sequences, and leaves out the padding.

    Logits are `[batch, time, size]`. Labels are padded to `[batch, time, ...]`, or are sparse
    with one value for each step.

    Args:
        static_head: The head for one step.
        sequence_length_mask: The key of a `[batch, time]` feature that is false for padding. It is
            also among the predictions.
        feature_columns: The keys of the features that `static_head` reads, laid out like labels.

    Raises:
        TypeError: `sequence_length_mask` or one of `feature_columns` is not a string.

    Example:
        head = SequentialHeadWrapper(RegressionHead(weight_column="w"), feature_columns="w")
        model = RNNEstimator(head, columns, units=[8], return_sequences=True)
    """

    def __init__(
        self,
        static_head: Head,
        sequence_length_mask: str = "sequence_length_mask",
        feature_columns: str | Iterable[str] | None = None,
    ) -> None:
        keys = (
            [feature_columns] if isinstance(feature_columns, str) else list(feature_columns or ())
        )
        if not all(isinstance(key, str) for key in (sequence_length_mask, *keys)):
            raise TypeError(
                "For sequences, give the mask and the weights by the keys of their features. Got "
                f"{sequence_length_mask!r} and {feature_columns!r}."
            )
        self._static_head = static_head
        self._mask_key = sequence_length_mask
        self._feature_keys = keys

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_mask_key" not in state:  # TensorFlow 2.15 pickled it.
            self._mask_key = state["_sequence_length_mask"]
            self._feature_keys = list(state["_feature_columns"])

    @property
    def static_head(self) -> Head:
        """The head that scores one step."""
        return self._static_head

    @property
    def input_sequence_mask_key(self) -> str:
        """The key of the feature that tells real steps from padding."""
        return self._mask_key

    @property
    def name(self) -> str | None:
        return self._static_head.name

    @property
    def logits_dimension(self) -> int:
        return self._static_head.logits_dimension

    @property
    def loss_reduction(self) -> str:
        return self._static_head.loss_reduction

    def predictions(self, logits: Logits, keys: Sequence[str] | None = None) -> Predictions:
        head = self._static_head
        return head.predictions(logits) if keys is None else head.predictions(logits, keys)

    def metrics(self, regularization_losses: RegularizationLosses = None) -> Metrics:
        return self._static_head.metrics(regularization_losses)

    def loss(  # type: ignore[override]
        self,
        logits: Logits,
        labels: Labels,
        features: Features | None = None,
        mode: str | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> tf.Tensor:
        steps = self._unpadded_arguments(features, logits, labels)
        return self._static_head.loss(
            **steps, mode=mode, regularization_losses=regularization_losses
        )

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: Metrics,
        features: Features,
        logits: Logits,
        labels: Labels,
        regularization_losses: RegularizationLosses = None,
    ) -> Metrics:
        """Adds each real step of a batch to the static head's metrics.

        Args:
            eval_metrics: What `metrics` returned.
            features: The features of the batch, with the mask among them.
            logits: The model's output, of shape `[batch, time, logits_dimension]`.
            labels: The label of each step.
            regularization_losses: The scalars that were given to `metrics`.

        Returns:
            `eval_metrics`.
        """
        steps = self._unpadded_arguments(features, logits, labels)
        return self._static_head.update_metrics(
            eval_metrics, **steps, regularization_losses=regularization_losses
        )

    def create_estimator_spec(
        self,
        features: Features,
        mode: str,
        logits: Logits,
        labels: Labels | None = None,
        optimizer: KerasOptimizer | None = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: TrainOpFn | None = None,
        update_ops: Sequence[TrainOp] | None = None,
        regularization_losses: RegularizationLosses = None,
    ) -> EstimatorSpec:
        if mode == ModeKeys.PREDICT:
            spec = self._static_head.create_estimator_spec(features, mode, logits)
            mask = {self._mask_key: self._mask(features)}
            return spec._replace(predictions=spec.predictions | mask)
        return self._static_head.create_estimator_spec(
            **self._unpadded_arguments(features, logits, labels),
            mode=mode,
            optimizer=optimizer,
            trainable_variables=trainable_variables,
            train_op_fn=train_op_fn,
            update_ops=update_ops,
            regularization_losses=regularization_losses,
        )

    def _mask(self, features: Features | None) -> tf.Tensor:
        if features is None or self._mask_key not in features:
            raise ValueError(f"Add a [batch, time] mask to the features, as {self._mask_key!r}.")
        mask = tf.convert_to_tensor(features[self._mask_key])
        if mask.shape.rank not in (None, 2):
            raise ValueError(
                f"The mask {self._mask_key!r} must be [batch, time]. Got {mask.shape}."
            )
        return mask

    def _unpadded_arguments(
        self, features: Features | None, logits: Logits, labels: Labels | None
    ) -> dict[str, Any]:
        """Returns the arguments for the static head, with a row for each real step."""
        checks.require_labels(labels)
        mask = tf.ensure_shape(tf.cast(self._mask(features), tf.bool), [None, None])
        features = features or {}
        if missing := [key for key in self._feature_keys if key not in features]:
            raise ValueError(f"The head reads the features {missing}. Got only {list(features)}.")
        own = {key: features[key] for key in self._feature_keys}
        arguments = {"features": own, "logits": logits, "labels": labels}
        return {name: _unpadded(name, values, mask) for name, values in arguments.items()}


def _unpadded(name: str, values: Features | Labels, mask: tf.Tensor) -> tf.Tensor | dict:
    """Flattens `[batch, time, ...]` to `[steps, ...]`, and checks it against the mask."""
    if isinstance(values, Mapping):
        return {key: _unpadded(f"{name}[{key!r}]", item, mask) for key, item in values.items()}
    if isinstance(values, tf.SparseTensor):
        lengths = tf.math.count_nonzero(mask, axis=1, dtype=tf.int32)
        found = tf.math.bincount(
            tf.cast(values.indices[:, 0], tf.int32), minlength=tf.size(lengths)
        )
        message = (f"Expected {name} for sequences of lengths", lengths, "but got", found)
        return checks.require(values.values[:, None], _equal(found, lengths), *message)
    values = tf.convert_to_tensor(values)
    found, expected = tf.shape(values)[:2], tf.shape(mask)
    message = (f"Expected {name} for each step, padded to", expected, "but got", found)
    steps = tf.gather_nd(checks.require(values, _equal(found, expected), *message), tf.where(mask))
    return steps[:, None] if steps.shape.rank == 1 else steps


def _equal(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    same = tf.raw_ops.Equal(x=one, y=other, incompatible_shape_error=False)
    return tf.equal(tf.size(one), tf.size(other)) & tf.reduce_all(same)
