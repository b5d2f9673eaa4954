"""Cells that cost less than the GRU or the LSTM: fewer gates, or no recurrent matrix."""

import tensorflow as tf

from .base import (
    ONES,
    ZEROS,
    Activation,
    Initializer,
    LSTMStateTuple,
    MemoryCell,
    Nest,
    Step,
    UnitCell,
    affine,
    last_size,
)


class UGRNNCell(UnitCell):
    """A cell with an update gate and no other (Collins et al., 2017).

    Args:
        num_units: The size of the state.
        initializer: That of the kernel.
        forget_bias: Added to the gate.
        activation: Applied to the candidate state.
        reuse: Whether the variables exist already.
    """

    def __init__(
        self,
        num_units: int,
        initializer: Initializer | None = None,
        forget_bias: float = 1.0,
        activation: Activation = tf.tanh,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._initializer = num_units, initializer
        self._forget_bias, self._activation = forget_bias, activation

    def build(self, input_shape: tf.TensorShape) -> None:
        shape = [last_size(input_shape) + self._num_units, 2 * self._num_units]
        self._kernel = self.add_weight("kernel", shape, initializer=self._initializer)
        self._bias = self.add_weight("bias", shape[1:], initializer=ZEROS)
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        gate, candidate = tf.split(affine([inputs, state], self._kernel, self._bias), 2, 1)
        output = _mix(tf.sigmoid(gate + self._forget_bias), state, self._activation(candidate))
        return output, output


class SRUCell(UnitCell):
    """The simple recurrent unit of Lei et al. (2017), whose gates see only the input.

    Args:
        num_units: The size of the state.
        activation: Applied to the state; `tanh` by default.
        reuse: Whether the variables exist already.
        name: The variable scope.
        **kwargs: Passed to the layer.
    """

    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        name: str | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(name=name, _reuse=reuse, **kwargs)
        self._num_units, self._activation = num_units, activation or tf.tanh

    def build(self, input_shape: tf.TensorShape) -> None:
        self._kernel = self.add_weight("kernel", [last_size(input_shape), 4 * self._num_units])
        self._bias = self.add_weight("bias", [2 * self._num_units], initializer=ZEROS)
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        widths = [self._num_units, 2 * self._num_units, self._num_units]
        candidate, gates, shortcut = tf.split(affine(inputs, self._kernel), widths, 1)
        keep, read = tf.split(tf.sigmoid(gates + self._bias), 2, 1)
        state = _mix(keep, state, candidate)
        return _mix(read, self._activation(state), shortcut), state


class _IndependentWeights:
    """An affine map in which each unit sees the whole input, but only its own last value."""

    def __init__(
        self,
        cell: UnitCell,
        input_shape: tf.TensorShape,
        parts: int,
        initializers: tuple[Initializer | None, Initializer],
        kernel_name: str = "kernel_w",
    ) -> None:
        scope = "".join(kernel_name.rpartition("/")[:2])
        columns, add = parts * cell.output_size, cell.add_weight
        within_one = tf.compat.v1.random_uniform_initializer(-1, 1)
        self._parts = parts
        self._kernel = add(kernel_name, [last_size(input_shape), columns], None, initializers[0])
        self._diagonals = add(f"{scope}kernel_u", [1, columns], None, within_one)
        self._bias = add(f"{scope}bias", [columns], None, initializers[1])

    def __call__(self, inputs: tf.Tensor, state: tf.Tensor) -> list[tf.Tensor]:
        recalled = tf.tile(state, [1, self._parts]) * self._diagonals
        return tf.split(affine(inputs, self._kernel, self._bias) + recalled, self._parts, 1)


class IndRNNCell(UnitCell):
    """The independently recurrent cell of Li et al. (2018): each unit recalls only itself.

    Args:
        num_units: The size of the state.
        activation: `tanh` by default.
        reuse: Whether the variables exist already.
        name: The variable scope.
        dtype: That of the variables; by default, that of the first input.
    """

    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        name: str | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._num_units, self._activation = num_units, activation or tf.tanh

    def build(self, input_shape: tf.TensorShape) -> None:
        self._map = _IndependentWeights(self, input_shape, 1, (None, ZEROS))
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        output = self._activation(*self._map(inputs, state))
        return output, output


class IndyGRUCell(UnitCell):
    """A GRU in which each unit recalls only itself.

    Args:
        num_units: The size of the state.
        activation: Applied to the candidate state; `tanh` by default.
        reuse: Whether the variables exist already.
        kernel_initializer: That of the kernels of the input.
        bias_initializer: By default, ones for the gates and zeros for the candidate.
        name: The variable scope.
        dtype: That of the variables; by default, that of the first input.
    """

    def __init__(
        self,
        num_units: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        name: str | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._num_units, self._activation = num_units, activation or tf.tanh
        self._for_gates = kernel_initializer, bias_initializer or ONES
        self._for_candidate = kernel_initializer, bias_initializer or ZEROS

    def build(self, input_shape: tf.TensorShape) -> None:
        self._gates = _IndependentWeights(self, input_shape, 2, self._for_gates, "gates/kernel_w")
        self._candidate = _IndependentWeights(
            self, input_shape, 1, self._for_candidate, "candidate/kernel"
        )
        self.built = True

    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> Step:
        reset, keep = map(tf.sigmoid, self._gates(inputs, state))
        output = _mix(keep, state, self._activation(*self._candidate(inputs, reset * state)))
        return output, output


class IndyLSTMCell(MemoryCell):
    """An LSTM in which each unit recalls only itself (Gonnet and Deselaers, 2019).

    Args:
        num_units: The size of the memory and of the output.
        forget_bias: Added to the forget gate.
        activation: Applied to the update and to the memory; `tanh` by default.
        reuse: Whether the variables exist already.
        kernel_initializer: That of the kernel of the input.
        bias_initializer: Zeros by default.
        name: The variable scope.
        dtype: That of the variables; by default, that of the first input.
    """

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        activation: Activation | None = None,
        reuse: bool | None = None,
        kernel_initializer: Initializer | None = None,
        bias_initializer: Initializer | None = None,
        name: str | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self._num_units, self._activation = num_units, activation or tf.tanh
        self._initializers = kernel_initializer, bias_initializer or ZEROS
        self._forget_bias = forget_bias

    def build(self, input_shape: tf.TensorShape) -> None:
        self._gates = _IndependentWeights(self, input_shape, 4, self._initializers)
        self.built = True

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        memory, output = state
        write, update, forget, read = self._gates(inputs, output)
        memory *= tf.sigmoid(forget + self._forget_bias)
        memory += tf.sigmoid(write) * self._activation(update)
        output = tf.sigmoid(read) * self._activation(memory)
        return output, LSTMStateTuple(memory, output)


def _mix(share: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return share * first + (1 - share) * second
