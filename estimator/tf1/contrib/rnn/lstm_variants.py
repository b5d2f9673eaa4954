"""Cells that keep a memory beside their output, as the LSTM does."""

from collections.abc import Sequence

import tensorflow as tf

from .base import (
    ZEROS,
    Activation,
    Initializer,
    LSTMStateTuple,
    MemoryCell,
    Nest,
    RNNCell,
    Step,
    affine,
    last_size,
)

v1 = tf.compat.v1


class _NormalizingCell(MemoryCell):
    """A cell with optional layer normalization, whose variables are made in its first call."""

    _layer_norm: bool
    _norm_gain: float
    _norm_shift: float

    # This `__call__` records what `get_variable` returns as the cell's weights.
    def __call__(self, inputs: tf.Tensor, state: Nest, scope: str | None = None) -> Step:
        return RNNCell.__call__(self, inputs, state, scope)

    def _norm(self, inp: tf.Tensor, scope: str, dtype: tf.DType | None = None) -> tf.Tensor:
        if not self._layer_norm:
            return inp
        with v1.variable_scope(scope):
            gain, shift = (
                v1.get_variable(name, [last_size(inp)], inp.dtype, v1.constant_initializer(start))
                for name, start in [("gamma", self._norm_gain), ("beta", self._norm_shift)]
            )
        mean, variance = tf.nn.moments(inp, [1], keepdims=True)
        return tf.nn.batch_normalization(inp, mean, variance, shift, gain, 1e-12)


class LayerNormBasicLSTMCell(_NormalizingCell):
    """An LSTM with layer normalization (Ba et al., 2016) and dropout of the memory's update.

    Args:
        num_units: The size of the memory and of the output.
        forget_bias: Added to the forget gate.
        input_size: Not used.
        activation: Applied to the update and to the memory.
        layer_norm: Whether to normalize each gate and the memory. If not, there is a bias.
        norm_gain: The initial gain of the normalization.
        norm_shift: Its initial shift.
        dropout_keep_prob: The share of the update that is kept; a number or a tensor.
        dropout_prob_seed: The seed of the dropout.
        reuse: Whether the variables exist already.
    """

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Activation = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: float | tf.Tensor = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._num_units, self._forget_bias, self._activation = num_units, forget_bias, activation
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def _linear(self, args: tf.Tensor) -> tf.Tensor:
        columns = 4 * self._num_units
        kernel = v1.get_variable("kernel", [last_size(args), columns], args.dtype)
        bias = None if self._layer_norm else v1.get_variable("bias", [columns], args.dtype)
        return affine(args, kernel, bias)

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        memory, output = state
        parts = tf.split(self._linear(tf.concat([inputs, output], 1)), 4, 1)
        write, update, forget, read = map(self._norm, parts, ["input", *_GATE_SCOPES])
        update = self._activation(update)
        if tf.is_tensor(self._keep_prob) or self._keep_prob < 1:
            update = tf.nn.dropout(update, 1 - self._keep_prob, seed=self._seed)
        kept = memory * tf.sigmoid(forget + self._forget_bias)
        memory = self._norm(kept + tf.sigmoid(write) * update, "state")
        output = tf.sigmoid(read) * self._activation(memory)
        return output, LSTMStateTuple(memory, output)


_GATE_SCOPES = ["transform", "forget", "output"]


class CoupledInputForgetGateLSTMCell(_NormalizingCell):
    """An LSTM that writes as much as it forgets (Greff et al., 2015).

    Args:
        num_units: The size of the memory.
        use_peepholes: Whether the gates also see the memory.
        initializer: Not used, as in 1.15; the variable scope's applies.
        num_proj: The size that the output is projected to, if any.
        proj_clip: Bounds the projected output.
        num_unit_shards: The number of variables that the kernel's rows are divided among.
        num_proj_shards: The same for the projection.
        forget_bias: Added to the forget gate.
        state_is_tuple: If false, the state is one matrix: the memory, then the output.
        activation: Applied to the update and to the memory.
        reuse: Whether the variables exist already.
        layer_norm: Whether to normalize each gate and the memory.
        norm_gain: The initial gain of the normalization.
        norm_shift: Its initial shift.
    """

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Initializer | None = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Activation = tf.tanh,
        reuse: bool | None = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        super().__init__(_reuse=reuse)
        self._layer_norm, self._norm_gain, self._norm_shift = layer_norm, norm_gain, norm_shift
        self._num_units, self._num_unit_shards = num_units, num_unit_shards
        self._num_proj, self._num_proj_shards = num_proj, num_proj_shards
        self._use_peepholes, self._proj_clip = use_peepholes, proj_clip
        self._forget_bias, self._activation = forget_bias, activation
        self._state_is_tuple = state_is_tuple

    @property
    def state_size(self) -> Nest:
        return super().state_size if self._state_is_tuple else sum(super().state_size)

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        units, dtype = self._num_units, inputs.dtype
        memory, output = state if self._state_is_tuple else (state[:, :units], state[:, units:])

        def peep(name: str, gate: tf.Tensor, seen: tf.Tensor) -> tf.Tensor:
            if self._use_peepholes:
                gate += v1.get_variable(name, [units], dtype) * seen
            return tf.sigmoid(gate)

        rows = last_size(inputs) + self.output_size
        kernel = _sharded_kernel("W", [rows, 3 * units], dtype, self._num_unit_shards)
        bias = v1.get_variable("B", [3 * units], dtype, ZEROS)
        parts = affine([inputs, output], kernel, None if self._layer_norm else bias)
        update, forget, read = map(self._norm, tf.split(parts, 3, 1), _GATE_SCOPES)
        keep = peep("W_F_diag", forget + self._forget_bias, memory)
        memory = self._norm(keep * memory + (1 - keep) * self._activation(update), "state")
        output = peep("W_O_diag", read, memory) * self._activation(memory)
        if self._num_proj:
            output @= _sharded_kernel("W_P", [units, self._num_proj], dtype, self._num_proj_shards)
            if self._proj_clip is not None:
                output = tf.clip_by_value(output, -self._proj_clip, self._proj_clip)
        state = LSTMStateTuple(memory, output)
        return output, state if self._state_is_tuple else tf.concat(state, 1)


def _sharded_kernel(name: str, shape: Sequence[int], dtype: tf.DType, shards: int) -> tf.Tensor:
    rows, columns = shape
    if shards > rows:
        raise ValueError(f"{name} has {rows} rows, which is too few for {shards} shards.")
    heights = [len(range(shard, rows, shards)) for shard in range(shards)]
    pieces = [v1.get_variable(f"{name}_{i}", [n, columns], dtype) for i, n in enumerate(heights)]
    return tf.concat(pieces, 0)


class NASCell(MemoryCell):
    """The cell that the architecture search of Zoph and Le (2017) found.

    Args:
        num_units: The size of the memory.
        num_proj: The size that the output is projected to, if any.
        use_bias: Whether the eight branches have a bias.
        reuse: Whether the variables exist already.
        **kwargs: Passed to the layer, such as `name`.
    """

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: bool | None = None,
        **kwargs: object,
    ) -> None:
        super().__init__(_reuse=reuse, **kwargs)
        self._num_units, self._num_proj, self._use_bias = num_units, num_proj, use_bias

    def build(self, input_shape: tf.TensorShape) -> None:
        columns = 8 * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, columns])
        self.kernel = self.add_weight("kernel", [last_size(input_shape), columns])
        self.bias = self.add_weight("bias", [columns], None, ZEROS) if self._use_bias else None
        if self._num_proj:
            shape = [self._num_units, self._num_proj]
            self.projection_weights = self.add_weight("projection_weights", shape)
        self.built = True

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        memory, output = state
        seen = tf.split(affine(inputs, self.kernel), 8, 1)
        recalled = tf.split(affine(output, self.recurrent_kernel, self.bias), 8, 1)
        # The paper's figure is a binary tree. Each leaf joins a part of the input with a part of
        # the last output; the fourth leaf multiplies them, and the others add.
        sigmoid, relu, tanh = tf.sigmoid, tf.nn.relu, tf.tanh
        activations = [sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid]
        a, b, c, d, e, f, g, h = (
            activation(seen[i] * recalled[i] if i == 3 else seen[i] + recalled[i])
            for i, activation in enumerate(activations)
        )
        memory = tanh(tanh(a * b) + memory) * tanh(c + d)
        output = tanh(memory * tanh(tanh(e * f) + sigmoid(g + h)))
        if self._num_proj:
            output = affine(output, self.projection_weights)
        return output, LSTMStateTuple(memory, output)
