"""What contrib's cells and decoders share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from ...._tf.rnn import LayerRNNCell

Layer: TypeAlias = tf.compat.v1.layers.Layer
RNNCell: Any = tf.compat.v1.nn.rnn_cell.RNNCell
LSTMStateTuple: Any = tf.compat.v1.nn.rnn_cell.LSTMStateTuple

# A tensor, or tuples, lists and dictionaries of them. TensorFlow has no type for it.
Nest: TypeAlias = Any
Step: TypeAlias = tuple[tf.Tensor, Nest]
Activation: TypeAlias = Callable[[tf.Tensor], tf.Tensor]
Initializer: TypeAlias = Callable[..., tf.Tensor]
Scope: TypeAlias = str | tf.compat.v1.VariableScope

ZEROS = tf.compat.v1.zeros_initializer()
ONES = tf.compat.v1.ones_initializer()


class UnitCell(LayerRNNCell):
    """A cell whose output and state each have `_num_units` columns."""

    _num_units: int

    @property
    def state_size(self) -> Nest:
        return self._num_units

    @property
    def output_size(self) -> int:
        return self._num_units


class MemoryCell(UnitCell):
    """A cell with an LSTM's state: a memory, and the last output, which may be projected."""

    _num_proj: int | None = None

    @property
    def state_size(self) -> Nest:
        return LSTMStateTuple(self._num_units, self.output_size)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units


class Linear:
    """An affine map of concatenated matrices, with a `kernel` and a `bias` in the current scope.

    Args:
        args: A matrix or a list of them, as wide as those that it will be called with.
        output_size: The number of columns of the result.
        build_bias: Whether there is a bias.
        bias_initializer: Zeros by default.
        kernel_initializer: That of the variable scope by default.
    """

    def __init__(
        self,
        args: tf.Tensor | Sequence[tf.Tensor],
        output_size: int,
        build_bias: bool,
        bias_initializer: Initializer | None = None,
        kernel_initializer: Initializer | None = None,
    ) -> None:
        matrices = tf.nest.flatten(args)
        if not matrices or any(x is None or x.shape.rank != 2 for x in matrices):
            raise ValueError(f"args must be one or more tensors of rank 2. Received: {args}")
        shape, dtype = [sum(map(last_size, matrices)), output_size], matrices[0].dtype
        self._weights = tf.compat.v1.get_variable("kernel", shape, dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with tf.compat.v1.variable_scope(tf.compat.v1.get_variable_scope()) as unpartitioned:
                unpartitioned.set_partitioner(None)
                initializer = ZEROS if bias_initializer is None else bias_initializer
                self._biases = tf.compat.v1.get_variable("bias", shape[1:], dtype, initializer)

    def __call__(self, args: tf.Tensor | Sequence[tf.Tensor]) -> tf.Tensor:
        return affine(args, self._weights, self._biases)


def linear(
    args: tf.Tensor | Sequence[tf.Tensor],
    output_size: int,
    bias: bool,
    bias_initializer: Initializer | None = None,
    kernel_initializer: Initializer | None = None,
) -> tf.Tensor:
    """Makes a `Linear` and applies it.

    Args:
        args: A matrix or a list of them.
        output_size: The number of columns of the result.
        bias: Whether there is a bias.
        bias_initializer: Zeros by default.
        kernel_initializer: That of the variable scope by default.

    Returns:
        `[batch, output_size]`.
    """
    return Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)


def affine(parts: Nest, kernel: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    """Concatenates the parts' columns, multiplies by the kernel and adds the bias, if any."""
    product = tf.matmul(tf.concat(tf.nest.flatten(parts), 1), kernel)
    return product if bias is None else tf.nn.bias_add(product, bias)


def last_size(value: tf.Tensor | tf.TensorShape) -> int:
    """The static size of the last axis, which a variable's shape is about to depend on."""
    shape = value.shape if tf.is_tensor(value) else tf.TensorShape(value)
    if not shape.rank or shape.as_list()[-1] is None:
        raise ValueError(
            f"The size of the last axis must be known when the graph is built. Received: {value}. "
            "Declare it with `set_shape` or `tf.reshape`."
        )
    return shape.as_list()[-1]


def axis_size(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    """The size of an axis: a number if it is known when the graph is built, or else a tensor."""
    known = tf.compat.dimension_value(tensor.shape[axis])
    return tf.shape(tensor)[axis] if known is None else known


def check_cell(cell: object, argument: str = "cell") -> None:
    """Raises a `TypeError` unless `cell` can be used as one. Its class does not matter."""
    # `hasattr` on the object would run the properties, which may build ops.
    sized = all(name in dir(cell) for name in ("output_size", "state_size"))
    if not (sized and callable(cell)):
        raise TypeError(
            f"{argument} must be an RNNCell: a callable with output_size and state_size. "
            f"Received: {cell!r}"
        )
