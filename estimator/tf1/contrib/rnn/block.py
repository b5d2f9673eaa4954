"""The cells that ran as one op for each step, and the two that read cuDNN's checkpoints."""

import tensorflow as tf

from .base import (
    ONES,
    ZEROS,
    Initializer,
    LSTMStateTuple,
    MemoryCell,
    Nest,
    Step,
    UnitCell,
    affine,
    last_size,
)


class BlockLSTMWeights:
    """The variables and the op that `LSTMBlockCell` and `LSTMBlockFusedCell` have in common."""

    def _configure(
        self, num_units: int, forget_bias: float, cell_clip: float | None, use_peephole: bool
    ) -> None:
        self._num_units, self._forget_bias = num_units, forget_bias
        self._cell_clip = -1 if cell_clip is None else cell_clip
        self._use_peephole = use_peephole

    def build(self, input_shape: tf.TensorShape) -> None:
        units, add = self._num_units, self.add_weight  # type: ignore[attr-defined]
        self._kernel = add("kernel", [last_size(input_shape) + units, 4 * units])
        self._bias = add("bias", [4 * units], initializer=ZEROS)
        gates = "ifo" if self._use_peephole else ""
        self._peepholes = {f"wc{gate}": add(f"w_{gate}_diag", [units]) for gate in gates}
        self.built = True

    def _run(
        self, inputs: tf.Tensor, memory: tf.Tensor, output: tf.Tensor, steps: int | tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the memory and the output after each step, with time first."""
        unused = dict.fromkeys(["wci", "wcf", "wco"], tf.zeros([self._num_units], inputs.dtype))
        results = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.cast(steps, tf.int64),
            x=inputs,
            cs_prev=memory,
            h_prev=output,
            w=self._kernel,
            b=self._bias,
            forget_bias=self._forget_bias,
            cell_clip=self._cell_clip,
            use_peephole=self._use_peephole,
            **(self._peepholes or unused),
        )
        return results.cs, results.h


class LSTMBlockCell(BlockLSTMWeights, MemoryCell):
    """An LSTM that takes each step in one op. Its kernel and bias are those of `LSTMCell`.

    Args:
        num_units: The size of the memory and of the output.
        forget_bias: Added to the forget gate.
        cell_clip: Bounds the memory, if positive. The gradient ignores the bound.
        use_peephole: Whether the gates also see the memory.
        dtype: That of the variables; by default, that of the first input.
        reuse: Whether the variables exist already.
        name: The variable scope.
    """

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: tf.DType | None = None,
        reuse: bool | None = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._configure(num_units, forget_bias, cell_clip, use_peephole)

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        # TensorFlow 2 has the op for a single step too, but no gradient for it.
        memory, output = state
        memories, outputs = self._run(inputs[None], memory, output, 1)
        state = LSTMStateTuple(tf.squeeze(memories, 0), tf.squeeze(outputs, 0))
        return state.h, state


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """An LSTM that restores one layer of a checkpoint that `CudnnLSTM` wrote.

    Args:
        num_units: The size of the memory and of the output.
        reuse: Whether the variables exist already.
    """

    def __init__(self, num_units: int, reuse: bool | None = None) -> None:
        super().__init__(num_units, 0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class GRUBlockCell(UnitCell):
    """A GRU whose variables are named `w_ru`, `b_ru`, `w_c` and `b_c`.

    Args:
        num_units: The size of the state.
        cell_size: An older name for `num_units`.
        reuse: Whether the variables exist already.
        name: The variable scope.

    Raises:
        ValueError: Both sizes are given, or neither.
    """

    _VARIABLE_NAMES = (("w_ru", "b_ru"), ("w_c", "b_c"))

    def __init__(
        self,
        num_units: int | None = None,
        cell_size: int | None = None,
        reuse: bool | None = None,
        name: str = "gru_cell",
    ) -> None:
        super().__init__(name=name, _reuse=reuse)
        sizes = [size for size in (num_units, cell_size) if size is not None]
        if len(sizes) != 1:
            raise ValueError(
                f"Pass num_units or cell_size, but not both. Received: {num_units=}, {cell_size=}"
            )
        self._num_units = self._cell_size = sizes[0]

    def build(self, input_shape: tf.TensorShape) -> None:
        rows, units = last_size(input_shape) + self._num_units, self._num_units
        gates, candidate = self._VARIABLE_NAMES
        self._gates = _add_dense(self, gates, [rows, 2 * units], ONES)
        self._candidate = _add_dense(self, candidate, [rows, units], ZEROS)
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        reset, keep = tf.split(tf.sigmoid(affine([inputs, state], *self._gates)), 2, 1)
        candidate = tf.tanh(affine([inputs, reset * state], *self._candidate))
        output = candidate + keep * (state - candidate)
        return output, output


class GRUBlockCellV2(GRUBlockCell):
    """`GRUBlockCell` with the variable names of `GRUCell`, and the same arguments."""

    _VARIABLE_NAMES = (("gates/kernel", "gates/bias"), ("candidate/kernel", "candidate/bias"))


class CudnnCompatibleGRUCell(UnitCell):
    """A GRU that restores one layer of a checkpoint that `CudnnGRU` wrote.

    cuDNN applies the reset gate after the state's projection, where `GRUCell` applies it before.

    Args:
        num_units: The size of the state.
        reuse: Whether the variables exist already.
        kernel_initializer: That of the variable scope by default.
    """

    def __init__(
        self,
        num_units: int,
        reuse: bool | None = None,
        kernel_initializer: Initializer | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._kernel_initializer = num_units, kernel_initializer

    def build(self, input_shape: tf.TensorShape) -> None:
        def add(scope: str, shape: list[int], bias: Initializer) -> tuple[tf.Variable, ...]:
            names = f"{scope}/kernel", f"{scope}/bias"
            return _add_dense(self, names, shape, bias, self._kernel_initializer)

        width, units = last_size(input_shape), self._num_units
        self._gates = add("gates", [width + units, 2 * units], ONES)
        self._from_input = add("candidate/input_projection", [width, units], ZEROS)
        self._from_state = add("candidate/hidden_projection", [units, units], ZEROS)
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        reset, keep = tf.split(tf.sigmoid(affine([inputs, state], *self._gates)), 2, 1)
        recalled = reset * affine(state, *self._from_state)
        candidate = tf.tanh(affine(inputs, *self._from_input) + recalled)
        output = candidate + keep * (state - candidate)
        return output, output


def _add_dense(
    cell: UnitCell,
    names: tuple[str, str],
    shape: list[int],
    bias_initializer: Initializer,
    kernel_initializer: Initializer | None = None,
) -> tuple[tf.Variable, ...]:
    kernel = cell.add_weight(names[0], shape, initializer=kernel_initializer)
    return kernel, cell.add_weight(names[1], shape[1:], initializer=bias_initializer)
