"""The convolutional LSTM of Shi et al. (2015)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from .base import ZEROS, LSTMStateTuple, Nest, RNNCell, Step, last_size


class ConvLSTMCell(RNNCell):
    """An LSTM whose input and state are images, with channels last.

    Args:
        conv_ndims: The number of spatial axes: 1, 2 or 3.
        input_shape: The shape of one step's input, without the batch.
        output_channels: The number of channels of the memory.
        kernel_shape: The kernel's size along each spatial axis.
        use_bias: Whether the gates have a bias.
        skip_connection: Whether the input's channels are appended to the output.
        forget_bias: Added to the forget gate.
        initializers: Not used, as in 1.15.
        name: The variable scope.

    Raises:
        ValueError: `input_shape` does not fit `conv_ndims`.
    """

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Sequence[int],
        output_channels: int,
        kernel_shape: Sequence[int],
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: object = None,
        name: str = "conv_lstm_cell",
    ) -> None:
        super().__init__(name=name)
        *self._image_shape, input_channels = input_shape
        if len(self._image_shape) != conv_ndims:
            raise ValueError(
                f"input_shape must have {conv_ndims} spatial sizes (conv_ndims) and then the "
                f"channels. Received: {input_shape}"
            )
        self._kernel_shape, self._use_bias = list(kernel_shape), use_bias
        self._skip_connection, self._forget_bias = skip_connection, forget_bias
        self._output_channels = output_channels
        self._total_output_channels = output_channels + (input_channels if skip_connection else 0)

    @property
    def state_size(self) -> Nest:
        shape = tf.TensorShape([*self._image_shape, self._output_channels])
        return LSTMStateTuple(shape, shape)

    @property
    def output_size(self) -> tf.TensorShape:
        return tf.TensorShape([*self._image_shape, self._total_output_channels])

    def call(self, inputs: tf.Tensor, state: Nest, scope: object = None) -> Step:
        memory, output = state
        both, channels = tf.concat([inputs, output], -1), 4 * self._output_channels
        shape = [*self._kernel_shape, last_size(both), channels]
        kernel = tf.compat.v1.get_variable("kernel", shape, both.dtype)
        gates = tf.nn.convolution(both, kernel, padding="SAME")
        if self._use_bias:
            gates += tf.compat.v1.get_variable("biases", [channels], both.dtype, ZEROS)
        write, update, forget, read = tf.split(gates, 4, -1)
        memory *= tf.sigmoid(forget + self._forget_bias)
        memory += tf.sigmoid(write) * tf.tanh(update)
        output = tf.sigmoid(read) * tf.tanh(memory)
        if self._skip_connection:
            output = tf.concat([output, inputs], -1)
        return output, LSTMStateTuple(memory, output)


class Conv1DLSTMCell(ConvLSTMCell):
    """`ConvLSTMCell` with one spatial axis.

    Args:
        name: The variable scope.
        **kwargs: The other arguments of `ConvLSTMCell`.
    """

    def __init__(self, name: str = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    """`ConvLSTMCell` with two spatial axes.

    Args:
        name: The variable scope.
        **kwargs: The other arguments of `ConvLSTMCell`.
    """

    def __init__(self, name: str = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    """`ConvLSTMCell` with three spatial axes.

    Args:
        name: The variable scope.
        **kwargs: The other arguments of `ConvLSTMCell`.
    """

    def __init__(self, name: str = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(3, name=name, **kwargs)
