"""Recurrent layers: three kinds in plain ops, and any Keras cell.

The plain ones have the arithmetic, initializers and variable names of Keras 2's default cells.
"""

import abc
import importlib
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import ClassVar, TypeAlias

import numpy as np
import tensorflow as tf

from .weights import Weights

v1 = tf.compat.v1
State = tuple[tf.Tensor, ...]
# A cell of Keras 2 or of Keras 3, or a list of cells. The two versions share no base class.
KerasCells: TypeAlias = object


class Cell(abc.ABC):
    """One recurrent layer. Its state is a tuple of tensors, of which the first is its output."""

    _GATES: ClassVar[int]
    _STATES: ClassVar[int] = 1

    def __init__(self, input_size: int, units: int, weights: Weights) -> None:
        self.units = units
        width = self._GATES * units
        self._kernel = weights.add("kernel", [input_size, width], v1.glorot_uniform_initializer)
        self._recurrent = weights.add("recurrent_kernel", [units, width], v1.orthogonal_initializer)
        self._bias = self._new_bias(width, weights)

    def _new_bias(self, width: int, weights: Weights) -> tf.Variable:
        return weights.add("bias", [width], tf.zeros)

    def _input_bias(self) -> tf.Tensor:
        return self._bias

    @abc.abstractmethod
    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        """Returns the next state, given what the input and the last output add to the gates."""

    def run(self, inputs: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Maps `[time, batch, size]` to `[time, batch, units]`. Padding keeps the state."""

        def advance(state: State, step: tuple[tf.Tensor, tf.Tensor]) -> State:
            from_input, present = step
            new = self._step(from_input, state[0] @ self._recurrent, state)
            return tuple(tf.where(present[:, None], *pair) for pair in zip(new, state, strict=True))

        from_inputs = tf.tensordot(inputs, self._kernel, 1) + self._input_bias()
        start = (tf.zeros_like(from_inputs[0, :, : self.units]),) * self._STATES
        return tf.scan(advance, (from_inputs, mask), start)[0]


class SimpleCell(Cell):
    _GATES = 1

    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        return (tf.tanh(from_input + from_state),)


class LSTMCell(Cell):
    _GATES = 4
    _STATES = 2

    def _new_bias(self, width: int, weights: Weights) -> tf.Variable:
        # The forget gate starts with a bias of 1, so that a new cell keeps its memory.
        initial = np.repeat([0.0, 1.0, 0.0, 0.0], self.units)
        return weights.add("bias", [width], tf.constant_initializer(initial))

    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        input_gate, forget_gate, candidate, output_gate = tf.split(
            from_input + from_state, 4, axis=-1
        )
        memory = tf.sigmoid(forget_gate) * state[1] + tf.sigmoid(input_gate) * tf.tanh(candidate)
        return tf.sigmoid(output_gate) * tf.tanh(memory), memory


class GRUCell(Cell):
    """Applies the reset gate after the recurrent matrix product, which has a bias of its own."""

    _GATES = 3

    def _new_bias(self, width: int, weights: Weights) -> tf.Variable:
        return weights.add("bias", [2, width], tf.zeros)

    def _input_bias(self) -> tf.Tensor:
        return self._bias[0]

    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        new = tf.split(from_input, 3, axis=-1)
        old = tf.split(from_state + self._bias[1], 3, axis=-1)
        update, reset = tf.sigmoid(new[0] + old[0]), tf.sigmoid(new[1] + old[1])
        return (update * state[0] + (1 - update) * tf.tanh(new[2] + reset * old[2]),)


CELLS: dict[str, type[Cell]] = {"simple_rnn": SimpleCell, "lstm": LSTMCell, "gru": GRUCell}


def run_plain(
    kind: str,
    units: int | Sequence[int],
    inputs: tf.Tensor,
    mask: tf.Tensor,
    weights: Weights,
    training: bool,
) -> tf.Tensor:
    """Returns the top layer's output at every step. `units` is a size, or a list of sizes."""
    if isinstance(units, Sequence):
        scope = "rnn/stacked_rnn_cells" if len(units) > 1 else "rnn"
    else:
        scope, units = kind, [units]
    values, mask = tf.transpose(inputs, [1, 0, 2]), tf.transpose(mask)
    with weights.scope(scope):
        for index, size in enumerate(units):
            with weights.scope(f"{kind}_cell_{index}" if index else f"{kind}_cell"):
                values = CELLS[kind](values.shape[-1], size, weights).run(values, mask)
    return tf.transpose(values, [1, 0, 2])


def run_keras(
    make_cells: Callable[[], KerasCells],
    inputs: tf.Tensor,
    mask: tf.Tensor,
    weights: Weights,
    training: bool,
) -> tf.Tensor:
    """Returns the output at every step of the Keras cell, or stack of cells, from `make_cells`."""
    cells = make_cells()
    layer = _keras_package(cells).layers.RNN(cells, return_sequences=True, name="rnn")
    # Without this, Keras 3 warns that the layer drops the mask. No later layer needs it.
    layer.supports_masking = True
    outputs = layer(inputs, mask=mask, training=training)
    for variable in layer.trainable_variables:
        weights.trainable.append(variable if isinstance(variable, tf.Variable) else variable.value)
    return outputs


def _keras_package(cells: KerasCells) -> ModuleType:
    """Returns the version of Keras whose `RNN` layer can run these cells."""
    cells = cells if isinstance(cells, list | tuple) else [cells]
    packages = {cls.__module__.partition(".")[0] for cell in cells for cls in type(cell).__mro__}
    packages &= {"keras", "tf_keras"}
    if len(packages) != 1:
        raise ValueError(
            "Expected a Keras RNN cell, such as tf.keras.layers.LSTMCell(8), or a list of cells "
            f"from one version of Keras. Got {cells}."
        )
    return importlib.import_module(packages.pop())
