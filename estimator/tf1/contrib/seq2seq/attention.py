"""Attention mechanisms: how a decoder's query scores the steps of a memory."""

import math
from collections.abc import Callable

import tensorflow as tf

from ...._tf.rnn import zero_state_tensors
from ..rnn.base import ONES, ZEROS, Activation, Layer, Nest, axis_size
from .decoder import check_layer

v1 = tf.compat.v1
KeyValueFunction = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class AttentionMechanism:
    """The base of all that `AttentionWrapper` accepts as a mechanism."""

    @property
    def alignments_size(self) -> int | tf.Tensor:
        """The number of steps in the memory."""
        raise NotImplementedError(f"{type(self).__name__} must define alignments_size.")

    @property
    def state_size(self) -> Nest:
        """The size of what the mechanism carries from step to step."""
        raise NotImplementedError(f"{type(self).__name__} must define state_size.")


class MemoryAttention(AttentionMechanism):
    """A mechanism that holds a memory. A subclass adds `__call__(query, state)`.

    That call returns the alignments, `[batch, steps]`, and the next state.

    Args:
        query_layer: The layer for the query, or None.
        memory: What is attended to, `[batch, steps, ...]`.
        probability_fn: Turns the scores and the last state into alignments.
        memory_sequence_length: The number of steps in each row that are not padding.
        memory_layer: The layer that turns the memory into keys, or None.
        check_inner_dims_defined: Whether the memory's other axes must have static sizes.
        score_mask_value: The score of padding; minus infinity by default.
        custom_key_value_fn: Replaces the keys and the values, given both.
        name: The name scope.

    Raises:
        TypeError: A layer is not one, or `probability_fn` cannot be called.
    """

    def __init__(
        self,
        query_layer: Layer | None,
        memory: tf.Tensor,
        probability_fn: Callable[[tf.Tensor, Nest], tf.Tensor],
        memory_sequence_length: tf.Tensor | None = None,
        memory_layer: Layer | None = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: float | None = None,
        custom_key_value_fn: KeyValueFunction | None = None,
        name: str | None = None,
    ) -> None:
        check_layer(query_layer, "query_layer")
        check_layer(memory_layer, "memory_layer")
        if not callable(probability_fn):
            raise TypeError(f"probability_fn must be a function. Received: {probability_fn!r}")

        def masked_probabilities(score: tf.Tensor, previous: Nest) -> tf.Tensor:
            score = mask_scores(score, memory_sequence_length, None, score_mask_value)
            return probability_fn(score, previous)

        self._probability_fn = masked_probabilities
        self._query_layer, self._memory_layer = query_layer, memory_layer
        with v1.name_scope(name, "attention_memory"):
            values = mask_memory(memory, memory_sequence_length, None, check_inner_dims_defined)
            keys = values if memory_layer is None else memory_layer(values)
            if custom_key_value_fn:
                keys, values = custom_key_value_fn(keys, values)
            self._batch_size, self._alignments_size = axis_size(keys, 0), axis_size(keys, 1)
        self._keys, self._values, self.dtype = keys, values, keys.dtype

    @property
    def query_layer(self) -> Layer | None:
        """The layer for the query."""
        return self._query_layer

    @property
    def memory_layer(self) -> Layer | None:
        """The layer that made the keys."""
        return self._memory_layer

    @property
    def keys(self) -> tf.Tensor:
        """What queries are compared with."""
        return self._keys

    @property
    def values(self) -> tf.Tensor:
        """The memory, with zeros for its padding."""
        return self._values

    @property
    def batch_size(self) -> int | tf.Tensor:
        """The number of rows in the memory."""
        return self._batch_size

    @property
    def alignments_size(self) -> int | tf.Tensor:
        return self._alignments_size

    @property
    def state_size(self) -> Nest:
        return self._alignments_size

    def initial_alignments(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        """Makes the alignments before the first step.

        Args:
            batch_size: The number of rows.
            dtype: The type of the result.

        Returns:
            Zeros, `[batch, steps]`.
        """
        return zero_state_tensors(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> Nest:
        """Makes the state before the first step.

        Args:
            batch_size: The number of rows.
            dtype: The type of the result.

        Returns:
            The initial alignments, since a mechanism's state is by default its last alignments.
        """
        return self.initial_alignments(batch_size, dtype)

    def _dot_product_score(self, query: tf.Tensor, scaled: bool) -> tf.Tensor:
        gain = v1.get_variable("attention_g", [], query.dtype, ONES) if scaled else None
        return luong_score(query, self._keys, gain)

    def _additive_score(self, query: tf.Tensor, units: int, normalized: bool) -> tf.Tensor:
        dtype = query.dtype
        query = query if self.query_layer is None else self.query_layer(query)
        vector, gain, bias = v1.get_variable("attention_v", [units], dtype), None, None
        if normalized:
            start = v1.constant_initializer(math.sqrt(1 / units))
            gain = v1.get_variable("attention_g", [], dtype, start)
            bias = v1.get_variable("attention_b", [units], dtype, ZEROS)
        return bahdanau_score(query, self._keys, vector, gain, bias)


class LuongAttention(MemoryAttention):
    """Scores a step by the dot product of the query and its key (Luong et al., 2015).

    Args:
        num_units: The size of the keys, which must be that of the query.
        memory: What is attended to, `[batch, steps, depth]`.
        memory_sequence_length: The number of steps in each row that are not padding.
        scale: Whether the scores are multiplied by a variable.
        probability_fn: Turns scores into alignments; the softmax by default.
        score_mask_value: The score of padding; minus infinity by default.
        dtype: That of the variables; float32 by default.
        custom_key_value_fn: Replaces the keys and the values, given both.
        name: The name scope.
    """

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        scale: bool = False,
        probability_fn: Activation | None = None,
        score_mask_value: float | None = None,
        dtype: tf.DType | None = None,
        custom_key_value_fn: KeyValueFunction | None = None,
        name: str = "LuongAttention",
    ) -> None:
        self._num_units, self._scale, self._name = num_units, scale, name
        keys = projection("memory_layer", num_units, dtype)
        masking = memory_sequence_length, keys, True, score_mask_value
        super().__init__(
            None, memory, _stateless(probability_fn), *masking, custom_key_value_fn, name
        )

    def __call__(self, query: tf.Tensor, state: Nest) -> tuple[tf.Tensor, Nest]:
        with v1.variable_scope(None, "luong_attention"):
            score = self._dot_product_score(query, self._scale)
        return (self._probability_fn(score, state),) * 2


class BahdanauAttention(MemoryAttention):
    """Scores a step by a hidden layer over the query and its key (Bahdanau et al., 2015).

    Args:
        num_units: The size of the hidden layer.
        memory: What is attended to, `[batch, steps, depth]`.
        memory_sequence_length: The number of steps in each row that are not padding.
        normalize: Whether the layer has a bias, and its output weights a learned norm.
        probability_fn: Turns scores into alignments; the softmax by default.
        score_mask_value: The score of padding; minus infinity by default.
        dtype: That of the variables; float32 by default.
        custom_key_value_fn: Replaces the keys and the values, given both.
        name: The name scope.
    """

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        normalize: bool = False,
        probability_fn: Activation | None = None,
        score_mask_value: float | None = None,
        dtype: tf.DType | None = None,
        custom_key_value_fn: KeyValueFunction | None = None,
        name: str = "BahdanauAttention",
    ) -> None:
        self._num_units, self._normalize, self._name = num_units, normalize, name
        query, keys = (projection(f"{x}_layer", num_units, dtype) for x in ("query", "memory"))
        masking = memory_sequence_length, keys, True, score_mask_value
        super().__init__(
            query, memory, _stateless(probability_fn), *masking, custom_key_value_fn, name
        )

    def __call__(self, query: tf.Tensor, state: Nest) -> tuple[tf.Tensor, Nest]:
        with v1.variable_scope(None, "bahdanau_attention"):
            score = self._additive_score(query, self._num_units, self._normalize)
        return (self._probability_fn(score, state),) * 2


def hardmax(logits: tf.Tensor, name: str | None = None) -> tf.Tensor:
    """A `probability_fn` that puts all the weight on the first of the highest scores.

    Args:
        logits: The scores, along the last axis.
        name: The name of the op.

    Returns:
        One-hot vectors, with the shape and type of `logits`.
    """
    logits = tf.convert_to_tensor(logits)
    return tf.one_hot(tf.argmax(logits, -1), axis_size(logits, -1), dtype=logits.dtype, name=name)


def luong_score(query: tf.Tensor, keys: tf.Tensor, scale: tf.Tensor | None) -> tf.Tensor:
    """The dot product of each row's query with each of its keys, times `scale` if there is one."""
    if not query.shape[-1:].is_compatible_with(keys.shape[-1:]):
        raise ValueError(
            f"A query of shape {query.shape} cannot be compared with keys of shape {keys.shape}. "
            "Set the mechanism's num_units to the size of the cell's output."
        )
    score = tf.linalg.matvec(keys, query)
    return score if scale is None else score * scale


def bahdanau_score(
    processed_query: tf.Tensor,
    keys: tf.Tensor,
    attention_v: tf.Tensor,
    attention_g: tf.Tensor | None = None,
    attention_b: tf.Tensor | None = None,
) -> tf.Tensor:
    """`v . tanh(key + query)`. With `g` and `b`, `v` gets the norm `g` and the sum the bias `b`."""
    hidden = keys + processed_query[:, None]
    if attention_g is not None and attention_b is not None:
        attention_v = attention_g * tf.math.l2_normalize(attention_v, epsilon=0)
        hidden += attention_b
    return tf.reduce_sum(tf.tanh(hidden) * attention_v, 2)


def mask_memory(
    memory: Nest,
    memory_sequence_length: tf.Tensor | None = None,
    memory_mask: tf.Tensor | None = None,
    check_inner_dims_defined: bool = True,
) -> Nest:
    """Sets the padding of a memory to 0. A length or a boolean mask says where that is."""

    def masked(part: tf.Tensor) -> tf.Tensor:
        part = tf.convert_to_tensor(part)
        if check_inner_dims_defined and not part.shape[2:].is_fully_defined():
            raise ValueError(
                f"All axes of memory but the first two need static sizes. Received: {part.shape}"
            )
        real = _real_steps(part, memory_sequence_length, memory_mask)
        if real is None:
            return part
        return part * tf.cast(real, part.dtype)[(..., *[None] * (part.shape.rank - 2))]

    return tf.nest.map_structure(masked, memory)


def mask_scores(
    score: tf.Tensor,
    memory_sequence_length: tf.Tensor | None = None,
    memory_mask: tf.Tensor | None = None,
    score_mask_value: float | None = None,
) -> tf.Tensor:
    """Sets the scores of padding to `score_mask_value`, or to minus infinity."""
    real = _real_steps(score, memory_sequence_length, memory_mask)
    if real is None:
        return score
    checks = []
    if memory_sequence_length is not None:
        message = "A row with a memory_sequence_length of 0 has nothing to attend to."
        checks.append(v1.assert_positive(memory_sequence_length, message=message))
    with tf.control_dependencies(checks):
        filler = -math.inf if score_mask_value is None else score_mask_value
        return tf.where(real, score, tf.cast(filler, score.dtype))


def projection(name: str, units: int, dtype: tf.DType | None) -> Layer:
    """A dense layer without a bias."""
    return v1.layers.Dense(units, use_bias=False, name=name, dtype=dtype or tf.float32)


def _real_steps(
    padded: tf.Tensor, lengths: tf.Tensor | None, mask: tf.Tensor | None
) -> tf.Tensor | None:
    if lengths is not None and mask is not None:
        raise ValueError("Pass memory_sequence_length or memory_mask, but not both.")
    return mask if lengths is None else tf.sequence_mask(lengths, tf.shape(padded)[1])


def _stateless(probability_fn: Activation | None) -> Callable[[tf.Tensor, Nest], tf.Tensor]:
    return lambda score, state: (probability_fn or tf.nn.softmax)(score)
