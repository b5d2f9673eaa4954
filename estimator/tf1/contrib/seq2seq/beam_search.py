"""Beam search, with the length and coverage penalties of Wu et al. (2016)."""

import collections
import math

import tensorflow as tf

from ..rnn.base import Layer, Nest, RNNCell, axis_size, check_cell
from .attention_wrapper import AttentionWrapperState
from .beams import gather_tree, gather_tree_from_array
from .decoder import Decoder, check_layer, like_state, size_after
from .helpers import Embedding, checked_tensor, embedding_function, unless_all

v1 = tf.compat.v1
map_structure = tf.nest.map_structure


class BeamSearchDecoderState(
    collections.namedtuple(
        "BeamSearchDecoderState",
        "cell_state log_probs finished lengths accumulated_attention_probs",
    )
):
    """What the search knows of each beam. Its tensors begin with the axes `[batch, width]`."""


class BeamSearchDecoderOutput(
    collections.namedtuple("BeamSearchDecoderOutput", "scores predicted_ids parent_ids")
):
    """Each beam's score and id at a step, and the beam of the step before that it continues."""


class FinalBeamSearchDecoderOutput(
    collections.namedtuple(
        "FinalBeamSearchDecoderOutput", "predicted_ids beam_search_decoder_output"
    )
):
    """The ids of the final beams, `[batch, steps, width]` with the best first, and all steps."""


class BeamSearchDecoder(Decoder):
    """Keeps the best `beam_width` sequences of each row at every step.

    Example:
        state = tf.contrib.seq2seq.tile_batch(encoder_state, 4)
        decoder = tf.contrib.seq2seq.BeamSearchDecoder(cell, table, starts, end, state, 4, layer)
        outputs, _, _ = tf.contrib.seq2seq.dynamic_decode(decoder, maximum_iterations=100)
        best = outputs.predicted_ids[:, :, 0]

    Args:
        cell: The cell. It runs on `batch * beam_width` rows.
        embedding: The table, or a function of ids.
        start_tokens: The first id of each row, `[batch]`.
        end_token: The id that ends a beam.
        initial_state: The cell's first state, after `tile_batch`.
        beam_width: The number of beams of a row.
        output_layer: Turns the cell's output into logits.
        length_penalty_weight: How much longer sequences are favoured; 0 for not at all.
        coverage_penalty_weight: How much an ended beam loses for memory that it did not attend to.
        reorder_tensor_arrays: Whether a `TensorArray` in the last state, such as the alignment
            history, becomes a tensor that follows the final beams.

    Raises:
        TypeError: The cell or the layer is not one.
        ValueError: `start_tokens` is not a vector, or `end_token` not a scalar.
    """

    def __init__(
        self,
        cell: RNNCell,
        embedding: Embedding,
        start_tokens: tf.Tensor,
        end_token: int | tf.Tensor,
        initial_state: Nest,
        beam_width: int,
        output_layer: Layer | None = None,
        length_penalty_weight: float = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        check_cell(cell)
        check_layer(output_layer, "output_layer")
        starts = checked_tensor(start_tokens, "start_tokens", [1])
        self._end_token = checked_tensor(end_token, "end_token", [0])
        self._batch_size, self._beam_width = tf.size(starts), beam_width
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._cell, self._output_layer = cell, output_layer
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._initial_cell_state = self._by_beam(initial_state)
        self._start_tokens = tf.tile(starts[:, None], [1, beam_width])
        self._embedding_fn = embedding_function(embedding)
        self._start_inputs = self._embedding_fn(self._start_tokens)
        # All beams start alike, so only the first is alive. Otherwise they would all stay alike.
        self._finished = tf.zeros_like(self._start_tokens) + tf.range(beam_width) > 0

    @property
    def batch_size(self) -> tf.Tensor:
        return self._batch_size

    @property
    def tracks_own_finished(self) -> bool:
        return True  # An ended beam's place may go to one that has not ended.

    @property
    def output_size(self) -> BeamSearchDecoderOutput:
        return BeamSearchDecoderOutput(*[tf.TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> BeamSearchDecoderOutput:
        scores = like_state(self._rnn_output_size(), self._initial_cell_state)
        return BeamSearchDecoderOutput(scores, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nest, Nest]:
        cell_state, dead = self._initial_cell_state, self._finished
        zero = tf.zeros([], tf.nest.flatten(cell_state)[0].dtype)
        covered = get_attention_probs(cell_state, self._coverage_penalty_weight)
        state = BeamSearchDecoderState(
            cell_state,
            tf.where(dead, zero - math.inf, zero),
            dead,
            tf.zeros_like(dead, tf.int64),
            () if covered is None else covered,
        )
        return dead, self._start_inputs, state

    def step(
        self, time: tf.Tensor, inputs: Nest, state: Nest, name: str | None = None
    ) -> tuple[Nest, Nest, Nest, tf.Tensor]:
        with v1.name_scope(name, "BeamSearchDecoderStep"):
            rows = map_structure(self._maybe_merge_batch_beams, (inputs, state.cell_state))
            logits, cell_state = self._by_beam(self._cell(*rows))
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            search = self._batch_size, self._beam_width, self._end_token
            penalties = self._length_penalty_weight, self._coverage_penalty_weight
            output, state = extend_beams(time, logits, cell_state, state, *search, *penalties)
            ids = output.predicted_ids
            inputs = unless_all(state.finished, lambda: self._embedding_fn(ids), self._start_inputs)
        return output, state, inputs, state.finished

    def finalize(
        self, outputs: Nest, final_state: Nest, sequence_lengths: tf.Tensor
    ) -> tuple[Nest, Nest]:
        # `sequence_lengths` belongs to the places in the beam, and the state's to the sequences.
        parents, lengths = outputs.parent_ids, final_state.lengths
        ids = gather_tree(
            outputs.predicted_ids, parents, tf.reduce_max(lengths, 1), self._end_token
        )
        if self._reorder_tensor_arrays:
            cell_state = map_structure(
                lambda part: self._maybe_sort_array_beams(part, parents, lengths),
                final_state.cell_state,
            )
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _rnn_output_size(self) -> Nest:
        return size_after(self._output_layer, self._cell.output_size)

    def _by_beam(self, tensors: Nest) -> Nest:
        return map_structure(self._maybe_split_batch_beams, tensors)

    # Subclasses pass these four the size `s` of a row. The tensor's own shape says as much.

    def _split_batch_beams(self, t: tf.Tensor, s: Nest = None) -> tf.Tensor:
        return _reshape_front(t, 1, [self._batch_size, self._beam_width])

    def _merge_batch_beams(self, t: tf.Tensor, s: Nest = None) -> tf.Tensor:
        return _reshape_front(t, 2, [self._batch_size * self._beam_width])

    def _maybe_split_batch_beams(self, t: Nest, s: Nest = None) -> Nest:
        return self._split_batch_beams(t) if _has_axes(t, 1) else t

    def _maybe_merge_batch_beams(self, t: Nest, s: Nest = None) -> Nest:
        return self._merge_batch_beams(t) if _has_axes(t, 2) else t

    def _maybe_sort_array_beams(
        self, t: Nest, parent_ids: tf.Tensor, sequence_length: tf.Tensor
    ) -> Nest:
        if not isinstance(t, tf.TensorArray):
            return t
        rows, width = tf.get_static_value(self._batch_size), self._beam_width
        element = t.element_shape
        merged = [None if rows is None else rows * width]
        if not element.rank or not (
            element[:1].is_compatible_with(merged) or element[:2].is_compatible_with([rows, width])
        ):
            tf.get_logger().warning(
                "A TensorArray in the state is left in its order, because the shape of its "
                f"elements, {element}, does not begin with the beams."
            )
            return t
        return gather_tree_from_array(t.stack(), parent_ids, sequence_length)


def extend_beams(
    time: tf.Tensor,
    logits: tf.Tensor,
    next_cell_state: Nest,
    beam_state: BeamSearchDecoderState,
    batch_size: tf.Tensor,
    beam_width: int,
    end_token: tf.Tensor,
    length_penalty_weight: float,
    coverage_penalty_weight: float,
) -> tuple[BeamSearchDecoderOutput, BeamSearchDecoderState]:
    """Scores every beam followed by every id, and keeps the best of these candidates.

    `logits` and all candidates have the shape `[batch, width, symbols]`.
    """
    symbols, dtype = axis_size(logits, 2), logits.dtype
    ended, is_end = beam_state.finished, tf.equal(tf.range(symbols), end_token)
    # An ended beam can only repeat the end token, which costs nothing.
    only_end = tf.where(is_end, tf.zeros([], dtype), dtype.min)
    step_log_probs = tf.where(ended[..., None], only_end, tf.nn.log_softmax(logits))
    log_probs = beam_state.log_probs[..., None] + step_log_probs
    lengths = beam_state.lengths[..., None] + tf.cast(~ended[..., None] & ~is_end, tf.int64)
    scores = log_probs / length_penalty(lengths, length_penalty_weight, dtype)

    covered: Nest = ()
    attention = get_attention_probs(next_cell_state, coverage_penalty_weight)
    if attention is not None:
        covered = (
            beam_state.accumulated_attention_probs + attention * tf.cast(~ended, dtype)[..., None]
        )
        # Steps of the memory that got no attention at all are taken to be padding.
        shares = tf.where(covered > 0, tf.minimum(covered, 1), tf.ones([], dtype))
        neglect = tf.reduce_sum(tf.math.log(shares), 2) * tf.cast(ended, dtype)
        scores += coverage_penalty_weight * neglect[..., None]

    def in_one_row(candidates: tf.Tensor) -> tf.Tensor:
        return tf.reshape(candidates, [batch_size, beam_width * symbols])

    best_scores, best = tf.math.top_k(in_one_row(scores), beam_width)
    parents, ids = best // symbols, best % symbols

    def inherit(part: Nest) -> Nest:
        return tf.gather(part, parents, batch_dims=1) if _has_axes(part, 2) else part

    old = next_cell_state, ended, beam_state.lengths, covered
    cell_state, ended, lengths, covered = map_structure(inherit, old)
    state = BeamSearchDecoderState(
        cell_state,
        tf.gather(in_one_row(log_probs), best, batch_dims=1),
        ended | tf.equal(ids, end_token),
        lengths + tf.cast(~ended, tf.int64),  # Here the end token counts, unlike in the penalty.
        covered,
    )
    return BeamSearchDecoderOutput(best_scores, ids, parents), state


def length_penalty(
    sequence_lengths: tf.Tensor, penalty_factor: float | tf.Tensor, dtype: tf.DType = tf.float32
) -> tf.Tensor:
    """What a sequence's log-probability is divided by."""
    if tf.get_static_value(penalty_factor) == 0:
        return tf.ones([], dtype)
    return ((tf.cast(sequence_lengths, dtype) + 5) / 6) ** tf.cast(penalty_factor, dtype)


def get_attention_probs(next_cell_state: Nest, coverage_penalty_weight: float) -> tf.Tensor | None:
    """The mean of the alignments in a state, or None if there is no coverage penalty."""
    if tf.get_static_value(coverage_penalty_weight) == 0:
        return None
    stacked = isinstance(next_cell_state, tuple) and not isinstance(
        next_cell_state, AttentionWrapperState
    )
    layers = [
        tf.reduce_mean(tf.nest.flatten(state.alignments), 0)
        for state in (next_cell_state if stacked else [next_cell_state])
        if isinstance(state, AttentionWrapperState)
    ]
    if not layers:
        raise ValueError(
            "coverage_penalty_weight must be 0 unless the cell has an AttentionWrapper."
        )
    return tf.reduce_mean(layers, 0)


def _has_axes(part: Nest, count: int) -> bool:
    """Whether a part of the state has one value for each beam. Arrays and scalars do not."""
    if isinstance(part, tf.TensorArray):
        return False
    if part.shape.rank is None:
        raise ValueError(
            f"Beam search needs the rank of every tensor of the state. Received: {part}"
        )
    return part.shape.rank >= count


def _reshape_front(tensor: tf.Tensor, count: int, sizes: list[Nest]) -> tf.Tensor:
    """Replaces the first `count` axes, and keeps what is statically known of all sizes."""
    rest = [axis_size(tensor, axis) for axis in range(count, tensor.shape.rank)]
    result = tf.reshape(tensor, [*sizes, *rest])
    result.set_shape(
        tf.TensorShape(map(tf.get_static_value, sizes)).concatenate(tensor.shape[count:])
    )
    return result
