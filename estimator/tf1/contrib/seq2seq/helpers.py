"""Helpers, which choose a `BasicDecoder`'s next input and tell it when a row has ended."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf

from ...._tf.rnn import transpose_batch_time
from ..rnn.base import Nest

Embedding: TypeAlias = Callable[[tf.Tensor], tf.Tensor] | tf.Tensor
First = tuple[tf.Tensor, Nest]
Next = tuple[tf.Tensor, Nest, Nest]


class Helper(abc.ABC):
    """The interface of a helper. A `name` is an optional name scope."""

    @property
    @abc.abstractmethod
    def batch_size(self) -> tf.Tensor:
        """The number of rows."""

    @property
    @abc.abstractmethod
    def sample_ids_shape(self) -> tf.TensorShape:
        """The shape of what `sample` returns, without the batch."""

    @property
    @abc.abstractmethod
    def sample_ids_dtype(self) -> tf.DType:
        """The type of what `sample` returns."""

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> First:
        """Starts decoding.

        Args:
            name: The name scope.

        Returns:
            Whether each row has ended already, and the first input.
        """

    @abc.abstractmethod
    def sample(self, time: tf.Tensor, outputs: Nest, state: Nest, name: str | None = None) -> Nest:
        """Chooses each row's symbol.

        Args:
            time: The step, from 0.
            outputs: The step's outputs, after the decoder's output layer.
            state: The cell's state after the step.
            name: The name scope.

        Returns:
            The sample ids.
        """

    @abc.abstractmethod
    def next_inputs(
        self, time: tf.Tensor, outputs: Nest, state: Nest, sample_ids: Nest, name: str | None = None
    ) -> Next:
        """Prepares the next step.

        Args:
            time: The step that was just taken.
            outputs: Its outputs.
            state: The cell's state after it.
            sample_ids: What `sample` returned.
            name: The name scope.

        Returns:
            Whether each row has ended, the next input and the next state.
        """


class _DescribedHelper(Helper):
    """A helper that keeps its three properties in attributes. By default, ids are int32 scalars."""

    _batch_size: tf.Tensor
    _sample_ids_shape = tf.TensorShape([])
    _sample_ids_dtype = tf.int32

    @property
    def batch_size(self) -> tf.Tensor:
        return self._batch_size

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        return self._sample_ids_shape

    @property
    def sample_ids_dtype(self) -> tf.DType:
        return self._sample_ids_dtype


class TrainingHelper(_DescribedHelper):
    """Feeds the true inputs, whatever the model predicts. Its samples are the likeliest ids.

    Args:
        inputs: `[batch, steps, ...]`, or a nest of such tensors.
        sequence_length: The number of steps of each row, int32.
        time_major: Whether the inputs have the steps first.
        name: The name scope.

    Raises:
        ValueError: `sequence_length` is not a vector.
    """

    def __init__(
        self,
        inputs: Nest,
        sequence_length: tf.Tensor,
        time_major: bool = False,
        name: str | None = None,
    ) -> None:
        with tf.compat.v1.name_scope(name, "TrainingHelper"):
            self._inputs = _as_tensors(inputs)
            self._sequence_length = checked_tensor(sequence_length, "sequence_length", [1], None)
            self._batch_size = tf.size(self._sequence_length)
            steps = _steps_first(self._inputs, time_major)
            self._input_tas = tf.nest.map_structure(unstack_steps, steps)
            self._zero_inputs = tf.nest.map_structure(lambda x: tf.zeros_like(x[0]), steps)

    @property
    def inputs(self) -> Nest:
        """The inputs as they were given."""
        return self._inputs

    @property
    def sequence_length(self) -> tf.Tensor:
        """The number of steps of each row."""
        return self._sequence_length

    def initialize(self, name: str | None = None) -> First:
        return self._true_inputs(0)

    def sample(
        self,
        time: tf.Tensor,
        outputs: Nest,
        state: Nest = None,
        name: str | None = None,
        **unused: object,
    ) -> Nest:
        return tf.argmax(outputs, -1, tf.int32)

    def next_inputs(
        self,
        time: tf.Tensor,
        outputs: Nest,
        state: Nest,
        sample_ids: Nest = None,
        name: str | None = None,
        **unused: object,
    ) -> Next:
        return *self._true_inputs(time + 1), state

    def _true_inputs(self, step: int | tf.Tensor) -> First:
        ended = self._sequence_length <= tf.cast(step, self._sequence_length.dtype)
        read = functools.partial(_read_step, self._input_tas, step)
        return ended, unless_all(ended, read, self._zero_inputs)


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """Scheduled sampling (Bengio et al., 2015): some inputs are embeddings of drawn ids.

    A sample is -1 where the true input is used.

    Args:
        inputs: `[batch, steps, depth]`.
        sequence_length: The number of steps of each row, int32.
        embedding: The table, or a function of a vector of ids.
        sampling_probability: The chance that an input is drawn: a scalar, or one for each row.
        time_major: Whether the inputs have the steps first.
        seed: The seed of the ids.
        scheduling_seed: The seed of the choice between a drawn and a true input.
        name: The name scope.
    """

    def __init__(
        self,
        inputs: tf.Tensor,
        sequence_length: tf.Tensor,
        embedding: Embedding,
        sampling_probability: float | tf.Tensor,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn = embedding_function(embedding)
        self._sampling_probability = _probability(sampling_probability)
        self._seed, self._scheduling_seed = seed, scheduling_seed

    def sample(
        self,
        time: tf.Tensor,
        outputs: Nest,
        state: Nest = None,
        name: str | None = None,
        **unused: object,
    ) -> Nest:
        drawn = _toss(self._sampling_probability, self.batch_size, self._scheduling_seed)
        return tf.where(drawn, _draw_ids(outputs, self._seed), -1)

    def next_inputs(
        self,
        time: tf.Tensor,
        outputs: Nest,
        state: Nest,
        sample_ids: Nest = None,
        name: str | None = None,
        **unused: object,
    ) -> Next:
        ended, given = self._true_inputs(time + 1)
        return ended, _replace_rows(given, sample_ids >= 0, self._embedding_fn, sample_ids), state


class ScheduledOutputTrainingHelper(TrainingHelper):
    """Scheduled sampling for real-valued outputs: some inputs are the outputs of the step before.

    A sample is 1 where an output is fed back, and 0 elsewhere.

    Args:
        inputs: `[batch, steps, depth]`.
        sequence_length: The number of steps of each row, int32.
        sampling_probability: The chance that an output is fed back: a scalar, or one for each row.
        time_major: Whether the inputs have the steps first.
        seed: The seed of that choice.
        next_inputs_fn: Turns outputs into inputs; by default they are fed as they are.
        auxiliary_inputs: Appended to every input, true or fed back; `[batch, steps, more]`.
        name: The name scope.
    """

    def __init__(
        self,
        inputs: tf.Tensor,
        sequence_length: tf.Tensor,
        sampling_probability: float | tf.Tensor,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        auxiliary_inputs: tf.Tensor | None = None,
        name: str | None = None,
    ) -> None:
        self._auxiliary_width = 0
        if auxiliary_inputs is not None:
            self._auxiliary_width = tf.shape(auxiliary_inputs)[-1]
            inputs = tf.concat([inputs, auxiliary_inputs], -1)
        super().__init__(inputs, sequence_length, time_major, name)
        self._sampling_probability = _probability(sampling_probability)
        self._seed, self._next_inputs_fn = seed, next_inputs_fn

    def sample(
        self,
        time: tf.Tensor,
        outputs: Nest,
        state: Nest = None,
        name: str | None = None,
        **unused: object,
    ) -> Nest:
        return tf.cast(_toss(self._sampling_probability, self.batch_size, self._seed), tf.int32)

    def next_inputs(
        self,
        time: tf.Tensor,
        outputs: Nest,
        state: Nest,
        sample_ids: Nest = None,
        name: str | None = None,
        **unused: object,
    ) -> Next:
        ended, given = self._true_inputs(time + 1)
        auxiliary = given[..., tf.shape(given)[-1] - self._auxiliary_width :]

        def feed_back(chosen: tf.Tensor, appended: tf.Tensor) -> tf.Tensor:
            return tf.concat([(self._next_inputs_fn or tf.identity)(chosen), appended], -1)

        return ended, _replace_rows(given, sample_ids > 0, feed_back, outputs, auxiliary), state


class GreedyEmbeddingHelper(_DescribedHelper):
    """Feeds back the embedding of the likeliest id, until that is the end token.

    Args:
        embedding: The table, or a function of a vector of ids.
        start_tokens: The first id of each row.
        end_token: The id that ends a row.

    Raises:
        ValueError: `start_tokens` is not a vector, or `end_token` not a scalar.
    """

    def __init__(
        self, embedding: Embedding, start_tokens: tf.Tensor, end_token: int | tf.Tensor
    ) -> None:
        self._start_tokens = checked_tensor(start_tokens, "start_tokens", [1])
        self._end_token = checked_tensor(end_token, "end_token", [0])
        self._batch_size = tf.size(self._start_tokens)
        self._embedding_fn = embedding_function(embedding)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> First:
        return tf.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Nest, state: Nest, name: str | None = None) -> Nest:
        return tf.argmax(_logits(outputs), -1, tf.int32)

    def next_inputs(
        self, time: tf.Tensor, outputs: Nest, state: Nest, sample_ids: Nest, name: str | None = None
    ) -> Next:
        ended = tf.equal(sample_ids, self._end_token)
        embed = functools.partial(self._embedding_fn, sample_ids)
        return ended, unless_all(ended, embed, self._start_inputs), state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Is `GreedyEmbeddingHelper` with ids that are drawn from the softmax of the outputs.

    Args:
        embedding: The table, or a function of a vector of ids.
        start_tokens: The first id of each row.
        end_token: The id that ends a row.
        softmax_temperature: Divides the logits. A higher one makes the ids more varied.
        seed: The seed of the ids.
    """

    def __init__(
        self,
        embedding: Embedding,
        start_tokens: tf.Tensor,
        end_token: int | tf.Tensor,
        softmax_temperature: float | tf.Tensor | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature, self._seed = softmax_temperature, seed

    def sample(self, time: tf.Tensor, outputs: Nest, state: Nest, name: str | None = None) -> Nest:
        temperature = 1 if self._softmax_temperature is None else self._softmax_temperature
        return _draw_ids(_logits(outputs) / temperature, self._seed)


class InferenceHelper(_DescribedHelper):
    """Feeds back samples of any shape.

    Args:
        sample_fn: Turns outputs into samples.
        sample_shape: The shape of a sample, without the batch.
        sample_dtype: Its type.
        start_inputs: The first input.
        end_fn: Says of each row's sample whether it ends the row.
        next_inputs_fn: Turns samples into inputs; by default they are fed as they are.
    """

    def __init__(
        self,
        sample_fn: Callable[[Nest], tf.Tensor],
        sample_shape: Sequence[int],
        sample_dtype: tf.DType,
        start_inputs: tf.Tensor,
        end_fn: Callable[[tf.Tensor], tf.Tensor],
        next_inputs_fn: Callable[[tf.Tensor], Nest] | None = None,
    ) -> None:
        self._sample_ids_shape, self._sample_ids_dtype = tf.TensorShape(sample_shape), sample_dtype
        self._start_inputs, self._batch_size = start_inputs, tf.shape(start_inputs)[0]
        self._sample_fn, self._end_fn, self._next_inputs_fn = sample_fn, end_fn, next_inputs_fn

    def initialize(self, name: str | None = None) -> First:
        return tf.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Nest, state: Nest, name: str | None = None) -> Nest:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: tf.Tensor, outputs: Nest, state: Nest, sample_ids: Nest, name: str | None = None
    ) -> Next:
        inputs = self._next_inputs_fn(sample_ids) if self._next_inputs_fn else sample_ids
        return self._end_fn(sample_ids), inputs, state


class CustomHelper(_DescribedHelper):
    """A helper made of three functions. They get the arguments of `Helper`'s methods by name.

    Args:
        initialize_fn: Stands for `initialize`.
        sample_fn: Stands for `sample`.
        next_inputs_fn: Stands for `next_inputs`.
        sample_ids_shape: The shape of a sample, without the batch; a scalar by default.
        sample_ids_dtype: Its type; int32 by default.
    """

    def __init__(
        self,
        initialize_fn: Callable[[], First],
        sample_fn: Callable[..., Nest],
        next_inputs_fn: Callable[..., Next],
        sample_ids_shape: Sequence[int] | None = None,
        sample_ids_dtype: tf.DType | None = None,
    ) -> None:
        self._initialize_fn, self._sample_fn = initialize_fn, sample_fn
        self._next_inputs_fn, self._batch_size = next_inputs_fn, None
        self._sample_ids_shape = tf.TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or tf.int32

    @property
    def batch_size(self) -> tf.Tensor:
        if self._batch_size is None:
            raise ValueError("A CustomHelper has no batch_size until `initialize` is called.")
        return self._batch_size

    def initialize(self, name: str | None = None) -> First:
        ended, inputs = self._initialize_fn()
        self._batch_size = tf.size(ended)
        return ended, inputs

    def sample(self, time: tf.Tensor, outputs: Nest, state: Nest, name: str | None = None) -> Nest:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: tf.Tensor, outputs: Nest, state: Nest, sample_ids: Nest, name: str | None = None
    ) -> Next:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


def embedding_function(embedding: Embedding) -> Callable[[tf.Tensor], tf.Tensor]:
    """Turns a table into the function that looks ids up in it."""
    return (
        embedding if callable(embedding) else functools.partial(tf.nn.embedding_lookup, embedding)
    )


def checked_tensor(
    value: object, argument: str, ranks: list[int], dtype: tf.DType | None = tf.int32
) -> tf.Tensor:
    """Converts an argument to a tensor, whose rank must be one of `ranks`."""
    tensor = tf.convert_to_tensor(value, dtype, name=argument)
    if tensor.shape.rank not in ranks:
        expected = " or ".join(["a scalar", "a vector"][rank] for rank in ranks)
        raise ValueError(f"{argument} must be {expected}. Received one of shape {tensor.shape}")
    return tensor


def unless_all(ended: tf.Tensor, compute: Callable[[], Nest], filler: Nest) -> Nest:
    """The next input. After the last step there may be none to compute, and the filler is used."""
    return tf.compat.v1.cond(tf.reduce_all(ended), lambda: filler, compute)


def unstack_steps(inp: tf.Tensor) -> tf.TensorArray:
    """An array with one element for each index of the first axis."""
    return tf.TensorArray(inp.dtype, tf.shape(inp)[0], element_shape=inp.shape[1:]).unstack(inp)


def _as_tensors(inputs: Nest) -> Nest:
    """A nest of tensors stays one. Lists of numbers or arrays become a single tensor."""
    if all(map(tf.is_tensor, tf.nest.flatten(inputs))) and not isinstance(inputs, list):
        return tf.nest.map_structure(tf.convert_to_tensor, inputs)
    return tf.convert_to_tensor(inputs)


def _steps_first(inputs: Nest, time_major: bool) -> Nest:
    return inputs if time_major else tf.nest.map_structure(transpose_batch_time, inputs)


def _read_step(arrays: Nest, step: int | tf.Tensor) -> Nest:
    return tf.nest.map_structure(lambda array: array.read(step), arrays)


def _probability(value: float | tf.Tensor) -> tf.Tensor:
    return checked_tensor(value, "sampling_probability", [0, 1], None)


def _toss(probability: tf.Tensor, rows: tf.Tensor, seed: int | None) -> tf.Tensor:
    return tf.random.uniform([rows], seed=seed) < tf.cast(probability, tf.float32)


def _draw_ids(logits: tf.Tensor, seed: int | None) -> tf.Tensor:
    return tf.random.categorical(logits, 1, tf.int32, seed)[:, 0]


def _logits(outputs: Nest) -> tf.Tensor:
    if not tf.is_tensor(outputs):
        raise TypeError(f"outputs must be one tensor of logits. Received: {outputs!r}")
    return outputs


def _replace_rows(
    given: tf.Tensor, chosen: tf.Tensor, compute: Callable[..., tf.Tensor], *sources: tf.Tensor
) -> tf.Tensor:
    """Replaces the chosen rows by `compute` of those rows of the sources. It sees no others."""
    rows = tf.where(chosen)
    replacements = compute(*(tf.gather(source, rows[:, 0]) for source in sources))
    return tf.tensor_scatter_nd_update(given, rows, replacements)
