"""The decoding loop, and the decoder that joins a cell to a helper."""

import abc
import collections
import contextlib

import tensorflow as tf

from ...._tf.rnn import transpose_batch_time
from ..rnn.base import Layer, Nest, RNNCell, Scope, check_cell
from .helpers import Helper, checked_tensor

v1 = tf.compat.v1
map_structure = tf.nest.map_structure


class Decoder(abc.ABC):
    """The interface of what `dynamic_decode` runs."""

    @property
    def batch_size(self) -> tf.Tensor:
        """The number of rows."""
        raise NotImplementedError(f"{type(self).__name__} must define batch_size.")

    @property
    def output_size(self) -> Nest:
        """The shape of each of a step's outputs, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} must define output_size.")

    @property
    def output_dtype(self) -> Nest:
        """The type of each of a step's outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define output_dtype.")

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` alone says which rows have ended. Otherwise an ended row stays so."""
        return False

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nest, Nest]:
        """Starts decoding.

        Args:
            name: The name scope.

        Returns:
            Whether each row has ended already, the first input and the first state.
        """

    @abc.abstractmethod
    def step(
        self, time: tf.Tensor, inputs: Nest, state: Nest, name: str | None = None
    ) -> tuple[Nest, Nest, Nest, tf.Tensor]:
        """Takes one step.

        Args:
            time: The step, from 0.
            inputs: Its input.
            state: The state before it.
            name: The name scope.

        Returns:
            The outputs, the next state, the next input, and whether each row has ended.
        """

    def finalize(
        self, outputs: Nest, final_state: Nest, sequence_lengths: tf.Tensor
    ) -> tuple[Nest, Nest]:
        """Changes the result after the last step. By default it stays as it is.

        Args:
            outputs: The outputs of all steps, with time first.
            final_state: The last state.
            sequence_lengths: The number of steps that each row took.

        Returns:
            The outputs and the state.
        """
        raise NotImplementedError


class BasicDecoderOutput(collections.namedtuple("BasicDecoderOutput", "rnn_output sample_id")):
    """The cell's output after the output layer, and what the helper sampled from it."""


class BasicDecoder(Decoder):
    """Runs a cell on the inputs that a helper chooses.

    Args:
        cell: The cell.
        helper: A `Helper`.
        initial_state: The cell's first state.
        output_layer: A layer for the cell's output, such as `tf.layers.Dense(vocabulary_size)`.

    Raises:
        TypeError: The cell, the helper or the layer is not one.
    """

    def __init__(
        self,
        cell: RNNCell,
        helper: Helper,
        initial_state: Nest,
        output_layer: Layer | None = None,
    ) -> None:
        check_cell(cell)
        check_layer(output_layer, "output_layer")
        if not isinstance(helper, Helper):
            raise TypeError(f"helper must be a tf.contrib.seq2seq.Helper. Received: {helper!r}")
        self._helper, self._initial_state = helper, initial_state
        self._cell, self._output_layer = cell, output_layer

    @property
    def batch_size(self) -> tf.Tensor:
        return self._helper.batch_size

    @property
    def output_size(self) -> BasicDecoderOutput:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> BasicDecoderOutput:
        types = like_state(self._rnn_output_size(), self._initial_state)
        return BasicDecoderOutput(types, self._helper.sample_ids_dtype)

    def _rnn_output_size(self) -> Nest:
        return size_after(self._output_layer, self._cell.output_size)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nest, Nest]:
        return *self._helper.initialize(), self._initial_state

    def step(
        self, time: tf.Tensor, inputs: Nest, state: Nest, name: str | None = None
    ) -> tuple[Nest, Nest, Nest, tf.Tensor]:
        with v1.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            taken = {"time": time, "outputs": outputs, "state": state}
            ids = self._helper.sample(**taken)
            ended, inputs, state = self._helper.next_inputs(**taken, sample_ids=ids)
        return BasicDecoderOutput(outputs, ids), state, inputs, ended


def dynamic_decode(
    decoder: Decoder,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: int | tf.Tensor | None = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: Scope | None = None,
    **kwargs: object,
) -> tuple[Nest, Nest, tf.Tensor]:
    """Runs a decoder until every row has ended.

    Example:
        helper = tf.contrib.seq2seq.TrainingHelper(embedded_targets, lengths)
        decoder = tf.contrib.seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(symbols))
        outputs, state, lengths = tf.contrib.seq2seq.dynamic_decode(decoder)

    Args:
        decoder: A `Decoder`.
        output_time_major: Whether the outputs have the steps first, or the batch.
        impute_finished: Whether a row that has ended outputs zeros and keeps its state.
        maximum_iterations: The most steps to take.
        parallel_iterations: As for `tf.while_loop`.
        swap_memory: As for `tf.while_loop`.
        scope: The variable scope; `decoder` by default.
        **kwargs: Not used, as in 1.15 for a `Decoder`.

    Returns:
        The outputs of all steps, the last state, and the number of steps that each row took.

    Raises:
        TypeError: `decoder` is not a `Decoder`.
        ValueError: `maximum_iterations` is not a scalar.
    """
    if not isinstance(decoder, Decoder):
        raise TypeError(f"decoder must be a tf.contrib.seq2seq.Decoder. Received: {decoder!r}")

    def advance(
        time: tf.Tensor, ended: tf.Tensor, lengths: tf.Tensor, inputs: Nest, state: Nest, log: Nest
    ) -> Nest:
        outputs, new_state, new_inputs, ending = decoder.step(time, inputs, state)
        if impute_finished:
            outputs = map_structure(lambda x: v1.where(ended, tf.zeros_like(x), x), outputs)
            new_state = map_structure(lambda *pair: _keep_ended(ended, *pair), state, new_state)
        return (
            time + 1,
            ending if decoder.tracks_own_finished else tf.logical_or(ending, ended),
            tf.where(ended, lengths, time + 1),
            new_inputs,
            new_state,
            map_structure(lambda array, x: array.write(time, x), log, outputs),
        )

    with v1.variable_scope(scope, "decoder") as variables:
        if variables.caching_device is None and not tf.executing_eagerly():
            # This fetches a remote variable once, and not in every step.
            variables.set_caching_device(lambda op: op.device)
        ended, inputs, state = decoder.initialize()
        if maximum_iterations is not None:
            maximum_iterations = checked_tensor(maximum_iterations, "maximum_iterations", [0])
        start = 0, ended, tf.zeros_like(ended, tf.int32), inputs, state, _empty_log(decoder)
        _, _, lengths, _, state, log = v1.while_loop(
            lambda time, ended, *rest: ~tf.reduce_all(ended),
            advance,
            start,
            None,
            parallel_iterations,
            swap_memory=swap_memory,
            maximum_iterations=maximum_iterations,
        )
        outputs = map_structure(lambda array: array.stack(), log)
        with contextlib.suppress(NotImplementedError):  # The decoder has nothing to change.
            outputs, state = decoder.finalize(outputs, state, lengths)
        if not output_time_major:
            outputs = map_structure(transpose_batch_time, outputs)
    return outputs, state, lengths


def _empty_log(decoder: Decoder) -> Nest:
    """A growing array for each of the decoder's outputs."""
    rows = tf.get_static_value(tf.convert_to_tensor(decoder.batch_size))

    def array(size: Nest, dtype: tf.DType) -> tf.TensorArray:
        shape = None if tf.is_tensor(size) else tf.TensorShape([rows]).concatenate(size)
        return tf.TensorArray(tf.as_dtype(dtype), 0, dynamic_size=True, element_shape=shape)

    return map_structure(array, decoder.output_size, decoder.output_dtype)


def _keep_ended(ended: tf.Tensor, old: Nest, new: Nest) -> Nest:
    """Arrays and scalars belong to the whole batch, and so always move on."""
    if isinstance(old, tf.TensorArray):
        return new
    new.set_shape(old.shape)
    return new if new.shape.rank == 0 else v1.where(ended, old, new)


def check_layer(layer: object, argument: str) -> None:
    """Raises a `TypeError` unless `layer` is None or a layer, from any copy of Keras."""
    if layer is not None and not hasattr(layer, "compute_output_shape"):
        raise TypeError(f"{argument} must be a layer, such as tf.layers.Dense. Received: {layer!r}")


def size_after(layer: Layer | None, size: Nest) -> Nest:
    """The shapes, without the batch, that an optional layer turns `size` into."""
    if layer is None:
        return size
    batched = map_structure(lambda shape: tf.TensorShape([None]).concatenate(shape), size)
    return map_structure(lambda shape: shape[1:], layer.compute_output_shape(batched))


def like_state(size: Nest, state: Nest) -> Nest:
    """A type for each shape in `size`: that of the state's first tensor."""
    dtype = tf.nest.flatten(state)[0].dtype
    return map_structure(lambda _: dtype, size)
