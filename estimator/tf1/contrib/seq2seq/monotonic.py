"""The monotonic attention of Raffel et al. (2017), which never moves back in the memory."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from ..rnn.base import Nest
from .attention import MemoryAttention, projection

v1 = tf.compat.v1


def safe_cumprod(x: tf.Tensor, *args: Any, **kwargs: Any) -> tf.Tensor:
    """A cumulative product of probabilities whose gradient stays finite at 0.

    Args:
        x: The factors. They are clipped to between the smallest positive number and 1.
        *args: As for `tf.cumsum`.
        **kwargs: As for `tf.cumsum`.

    Returns:
        The products, with the shape of `x`.
    """
    x = tf.convert_to_tensor(x)
    logs = tf.math.log(tf.clip_by_value(x, np.finfo(x.dtype.as_numpy_dtype).tiny, 1))
    return tf.exp(tf.cumsum(logs, *args, **kwargs))


def monotonic_attention(
    p_choose_i: tf.Tensor, previous_attention: tf.Tensor, mode: str
) -> tf.Tensor:
    """The chance of stopping at each step, on a walk forward from where attention last was.

    Args:
        p_choose_i: The chance of stopping at a step once it is reached, `[batch, steps]`.
        previous_attention: The last alignments, `[batch, steps]`.
        mode: `recursive` is exact, and `parallel` is the paper's faster closed form. `hard` needs
            chances of 0 or 1 and one-hot alignments.

    Returns:
        The alignments, `[batch, steps]`.

    Raises:
        ValueError: The mode is none of these.
    """
    stop, start = map(tf.convert_to_tensor, (p_choose_i, previous_attention))
    if mode == "hard":
        stop *= tf.cumsum(start, 1)
        return stop * tf.math.cumprod(1 - stop, 1, exclusive=True)
    if mode == "parallel":
        passed = safe_cumprod(1 - stop, axis=1, exclusive=True)
        return stop * passed * tf.cumsum(start / tf.clip_by_value(passed, 1e-10, 1), 1)
    if mode == "recursive":
        # A step is reached by starting there, or by passing the step before it.
        passing = tf.transpose(tf.roll(1 - stop, 1, 1))
        steps, none = (passing, tf.transpose(start)), tf.zeros_like(start[:, 0])
        reached = tf.scan(lambda before, step: before * step[0] + step[1], steps, none)
        return stop * tf.transpose(reached)
    raise ValueError(f"mode must be 'recursive', 'parallel' or 'hard'. Received: {mode!r}")


def monotonic_probabilities(
    score: tf.Tensor,
    previous_alignments: tf.Tensor,
    sigmoid_noise: float,
    mode: str,
    seed: int | None = None,
) -> tf.Tensor:
    """Is `monotonic_attention` on scores, to which it adds noise of the given deviation."""
    if sigmoid_noise > 0:
        score += tf.random.normal(tf.shape(score), 0, sigmoid_noise, score.dtype, seed)
    stop = tf.cast(score > 0, score.dtype) if mode == "hard" else tf.sigmoid(score)
    return monotonic_attention(stop, previous_alignments, mode)


class MonotonicAttention(MemoryAttention):
    """A mechanism whose attention starts on the memory's first step."""

    _score_bias_init: float

    def initial_alignments(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        return tf.one_hot(tf.zeros([batch_size], tf.int32), self._alignments_size, dtype=dtype)

    def _align(self, score: tf.Tensor, state: Nest) -> tuple[tf.Tensor, Nest]:
        start = v1.constant_initializer(self._score_bias_init)
        bias = v1.get_variable("attention_score_bias", [], score.dtype, start)
        return (self._probability_fn(score + bias, state),) * 2


class LuongMonotonicAttention(MonotonicAttention):
    """Monotonic attention with the scores of `LuongAttention`.

    Args:
        num_units: The size of the keys, which must be that of the query.
        memory: What is attended to, `[batch, steps, depth]`.
        memory_sequence_length: The number of steps in each row that are not padding.
        scale: Whether the scores are multiplied by a variable.
        score_mask_value: The score of padding; minus infinity by default.
        sigmoid_noise: The standard deviation of the noise on the scores.
        sigmoid_noise_seed: Its seed.
        score_bias_init: The initial value of a bias on all scores.
        mode: As for `monotonic_attention`.
        dtype: That of the variables; float32 by default.
        name: The name scope.
    """

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        scale: bool = False,
        score_mask_value: float | None = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: tf.DType | None = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        self._num_units, self._scale, self._score_bias_init = num_units, scale, score_bias_init
        walk = _walk(sigmoid_noise, sigmoid_noise_seed, mode)
        keys = projection("memory_layer", num_units, dtype)
        super().__init__(
            None, memory, walk, memory_sequence_length, keys, True, score_mask_value, name=name
        )

    def __call__(self, query: tf.Tensor, state: Nest) -> tuple[tf.Tensor, Nest]:
        with v1.variable_scope(None, "luong_monotonic_attention"):
            return self._align(self._dot_product_score(query, self._scale), state)


class BahdanauMonotonicAttention(MonotonicAttention):
    """Monotonic attention with the scores of `BahdanauAttention`.

    Args:
        num_units: The size of the hidden layer.
        memory: What is attended to, `[batch, steps, depth]`.
        memory_sequence_length: The number of steps in each row that are not padding.
        normalize: Whether the layer has a bias, and its output weights a learned norm.
        score_mask_value: The score of padding; minus infinity by default.
        sigmoid_noise: The standard deviation of the noise on the scores.
        sigmoid_noise_seed: Its seed.
        score_bias_init: The initial value of a bias on all scores.
        mode: As for `monotonic_attention`.
        dtype: That of the variables; float32 by default.
        name: The name scope.
    """

    def __init__(
        self,
        num_units: int,
        memory: tf.Tensor,
        memory_sequence_length: tf.Tensor | None = None,
        normalize: bool = False,
        score_mask_value: float | None = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: tf.DType | None = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        self._num_units, self._normalize = num_units, normalize
        self._score_bias_init = score_bias_init
        walk = _walk(sigmoid_noise, sigmoid_noise_seed, mode)
        query, keys = (projection(f"{x}_layer", num_units, dtype) for x in ("query", "memory"))
        super().__init__(
            query, memory, walk, memory_sequence_length, keys, True, score_mask_value, name=name
        )

    def __call__(self, query: tf.Tensor, state: Nest) -> tuple[tf.Tensor, Nest]:
        with v1.variable_scope(None, "bahdanau_monotonic_attention"):
            return self._align(self._additive_score(query, self._num_units, self._normalize), state)


def _walk(noise: float, seed: int | None, mode: str) -> functools.partial[tf.Tensor]:
    return functools.partial(monotonic_probabilities, sigmoid_noise=noise, mode=mode, seed=seed)
