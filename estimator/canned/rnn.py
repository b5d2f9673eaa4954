"""`RNNClassifier` and `RNNEstimator`: recurrent networks over sequence feature columns."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._tf import feature_columns as fc
from ..config import RunConfig
from ..core import EstimatorV1
from ..heads import Head, classifier_head
from ..heads.checks import require
from ..heads.training import SUM_OVER_BATCH_SIZE
from ..paths import PathLike
from ..spec import EstimatorSpec, ModeKeys
from . import columns, optimizers, rnn_cells
from .columns import Weights
from .sequential_head import SequentialHeadWrapper

_DEFAULT: Any = object()
_LEARNING_RATE = 0.05
_CLIP_NORM = 5.0

Layers = Callable[[tf.Tensor, tf.Tensor, Weights, bool], tf.Tensor]


class RNNEstimator(EstimatorV1):
    """A recurrent network under any head.

        prices = tf.feature_column.sequence_numeric_column("prices")
        model = RNNEstimator(tf.estimator.RegressionHead(), [prices], units=[32], cell_type="lstm")

    Args:
        head: Turns the logits into a loss and predictions.
        sequence_feature_columns: Dense sequence columns, all of the same lengths.
        context_feature_columns: Dense columns whose values join those of every step.
        units: The size of each layer.
        cell_type: `"simple_rnn"` (the default), `"lstm"`, `"gru"`, or a Keras cell class.
        rnn_cell_fn: Returns a Keras cell or a list of them, in place of `units` and `cell_type`.
        return_sequences: Whether every step has logits, and not only the last. The head must then
            be a `SequentialHeadWrapper`.
        model_dir: Where checkpoints and summaries go.
        optimizer: A name, a Keras optimizer or a function that returns one. By name, the learning
            rate is 0.05 and each gradient is clipped to a norm of 5.
        config: A `RunConfig`.
    """

    def __init__(
        self,
        head: Head,
        sequence_feature_columns: Any,
        context_feature_columns: Any = None,
        units: Sequence[int] | int | None = None,
        cell_type: Any = _DEFAULT,
        rnn_cell_fn: Callable[[], Any] | None = None,
        return_sequences: bool = False,
        model_dir: PathLike | None = None,
        optimizer: Any = "Adagrad",
        config: RunConfig | None = None,
    ) -> None:
        if return_sequences and not hasattr(head, "input_sequence_mask_key"):
            raise ValueError(
                f"With return_sequences=True, a {type(head).__name__} would score the padding too. "
                "Wrap it in SequentialHeadWrapper, from "
                "tensorflow_estimator.python.estimator.head.sequential_head."
            )
        mask_key = head.input_sequence_mask_key if return_sequences else None  # type: ignore[attr-defined]
        layers = _layers(units, cell_type, rnn_cell_fn)
        sequence_columns = columns.reusable(sequence_feature_columns)
        context_columns = columns.reusable(context_feature_columns)

        def model_fn(features: Any, labels: Any, mode: str) -> EstimatorSpec:
            weights, training = Weights(), mode == ModeKeys.TRAIN
            inputs, mask = _inputs(features, sequence_columns, context_columns, weights, training)
            with weights.scope("rnn_model"):
                outputs = _over_steps(layers, inputs, mask, weights, training, return_sequences)
                logits = _logits(outputs, head.logits_dimension, weights)
            if mask_key is not None:
                features = {mask_key: mask, **features}
            return head.create_estimator_spec(
                features=features,
                mode=mode,
                logits=logits,
                labels=labels,
                optimizer=_optimizer(optimizer) if training else None,
                trainable_variables=weights.trainable,
            )

        super().__init__(model_fn, model_dir, config)


class RNNClassifier(RNNEstimator):
    """A recurrent network that classifies each sequence, or each step of it.

        words = tf.feature_column.sequence_categorical_column_with_hash_bucket("words", 10_000)
        model = RNNClassifier([tf.feature_column.embedding_column(words, 16)], units=[32])

    The arguments are those of `RNNEstimator` and of `DNNClassifier`. With `return_sequences`,
    labels and weights have a value for each step, and the prediction `sequence_mask` tells real
    steps from padding. A feature of that name chooses which steps count.
    """

    def __init__(
        self,
        sequence_feature_columns: Any,
        context_feature_columns: Any = None,
        units: Sequence[int] | int | None = None,
        cell_type: Any = _DEFAULT,
        rnn_cell_fn: Callable[[], Any] | None = None,
        return_sequences: bool = False,
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sequence_mask: str = "sequence_mask",
        config: RunConfig | None = None,
    ) -> None:
        head: Head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        if return_sequences:
            head = SequentialHeadWrapper(head, sequence_mask, weight_column)
        network = (units, cell_type, rnn_cell_fn, return_sequences)
        super().__init__(
            head,
            sequence_feature_columns,
            context_feature_columns,
            *network,
            model_dir,
            optimizer,
            config,
        )


def _layers(units: Any, cell_type: Any, rnn_cell_fn: Callable[[], Any] | None) -> Layers:
    if rnn_cell_fn is not None:
        if units or cell_type is not _DEFAULT:
            raise ValueError("Give rnn_cell_fn, or units and cell_type, but not both.")
        return functools.partial(rnn_cells.run_keras, rnn_cell_fn)
    if units is None:
        raise TypeError("Give units, the size of each layer such as [32, 16], or rnn_cell_fn.")
    single = isinstance(units, numbers.Integral)
    sizes = [units] if single else list(units)
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in sizes):
        raise ValueError(f"units must be positive whole numbers. Got {units!r}.")
    if callable(cell_type):

        def make_cells() -> Any:
            cells = [cell_type(units=size) for size in sizes]
            return cells[0] if len(cells) == 1 else cells

        return functools.partial(rnn_cells.run_keras, make_cells)
    kind = "simple_rnn" if cell_type is _DEFAULT else cell_type
    if kind not in rnn_cells.CELLS:
        raise ValueError(
            f"cell_type must be a Keras cell class or one of {list(rnn_cells.CELLS)}. Got {kind!r}."
        )
    return functools.partial(rnn_cells.run_plain, kind, units if single else sizes)


def _inputs(
    features: Any, sequence_columns: Any, context_columns: Any, weights: Weights, training: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """The `[batch, time, size]` inputs, and the `[batch, time]` mask of their real steps."""
    cache = columns.feature_cache(features)
    sequences = _prepared(sequence_columns, fc.SequenceDenseColumn, "sequence_features", weights)
    parts, lengths = [], []
    for column in sequences:
        values, length = column.get_sequence_dense_tensor(cache, weights)
        size = column.variable_shape.num_elements()
        parts.append(tf.reshape(values, [tf.shape(values)[0], tf.shape(values)[1], size]))
        lengths.append(length)
    agree = tf.reduce_all(tf.equal(lengths, lengths[0]))
    message = f"The sequences of {[column.name for column in sequences]} differ in length:"
    parts[0] = require(parts[0], agree, message, *lengths)
    tf.compat.v1.summary.histogram("rnn_model/sequence_input_layer/sequence_length", lengths[0])
    steps = tf.shape(parts[0])[1]
    if context_columns:
        for column in _prepared(context_columns, fc.DenseColumn, "dense_features", weights):
            values = columns.flat_values(column, cache, weights, training)
            parts.append(tf.tile(values[:, None], [1, steps, 1]))
    return tf.concat(parts, axis=2), tf.sequence_mask(lengths[0], steps)


def _prepared(given: Any, kind: type, scope: str, weights: Weights) -> list[Any]:
    """Checks the columns and makes their variables."""
    checked = columns.checked_columns(given)
    if strays := [column.name for column in checked if not isinstance(column, kind)]:
        raise ValueError(
            f"Expected each column to be a {kind.__name__}, but {strays} are not. Wrap categorical "
            "columns in an embedding_column or indicator_column, and give sequence columns, and "
            "only those, as sequence_feature_columns."
        )
    with weights.scope(scope):
        columns.create_state(checked, weights)
    return checked


def _over_steps(
    layers: Layers,
    inputs: tf.Tensor,
    mask: tf.Tensor,
    weights: Weights,
    training: bool,
    every: bool,
) -> tf.Tensor:
    """The outputs at `every` step, or at the last real one."""
    # A loop needs at least one step, and every sequence of a batch may be empty.
    padding = [[0, 0], [0, tf.maximum(1 - tf.shape(mask)[1], 0)]]
    padded = tf.ensure_shape(tf.pad(inputs, [*padding, [0, 0]]), [None, None, inputs.shape[-1]])
    outputs = layers(padded, tf.pad(mask, padding), weights, training)
    return outputs[:, : tf.shape(mask)[1]] if every else outputs[:, -1]


def _logits(outputs: tf.Tensor, size: int, weights: Weights) -> tf.Tensor:
    with weights.scope("logits"):
        shape = [outputs.shape[-1], size]
        kernel = weights.new("kernel", shape, tf.compat.v1.glorot_uniform_initializer)
        return outputs @ kernel + weights.new("bias", [size], tf.zeros)


def _optimizer(given: Any) -> Any:
    optimizer = optimizers.for_graph(given, _LEARNING_RATE)
    if isinstance(given, str):
        optimizer.clipnorm = _CLIP_NORM
    return optimizer
