"""`tf.contrib.crf`: the linear-chain conditional random field of Lafferty et al. (2001).

The score of a sequence of tags is the sum of a unary score for each step's tag and a transition
score for each pair of neighbours. `transition_params[i, j]` scores tag `i` followed by tag `j`.
"""

import numpy as np
import tensorflow as tf

from .rnn.base import RNNCell, last_size


def crf_log_likelihood(
    inputs: tf.Tensor,
    tag_indices: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Computes the log-probability that the CRF gives to each sequence of tags.

    Example:
        likelihood, transitions = tf.contrib.crf.crf_log_likelihood(logits, tags, lengths)
        loss = -tf.reduce_mean(likelihood)
        predicted, _ = tf.contrib.crf.crf_decode(logits, transitions, lengths)

    Args:
        inputs: Unary scores, `[batch, steps, tags]`.
        tag_indices: The tags, `[batch, steps]`.
        sequence_lengths: The number of steps in each sequence that are not padding, `[batch]`.
        transition_params: `[tags, tags]`. By default, a variable named `transitions`.

    Returns:
        The log-probabilities, `[batch]`, and the transition scores.
    """
    if transition_params is None:
        tags = last_size(tf.convert_to_tensor(inputs))
        transition_params = tf.compat.v1.get_variable("transitions", [tags, tags])
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(
    inputs: tf.Tensor,
    tag_indices: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor,
) -> tf.Tensor:
    """Adds up the unary and transition scores along each sequence of tags.

    Args:
        inputs: Unary scores, `[batch, steps, tags]`.
        tag_indices: The tags, `[batch, steps]`.
        sequence_lengths: `[batch]`.
        transition_params: `[tags, tags]`.

    Returns:
        A score for each sequence.
    """
    unary = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return unary + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_unary_score(
    tag_indices: tf.Tensor, sequence_lengths: tf.Tensor, inputs: tf.Tensor
) -> tf.Tensor:
    """Adds up the unary scores along each sequence of tags.

    Args:
        tag_indices: The tags, `[batch, steps]`.
        sequence_lengths: `[batch]`.
        inputs: Unary scores, `[batch, steps, tags]`.

    Returns:
        A score for each sequence.
    """
    tags, real = _without_padding(tag_indices, sequence_lengths)
    # Programs often pad the scores further than the tags.
    inputs = tf.convert_to_tensor(inputs)[:, : tf.shape(tags)[1]]
    return _sum_where(real, tf.gather(inputs, tags, batch_dims=2))


def crf_binary_score(
    tag_indices: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """Adds up the transition scores along each sequence of tags.

    Args:
        tag_indices: The tags, `[batch, steps]`.
        sequence_lengths: `[batch]`.
        transition_params: `[tags, tags]`.

    Returns:
        A score for each sequence.
    """
    tags, real = _without_padding(tag_indices, sequence_lengths)
    pairs = tf.stack([tags[:, :-1], tags[:, 1:]], axis=-1)
    return _sum_where(real[:, 1:], tf.gather_nd(tf.convert_to_tensor(transition_params), pairs))


def crf_log_norm(
    inputs: tf.Tensor, sequence_lengths: tf.Tensor, transition_params: tf.Tensor
) -> tf.Tensor:
    """Computes the log of the sum, over all sequences of tags, of the exponential of the score.

    Args:
        inputs: Unary scores, `[batch, steps, tags]`.
        sequence_lengths: `[batch]`.
        transition_params: `[tags, tags]`.

    Returns:
        A normalizer for each sequence. That of an empty sequence is 0.
    """
    inputs, lengths = tf.convert_to_tensor(inputs), tf.cast(sequence_lengths, tf.int32)
    transitions = tf.convert_to_tensor(transition_params)

    def extend(totals: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        unary, moves = step
        return tf.where(moves[:, None], _sum_paths(totals, transitions, unary), totals)

    totals = tf.foldl(extend, _by_step(inputs, lengths), inputs[:, 0])
    return tf.where(lengths > 0, tf.reduce_logsumexp(totals, 1), tf.zeros([], inputs.dtype))


def crf_multitag_sequence_score(
    inputs: tf.Tensor,
    tag_bitmap: tf.Tensor,
    sequence_lengths: tf.Tensor,
    transition_params: tf.Tensor,
) -> tf.Tensor:
    """Is `crf_log_norm` over only the sequences whose tags are all allowed.

    Args:
        inputs: Unary scores, `[batch, steps, tags]`.
        tag_bitmap: True where a tag is allowed at a step, `[batch, steps, tags]`.
        sequence_lengths: `[batch]`.
        transition_params: `[tags, tags]`.

    Returns:
        A score for each sequence.
    """
    inputs = tf.convert_to_tensor(inputs)
    # A step of padding at which no tag is allowed would make the gradient NaN.
    padding = ~tf.sequence_mask(sequence_lengths, tf.shape(inputs)[1])[..., None]
    allowed = tf.where(padding | tag_bitmap, inputs, tf.constant(-np.inf, inputs.dtype))
    return crf_log_norm(allowed, sequence_lengths, transition_params)


def crf_decode(
    potentials: tf.Tensor, transition_params: tf.Tensor, sequence_length: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Finds the best sequence of tags for each row of a batch, in the graph.

    Args:
        potentials: Unary scores, `[batch, steps, tags]`.
        transition_params: `[tags, tags]`.
        sequence_length: `[batch]`. An empty sequence is decoded as if it had one step.

    Returns:
        The int32 tags, `[batch, steps]`, which are 0 in the padding, and their scores, `[batch]`.
    """
    potentials = tf.convert_to_tensor(potentials)
    transitions = tf.convert_to_tensor(transition_params)
    lengths = tf.maximum(tf.cast(sequence_length, tf.int32), 1)
    same_tag = tf.zeros_like(potentials[:, 0], tf.int32) + tf.range(tf.shape(potentials)[2])
    Pair = tuple[tf.Tensor, tf.Tensor]

    def extend(previous: Pair, step: Pair) -> Pair:
        (best, _), (unary, moves) = previous, step
        origins, longer = _best_paths(best, transitions, unary)
        return tf.where(moves[:, None], longer, best), tf.where(moves[:, None], origins, same_tag)

    best, origins = tf.scan(extend, _by_step(potentials, lengths), (potentials[:, 0], same_tag))
    last = tf.argmax(best[-1], 1, tf.int32)
    # Each step's origins give the tag of the step before it.
    before = tf.scan(
        lambda tag, origin: tf.gather(origin, tag, batch_dims=1), origins, last, reverse=True
    )
    tags = tf.transpose(tf.concat([before[1:], last[None]], 0))
    tags *= tf.sequence_mask(lengths, tf.shape(potentials)[1], tf.int32)
    tags.set_shape(potentials.shape[:2])
    return tags, tf.reduce_max(best[-1], 1)


def viterbi_decode(score: np.ndarray, transition_params: np.ndarray) -> tuple[list[int], float]:
    """Finds the best tags for one sequence, in NumPy.

    Args:
        score: Unary scores without padding, `[steps, tags]`.
        transition_params: `[tags, tags]`.

    Returns:
        A tag for each step, and the score of that sequence.
    """
    best, origins = score[0], []
    for unary in score[1:]:
        moves = best[:, None] + transition_params
        origins.append(moves.argmax(0))
        best = unary + moves.max(0)
    path = [best.argmax()]
    while origins:
        path.append(origins.pop()[path[-1]])
    return path[::-1], best.max()


class _TransitionCell(RNNCell):
    def __init__(self, transition_params: tf.Tensor) -> None:
        super().__init__()
        self._transitions = tf.convert_to_tensor(transition_params)

    @property
    def state_size(self) -> int:
        return last_size(self._transitions)

    output_size = state_size


class CrfForwardRnnCell(_TransitionCell):
    """One step of `crf_log_norm` as a cell. Its output and state are the totals for each tag.

    Args:
        transition_params: `[tags, tags]`.
    """

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        totals = _sum_paths(state, self._transitions, inputs)
        return totals, totals


class CrfDecodeForwardRnnCell(_TransitionCell):
    """One forward step of Viterbi. It outputs each tag's best predecessor, and keeps the scores.

    Args:
        transition_params: `[tags, tags]`.
    """

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return _best_paths(state, self._transitions, inputs)


class CrfDecodeBackwardRnnCell(RNNCell):
    """One backward step of Viterbi. It reads predecessors, and its output and state are a tag.

    Args:
        num_tags: The number of tags.
    """

    state_size = output_size = 1

    def __init__(self, num_tags: int) -> None:
        super().__init__()
        self._num_tags = num_tags

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        tag = tf.gather(inputs, state, batch_dims=1)
        return tag, tag


def _sum_paths(totals: tf.Tensor, transitions: tf.Tensor, unary: tf.Tensor) -> tf.Tensor:
    return unary + tf.reduce_logsumexp(totals[:, :, None] + transitions, 1)


def _best_paths(
    best: tf.Tensor, transitions: tf.Tensor, unary: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    moves = best[:, :, None] + transitions
    return tf.argmax(moves, 1, tf.int32), unary + tf.reduce_max(moves, 1)


def _by_step(scores: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The scores with time first, and whether each row makes a transition into each step.

    The first step stays in, though nothing moves into it, so that a loop is never empty.
    """
    time = tf.range(tf.shape(scores)[1])[:, None]
    return tf.transpose(scores, [1, 0, 2]), (time > 0) & (time < lengths)


def _without_padding(tags: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The tags with 0 in place of whatever pads them, and the mask of the real ones."""
    real = tf.sequence_mask(lengths, tf.shape(tags)[1])
    return tf.where(real, tf.cast(tags, tf.int32), 0), real


def _sum_where(mask: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(mask, scores, tf.zeros_like(scores)), 1)
