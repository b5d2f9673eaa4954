"""`RNNClassifier` and `RNNEstimator`: recurrent networks over sequence feature columns."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from .._tf import feature_columns as fc
from ..config import RunConfig
from ..core import EstimatorV1
from ..heads import Head, classifier_head
from ..heads.checks import require
from ..heads.training import SUM_OVER_BATCH_SIZE
from ..heads.types import FeatureColumn, Features, KerasOptimizer, Labels, WeightColumn
from ..paths import PathLike
from ..spec import EstimatorSpec, ModeKeys
from . import columns, optimizers, rnn_cells
from .rnn_cells import KerasCells
from .sequential_head import SequentialHeadWrapper
from .types import FeatureColumns, OptimizerArgument
from .weights import Weights

DEFAULT_CELL_TYPE: Any = object()  # Tells an argument that was left out from "simple_rnn".
_LEARNING_RATE = 0.05
_CLIP_NORM = 5.0

CellType = str | Callable[..., KerasCells]
# Takes the inputs, their mask, the weights and whether to train. Returns the output at each step.
Layers = Callable[[tf.Tensor, tf.Tensor, Weights, bool], tf.Tensor]


class RNNEstimator(EstimatorV1):
    """A recurrent network over sequence feature columns, with any head.

    An `input_fn` returns batches of `(features, labels)`. The features of the sequence columns are
    `SparseTensor`s of shape `[batch, time, ...]`. The head says what the labels are.

    Args:
        head: A `tf.estimator.Head`, which defines the loss, the metrics and the predictions.
        sequence_feature_columns: Dense sequence columns. In one example, all must have the same
            length.
        context_feature_columns: Dense columns whose values are appended to the input of every step.
        units: The size of each recurrent layer, such as `[32, 16]`.
        cell_type: `"simple_rnn"` (the default), `"lstm"`, `"gru"`, or a Keras cell class.
        rnn_cell_fn: Returns a Keras cell or a list of them, in place of `units` and `cell_type`.
        return_sequences: Whether every step has logits, and not only the last. The head must then
            be a `SequentialHeadWrapper`.
        model_dir: Where checkpoints and summaries go. By default, the folder of `config`, or else a
            temporary one.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.05 and each gradient is
            clipped to a norm of 5.
        config: A `RunConfig`.

    Raises:
        ValueError: `rnn_cell_fn` is given with `units` or `cell_type`, one of those two is
            invalid, or `return_sequences` is set and the head is not for sequences.
        TypeError: Neither `units` nor `rnn_cell_fn` is given.

    Example:
        prices = tf.feature_column.sequence_numeric_column("prices")
        model = tf.estimator.experimental.RNNEstimator(
            tf.estimator.RegressionHead(), [prices], units=[32], cell_type="lstm"
        )
    """

    def __init__(
        self,
        head: Head,
        sequence_feature_columns: FeatureColumns,
        context_feature_columns: FeatureColumns | None = None,
        units: Sequence[int] | int | None = None,
        cell_type: CellType = DEFAULT_CELL_TYPE,
        rnn_cell_fn: Callable[[], KerasCells] | None = None,
        return_sequences: bool = False,
        model_dir: PathLike | None = None,
        optimizer: OptimizerArgument = "Adagrad",
        config: RunConfig | None = None,
    ) -> None:
        if return_sequences and not hasattr(head, "input_sequence_mask_key"):
            raise ValueError(
                f"With return_sequences=True, a {type(head).__name__} would score the padding too. "
                "Wrap it in SequentialHeadWrapper, from "
                "tensorflow_estimator.python.estimator.head.sequential_head."
            )
        network = Rnn(
            recurrent_layers(units, cell_type, rnn_cell_fn),
            columns.reusable(sequence_feature_columns),
            columns.reusable(context_feature_columns),
            return_sequences,
        )

        def model_fn(features: Features, labels: Labels | None, mode: str) -> EstimatorSpec:
            return network.create_estimator_spec(features, labels, mode, head, optimizer)

        super().__init__(model_fn, model_dir, config)


class RNNClassifier(RNNEstimator):
    """A recurrent network that classifies each sequence, or each step of it.

    An `input_fn` returns batches of `(features, labels)`. The features of the sequence columns are
    `SparseTensor`s of shape `[batch, time, ...]`. The labels are class ids below `n_classes`, or
    strings of `label_vocabulary`. The metrics and predictions are those of `DNNClassifier`.

    Args:
        sequence_feature_columns: Dense sequence columns. In one example, all must have the same
            length.
        context_feature_columns: Dense columns whose values are appended to the input of every step.
        units: The size of each recurrent layer, such as `[32, 16]`.
        cell_type: `"simple_rnn"` (the default), `"lstm"`, `"gru"`, or a Keras cell class.
        rnn_cell_fn: Returns a Keras cell or a list of them, in place of `units` and `cell_type`.
        return_sequences: Whether to classify every step. The labels and weights then have a value
            for each step.
        model_dir: Where checkpoints and summaries go. By default, the folder of `config`, or else a
            temporary one.
        n_classes: The number of classes, 2 or more.
        weight_column: The key of a feature, or a `numeric_column`, that weights each example in the
            loss and the metrics. By default, all weigh 1.
        label_vocabulary: The name of each class, if the labels are strings.
        optimizer: `"Adagrad"`, `"Adam"`, `"Ftrl"`, `"RMSProp"` or `"SGD"`, a Keras optimizer, or a
            function that returns one. With a name, the learning rate is 0.05 and each gradient is
            clipped to a norm of 5.
        loss_reduction: `"sum_over_batch_size"` for the mean of the weighted losses of a batch, or
            `"sum"`.
        sequence_mask: With `return_sequences`, the key of the prediction that tells real steps from
            padding. If there is a feature with this key, it chooses which steps count.
        config: A `RunConfig`.

    Raises:
        ValueError: `rnn_cell_fn` is given with `units` or `cell_type`, or one of those two,
            `n_classes`, `label_vocabulary` or `loss_reduction` is invalid.
        TypeError: Neither `units` nor `rnn_cell_fn` is given.

    Example:
        words = tf.feature_column.sequence_categorical_column_with_hash_bucket("words", 10_000)
        embedded = tf.feature_column.embedding_column(words, 16)
        model = tf.estimator.experimental.RNNClassifier([embedded], units=[32], cell_type="lstm")
    """

    def __init__(
        self,
        sequence_feature_columns: FeatureColumns,
        context_feature_columns: FeatureColumns | None = None,
        units: Sequence[int] | int | None = None,
        cell_type: CellType = DEFAULT_CELL_TYPE,
        rnn_cell_fn: Callable[[], KerasCells] | None = None,
        return_sequences: bool = False,
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: OptimizerArgument = "Adagrad",
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sequence_mask: str = "sequence_mask",
        config: RunConfig | None = None,
    ) -> None:
        head: Head = classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        if return_sequences:
            head = SequentialHeadWrapper(head, sequence_mask, weight_column)
        super().__init__(
            head,
            sequence_feature_columns,
            context_feature_columns,
            units,
            cell_type,
            rnn_cell_fn,
            return_sequences,
            model_dir,
            optimizer,
            config,
        )


@dataclasses.dataclass
class Rnn:
    """The network of an `RNNEstimator`: its input columns, recurrent layers and logits."""

    layers: Layers
    sequence_columns: FeatureColumns | None
    context_columns: FeatureColumns | None
    return_sequences: bool

    def create_estimator_spec(
        self,
        features: Features,
        labels: Labels | None,
        mode: str,
        head: Head,
        optimizer: OptimizerArgument,
    ) -> EstimatorSpec:
        weights, training = Weights(), mode == ModeKeys.TRAIN
        inputs, mask = _inputs(
            features, self.sequence_columns, self.context_columns, weights, training
        )
        with weights.scope("rnn_model"):
            outputs = _over_steps(
                self.layers, inputs, mask, weights, training, self.return_sequences
            )
            logits = _logits(outputs, head.logits_dimension, weights)
        if self.return_sequences:
            features = {head.input_sequence_mask_key: mask, **features}  # type: ignore[attr-defined]
        return head.create_estimator_spec(
            features=features,
            mode=mode,
            logits=logits,
            labels=labels,
            optimizer=_optimizer(optimizer) if training else None,
            trainable_variables=weights.trainable,
        )


def recurrent_layers(
    units: Sequence[int] | int | None,
    cell_type: CellType,
    rnn_cell_fn: Callable[[], KerasCells] | None,
) -> Layers:
    """Checks the three arguments that describe the layers, and returns what builds them."""
    if rnn_cell_fn is not None:
        if units or cell_type is not DEFAULT_CELL_TYPE:
            raise ValueError("Give rnn_cell_fn, or units and cell_type, but not both.")
        return functools.partial(rnn_cells.run_keras, rnn_cell_fn)
    if units is None:
        raise TypeError("Give units, the size of each layer such as [32, 16], or rnn_cell_fn.")
    is_list = isinstance(units, Iterable)
    sizes = list(units) if isinstance(units, Iterable) else [units]
    if not all(isinstance(size, numbers.Integral) and int(size) > 0 for size in sizes):
        raise ValueError(f"units must be positive whole numbers. Got {units!r}.")
    if callable(cell_type):

        def make_cells() -> KerasCells:
            cells = [cell_type(units=size) for size in sizes]
            return cells[0] if len(cells) == 1 else cells

        return functools.partial(rnn_cells.run_keras, make_cells)
    kind = "simple_rnn" if cell_type is DEFAULT_CELL_TYPE else cell_type
    if kind not in rnn_cells.CELLS:
        raise ValueError(
            f"cell_type must be a Keras cell class or one of {list(rnn_cells.CELLS)}. Got {kind!r}."
        )
    return functools.partial(rnn_cells.run_plain, kind, sizes if is_list else units)


def _inputs(
    features: Features,
    sequence_columns: FeatureColumns | None,
    context_columns: FeatureColumns | None,
    weights: Weights,
    training: bool,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the `[batch, time, size]` inputs, and a `[batch, time]` mask of the real steps."""
    cache = columns.feature_cache(features)
    sequences = _create_columns(
        sequence_columns, fc.SequenceDenseColumn, "sequence_features", weights
    )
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
        for column in _create_columns(context_columns, fc.DenseColumn, "dense_features", weights):
            values = columns.flat_values(column, cache, weights, training)
            parts.append(tf.tile(values[:, None], [1, steps, 1]))
    return tf.concat(parts, axis=2), tf.sequence_mask(lengths[0], steps)


def _create_columns(
    given: FeatureColumns | None, kind: type, scope: str, weights: Weights
) -> list[FeatureColumn]:
    """Checks that each column is a `kind`, creates its variables, and returns the columns."""
    checked = columns.checked_columns(given)
    if others := [column.name for column in checked if not isinstance(column, kind)]:
        raise ValueError(
            f"Expected each column to be a {kind.__name__}, but {others} are not. Wrap categorical "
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
    every_step: bool,
) -> tf.Tensor:
    """Runs the layers, and returns their outputs at every step or at the last real one."""
    # If all the sequences are empty, add one step of padding: the loop cannot run on none.
    padding = [[0, 0], [0, tf.maximum(1 - tf.shape(mask)[1], 0)]]
    padded = tf.ensure_shape(tf.pad(inputs, [*padding, [0, 0]]), [None, None, inputs.shape[-1]])
    outputs = layers(padded, tf.pad(mask, padding), weights, training)
    return outputs[:, : tf.shape(mask)[1]] if every_step else outputs[:, -1]


def _logits(outputs: tf.Tensor, size: int, weights: Weights) -> tf.Tensor:
    with weights.scope("logits"):
        shape = [outputs.shape[-1], size]
        kernel = weights.add("kernel", shape, tf.compat.v1.glorot_uniform_initializer)
        return outputs @ kernel + weights.add("bias", [size], tf.zeros)


def _optimizer(given: OptimizerArgument) -> KerasOptimizer:
    optimizer = optimizers.for_current_graph(given, _LEARNING_RATE)
    if isinstance(given, str):
        optimizer.clipnorm = _CLIP_NORM  # type: ignore[attr-defined]
    return optimizer
