"""Recurrent layers: three kinds in plain ops, and any Keras cell.

The plain ones have the arithmetic, initializers and variable names of Keras 2's default cells.
"""

import abc
import importlib
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from .columns import Weights

v1 = tf.compat.v1
State = tuple[tf.Tensor, ...]


class Cell(abc.ABC):
    """One layer. The first of its states is its output."""

    _GATES: ClassVar[int]
    _STATES: ClassVar[int] = 1

    def __init__(self, input_size: int, units: int, weights: Weights) -> None:
        self.units = units
        width = self._GATES * units
        self._kernel = weights.new("kernel", [input_size, width], v1.glorot_uniform_initializer)
        self._recurrent = weights.new("recurrent_kernel", [units, width], v1.orthogonal_initializer)
        self._bias = self._new_bias(width, weights)

    def _new_bias(self, width: int, weights: Weights) -> tf.Variable:
        return weights.new("bias", [width], tf.zeros)

    def _input_bias(self) -> tf.Tensor:
        return self._bias

    @abc.abstractmethod
    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        """The next state, from the two projections onto the gates."""

    def run(self, inputs: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Maps `[time, batch, size]` to `[time, batch, units]`. Masked steps repeat the last."""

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
        keeps_memory = np.repeat([0.0, 1.0, 0.0, 0.0], self.units)
        return weights.new("bias", [width], tf.constant_initializer(keeps_memory))

    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        write, keep, content, show = tf.split(from_input + from_state, 4, axis=-1)
        memory = tf.sigmoid(keep) * state[1] + tf.sigmoid(write) * tf.tanh(content)
        return tf.sigmoid(show) * tf.tanh(memory), memory


class GRUCell(Cell):
    """Resets after the recurrent product, which has a bias of its own."""

    _GATES = 3

    def _new_bias(self, width: int, weights: Weights) -> tf.Variable:
        return weights.new("bias", [2, width], tf.zeros)

    def _input_bias(self) -> tf.Tensor:
        return self._bias[0]

    def _step(self, from_input: tf.Tensor, from_state: tf.Tensor, state: State) -> State:
        new = tf.split(from_input, 3, axis=-1)
        old = tf.split(from_state + self._bias[1], 3, axis=-1)
        keep, reset = tf.sigmoid(new[0] + old[0]), tf.sigmoid(new[1] + old[1])
        return (keep * state[0] + (1 - keep) * tf.tanh(new[2] + reset * old[2]),)


CELLS: dict[str, type[Cell]] = {"simple_rnn": SimpleCell, "lstm": LSTMCell, "gru": GRUCell}


def run_plain(
    kind: str,
    units: int | Sequence[int],
    inputs: tf.Tensor,
    mask: tf.Tensor,
    weights: Weights,
    training: bool,
) -> tf.Tensor:
    """The top layer's outputs at every step. `units` is one layer's size, or a list of sizes."""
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
    make_cells: Callable[[], Any],
    inputs: tf.Tensor,
    mask: tf.Tensor,
    weights: Weights,
    training: bool,
) -> tf.Tensor:
    """The same for a cell, or a list of cells, of Keras 2 or Keras 3."""
    cells = make_cells()
    layer = _keras_of(cells).layers.RNN(cells, return_sequences=True, name="rnn")
    layer.supports_masking = True  # Or Keras 3 warns that it passes no mask on, and none is needed.
    outputs = layer(inputs, mask=mask, training=training)
    for variable in layer.trainable_variables:
        weights.trainable.append(variable if isinstance(variable, tf.Variable) else variable.value)
    return outputs


def _keras_of(cells: Any) -> Any:
    """The package whose `RNN` layer can run these cells."""
    cells = cells if isinstance(cells, list | tuple) else [cells]
    packages = {cls.__module__.partition(".")[0] for cell in cells for cls in type(cell).__mro__}
    packages &= {"keras", "tf_keras"}
    if len(packages) != 1:
        raise ValueError(
            "Expected a Keras RNN cell, such as tf.keras.layers.LSTMCell(8), or a list of cells "
            f"from one version of Keras. Got {cells}."
        )
    return importlib.import_module(packages.pop())
