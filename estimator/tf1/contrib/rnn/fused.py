"""Recurrent layers that take a whole sequence at once, with time as its first axis."""

import abc

import tensorflow as tf

from .base import LSTMStateTuple, Nest, RNNCell, Scope, axis_size
from .block import BlockLSTMWeights


class FusedRNNCell(abc.ABC):
    """The interface of the layers in this file."""

    @abc.abstractmethod
    def __call__(
        self,
        inputs: Nest,
        initial_state: Nest = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
        scope: Scope | None = None,
    ) -> tuple[Nest, Nest]:
        """Runs over all steps.

        Args:
            inputs: `[steps, batch, depth]`, or a list with a matrix for each step.
            initial_state: Zeros by default.
            dtype: That of the state. It is needed if there is no `initial_state`.
            sequence_length: The number of steps in each row that are not padding.
            scope: The variable scope.

        Returns:
            The outputs, in the form of `inputs` and 0 in the padding, and each row's last state.
        """


class FusedRNNCellAdaptor(FusedRNNCell):
    """Gives an ordinary cell the interface of `FusedRNNCell`.

    Args:
        cell: The cell.
        use_dynamic_rnn: Whether to build a loop. Otherwise the number of steps must be static.
    """

    def __init__(self, cell: RNNCell, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(
        self,
        inputs: Nest,
        initial_state: Nest = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
        scope: Scope | None = None,
    ) -> tuple[Nest, Nest]:
        nn, as_list = tf.compat.v1.nn, isinstance(inputs, list)
        if self._use_dynamic_rnn:
            whole = _in_form(inputs, as_list=False)
            outputs, state = nn.dynamic_rnn(
                self._cell,
                whole,
                sequence_length,
                initial_state,
                dtype,
                time_major=True,
                scope=scope,
            )
        else:
            steps = _in_form(inputs, as_list=True)
            outputs, state = nn.static_rnn(
                self._cell, steps, initial_state, dtype, sequence_length, scope
            )
        return _in_form(outputs, as_list), state


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs a fused layer from each row's last step to its first.

    As in 1.15, a list of steps is reversed whole, so its padding comes first.

    Args:
        cell: The fused layer.
    """

    def __init__(self, cell: FusedRNNCell) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: Nest,
        initial_state: Nest = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
        scope: Scope | None = None,
    ) -> tuple[Nest, Nest]:
        def backwards(steps: Nest) -> Nest:
            if sequence_length is None or isinstance(steps, list):
                return steps[::-1]
            return tf.reverse_sequence(steps, sequence_length, 0, 1)

        outputs, state = self._cell(
            backwards(inputs),
            initial_state=initial_state,
            dtype=dtype,
            sequence_length=sequence_length,
            scope=scope,
        )
        return backwards(outputs), state


class LSTMBlockFusedCell(BlockLSTMWeights, tf.compat.v1.layers.Layer):
    """An LSTM that runs a whole sequence in one op. It is called as a `FusedRNNCell` is.

    Example:
        layer = tf.contrib.rnn.LSTMBlockFusedCell(100)
        outputs, (memory, last) = layer(steps, dtype=tf.float32, sequence_length=lengths)

    Args:
        num_units: The size of the memory and of the output.
        forget_bias: Added to the forget gate.
        cell_clip: Bounds the memory, if positive. The gradient ignores the bound.
        use_peephole: Whether the gates also see the memory.
        reuse: Whether the variables exist already.
        dtype: That of the variables; by default, that of the first input.
        name: The variable scope.
    """

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: bool | None = None,
        dtype: tf.DType | None = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._configure(num_units, forget_bias, cell_clip, use_peephole)

    @property
    def num_units(self) -> int:
        """The size of the memory and of the output."""
        return self._num_units

    def build(self, input_shape: tf.TensorShape) -> None:
        if isinstance(input_shape, list) or input_shape.rank != 3:
            raise ValueError(
                f"inputs must be one tensor of shape [steps, batch, depth]. Received: {input_shape}"
            )
        super().build(input_shape)

    def call(
        self,
        inputs: tf.Tensor,
        initial_state: Nest = None,
        dtype: tf.DType | None = None,
        sequence_length: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, Nest]:
        if initial_state is None:
            if dtype is None:
                raise ValueError("Pass initial_state, or the dtype of a state of zeros.")
            initial_state = [tf.zeros([axis_size(inputs, 1), self._num_units], dtype)] * 2
        memory, output = initial_state
        steps = tf.shape(inputs)[0]
        if sequence_length is None:
            memories, outputs = self._run(inputs, memory, output, steps)
            return outputs, LSTMStateTuple(memories[-1], outputs[-1])

        lengths = tf.cast(sequence_length, tf.int32)
        # The op does not check its bound, and would read past the end of its input.
        fits = tf.compat.v1.assert_less_equal(
            lengths, steps, message="sequence_length exceeds the first axis of inputs, the steps."
        )
        with tf.control_dependencies([fits]):
            longest = tf.maximum(tf.reduce_max(lengths), 0)
        memories, outputs = self._run(inputs, memory, output, longest)
        ends = tf.stack([lengths, tf.range(tf.size(lengths))], 1)
        last = [
            tf.gather_nd(tf.concat([[first], later], 0), ends)
            for first, later in [(memory, memories), (output, outputs)]
        ]
        real = tf.cast(tf.range(steps)[:, None] < lengths, outputs.dtype)
        return outputs * real[..., None], LSTMStateTuple(*last)


def _in_form(steps: Nest, as_list: bool) -> Nest:
    if isinstance(steps, list) == as_list:
        return steps
    return tf.unstack(steps) if as_list else tf.stack(steps)
