"""The cell that joins another cell to attention mechanisms."""

import collections
from collections.abc import Callable, Iterable, Sequence

import tensorflow as tf

from ...._tf.rnn import zero_state_tensors
from ..rnn.base import Layer, Nest, RNNCell, Step, axis_size, check_cell, last_size
from .attention import AttentionMechanism, MemoryAttention, projection
from .decoder import size_after

v1 = tf.compat.v1
Attended = tuple[tf.Tensor, tf.Tensor, Nest]


class AttentionWrapperState(
    collections.namedtuple(
        "AttentionWrapperState",
        "cell_state attention time alignments alignment_history attention_state",
    )
):
    """The state of an `AttentionWrapper`. With several mechanisms, the last three are tuples.

    Attributes:
        cell_state: The state of the cell inside.
        attention: The last attention vector.
        time: The number of steps taken.
        alignments: The last weights of the memory's steps.
        alignment_history: A `TensorArray` of all alignments, or an empty tuple.
        attention_state: The mechanism's own state.
    """

    def clone(self, **kwargs: Nest) -> "AttentionWrapperState":
        """Copies the state with some fields replaced.

        Example:
            state = cell.zero_state(batch_size, tf.float32).clone(cell_state=encoder_state)

        Args:
            **kwargs: The new fields. Each must have the structure and shapes of the old one.

        Returns:
            The copy, whose tensors have the static shapes that are known of either.
        """

        def same_shape(old: Nest, new: Nest) -> Nest:
            if new is old or not (tf.is_tensor(old) and tf.is_tensor(new)):
                return new
            message = "A field passed to `clone` must have the shape of the one it replaces."
            with tf.control_dependencies(
                [v1.assert_equal(tf.shape(old), tf.shape(new), message=message)]
            ):
                return tf.ensure_shape(new, old.shape)

        return tf.nest.map_structure(same_shape, self, self._replace(**kwargs))


def compute_attention(
    attention_mechanism: MemoryAttention,
    cell_output: tf.Tensor,
    attention_state: Nest,
    attention_layer: Layer | None,
) -> Attended:
    """The default `attention_fn`. Returns the attention, the alignments and the next state."""
    alignments, state = attention_mechanism(cell_output, state=attention_state)  # type: ignore[operator]
    attention = tf.squeeze(alignments[:, None] @ attention_mechanism.values, 1)
    if attention_layer is not None:
        attention = attention_layer(tf.concat([cell_output, attention], 1))
    return attention, alignments, state


class AttentionWrapper(RNNCell):
    """Queries a memory with a cell's output, and feeds the result into the cell's next step.

    For beam search, pass the memory, its lengths and the initial state through `tile_batch`, and
    give `zero_state` the batch size times the beam width.

    Example:
        mechanism = tf.contrib.seq2seq.LuongAttention(units, encoder_outputs, source_lengths)
        cell = tf.contrib.seq2seq.AttentionWrapper(cell, mechanism, attention_layer_size=units)

    Args:
        cell: The cell.
        attention_mechanism: A mechanism, or a list of them, whose attentions are concatenated.
        attention_layer_size: The size of a dense layer over the cell's output and the context,
            one for each mechanism. Without a layer, the attention is the context.
        alignment_history: Whether the state collects the alignments of all steps.
        cell_input_fn: Joins the input and the last attention; by default it concatenates them.
        output_attention: Whether the output is the attention, or the cell's output.
        initial_cell_state: What `zero_state` gives the cell, in place of zeros.
        name: The variable scope.
        attention_layer: Layers to use in place of those of `attention_layer_size`.
        attention_fn: Takes a mechanism, the cell's output, the mechanism's state and its layer.
            Returns the attention, the alignments and the mechanism's next state.
        dtype: That of the wrapper as a layer.

    Raises:
        TypeError: The cell or a mechanism is not one, or `cell_input_fn` cannot be called.
        ValueError: Both sizes and layers are given, or their number is not that of the mechanisms.
    """

    def __init__(
        self,
        cell: RNNCell,
        attention_mechanism: MemoryAttention | Sequence[MemoryAttention],
        attention_layer_size: int | Sequence[int] | None = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
        output_attention: bool = True,
        initial_cell_state: Nest = None,
        name: str | None = None,
        attention_layer: Layer | Sequence[Layer] | None = None,
        attention_fn: Callable[..., Attended] | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        check_cell(cell)
        mechanisms = _as_tuple(attention_mechanism)
        if not all(isinstance(mechanism, AttentionMechanism) for mechanism in mechanisms):
            raise TypeError(
                "attention_mechanism must be an AttentionMechanism or a list of them. "
                f"Received: {attention_mechanism!r}"
            )
        if cell_input_fn is not None and not callable(cell_input_fn):
            raise TypeError(f"cell_input_fn must be a function. Received: {cell_input_fn!r}")
        self._cell, self._attention_mechanisms = cell, mechanisms
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._cell_input_fn = cell_input_fn or _concatenate
        self._attention_fn = attention_fn or compute_attention
        self._alignment_history, self._output_attention = alignment_history, output_attention
        self._attention_layers = _layers(mechanisms, attention_layer_size, attention_layer)

        sizes = [last_size(mechanism.values) for mechanism in mechanisms]
        for index, layer in enumerate(self._attention_layers or ()):
            sizes[index] = last_size(size_after(layer, cell.output_size + sizes[index]))
        self._attention_layer_size = sum(sizes)

        self._initial_cell_state = initial_cell_state
        if initial_cell_state is not None:
            rows = axis_size(tf.nest.flatten(initial_cell_state)[-1], 0)
            self._initial_cell_state = self._with_batch_size(rows, initial_cell_state)

    @property
    def output_size(self) -> Nest:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        steps = self._for_each(lambda mechanism: mechanism.alignments_size)
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            tf.TensorShape([]),
            steps,
            steps if self._alignment_history else self._for_each(lambda _: ()),
            self._for_each(lambda mechanism: mechanism.state_size),
        )

    def zero_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> AttentionWrapperState:
        def empty_history(first: tf.Tensor) -> Nest:
            if not self._alignment_history:
                return ()
            return tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=first.shape)

        with v1.name_scope("AttentionWrapperZeroState"):
            inner = self._initial_cell_state
            inner = self._cell.zero_state(batch_size, dtype) if inner is None else inner
            alignments = [
                m.initial_alignments(batch_size, dtype) for m in self._attention_mechanisms
            ]
            return AttentionWrapperState(
                self._with_batch_size(batch_size, inner),
                zero_state_tensors(self._attention_layer_size, batch_size, dtype),
                tf.constant(0),
                self._item_or_tuple(alignments),
                self._item_or_tuple(map(empty_history, alignments)),
                self._for_each(lambda mechanism: mechanism.initial_state(batch_size, dtype)),
            )

    def call(self, inputs: tf.Tensor, state: AttentionWrapperState) -> Step:
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(
                f"state must be an AttentionWrapperState. Received a {type(state).__name__}. To "
                "start from an encoder's state, use `zero_state(...).clone(cell_state=...)`."
            )
        output, inner = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        output = self._with_batch_size(axis_size(output, 0), output)
        count = len(self._attention_mechanisms)
        own_states = state.attention_state if self._is_multi else [state.attention_state]
        layers = self._attention_layers or [None] * count
        results = map(
            self._attention_fn, self._attention_mechanisms, [output] * count, own_states, layers
        )
        attentions, alignments, own_states = zip(*results, strict=True)
        attention, alignments = tf.concat(attentions, 1), self._item_or_tuple(alignments)
        history = state.alignment_history
        if self._alignment_history:
            history = tf.nest.map_structure(
                lambda log, x: log.write(state.time, x), history, alignments
            )
        state = AttentionWrapperState(
            inner, attention, state.time + 1, alignments, history, self._item_or_tuple(own_states)
        )
        return attention if self._output_attention else output, state

    def _item_or_tuple(self, seq: Iterable[Nest]) -> Nest:
        """One value for each mechanism, in the form in which the mechanisms were given."""
        return tuple(seq) if self._is_multi else next(iter(seq))

    def _for_each(self, function: Callable[[MemoryAttention], Nest]) -> Nest:
        return self._item_or_tuple(map(function, self._attention_mechanisms))

    def _batch_size_checks(self, batch_size: int | tf.Tensor, error_message: str) -> list[Nest]:
        sizes = [mechanism.batch_size for mechanism in self._attention_mechanisms]
        return [v1.assert_equal(batch_size, size, message=error_message) for size in sizes]

    def _with_batch_size(self, rows: int | tf.Tensor, tensors: Nest) -> Nest:
        """The tensors, which can be computed only if every memory has this number of rows."""
        message = (
            "The decoder and the attention's memory differ in batch size. For beam search, pass "
            "the memory through tile_batch, and give zero_state the batch size times the width."
        )
        with tf.control_dependencies(self._batch_size_checks(rows, message)):
            return tf.nest.map_structure(
                lambda x: tf.identity(x) if tf.is_tensor(x) else x, tensors
            )


def _layers(mechanisms: Nest, sizes: Nest, layers: Nest) -> tuple[Layer, ...] | None:
    if sizes is None and layers is None:
        return None
    if sizes is not None and layers is not None:
        raise ValueError("Pass attention_layer_size or attention_layer, but not both.")
    given = _as_tuple(layers if sizes is None else sizes)
    if len(given) != len(mechanisms):
        argument = "attention_layer" if sizes is None else "attention_layer_size"
        raise ValueError(
            f"{argument} must have one item for each of the {len(mechanisms)} mechanisms. "
            f"Received: {given}"
        )
    if sizes is None:
        return given
    return tuple(projection("attention_layer", size, mechanisms[0].dtype) for size in given)


def _as_tuple(value: Nest) -> tuple[Nest, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _concatenate(inputs: tf.Tensor, attention: tf.Tensor) -> tf.Tensor:
    return tf.concat([inputs, attention], -1)
