"""Cells that add something before or after another cell."""

import math

import tensorflow as tf

from .base import (
    Activation,
    Initializer,
    Linear,
    Nest,
    RNNCell,
    Scope,
    Step,
    affine,
    check_cell,
    last_size,
    linear,
)

v1 = tf.compat.v1


class _Wrapper(RNNCell):
    """A cell with the sizes and the initial state of the cell inside it."""

    def __init__(self, cell: RNNCell, reuse: bool | None = None) -> None:
        check_cell(cell)
        super().__init__(_reuse=reuse)
        self._cell = cell

    @property
    def state_size(self) -> Nest:
        return self._cell.state_size

    @property
    def output_size(self) -> Nest:
        return self._cell.output_size

    def zero_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> Nest:
        return self._cell.zero_state(batch_size, dtype)


class _Projection(_Wrapper):
    def __init__(
        self, cell: RNNCell, size: int, activation: Activation | None, reuse: bool | None
    ) -> None:
        super().__init__(cell, reuse)
        self._size, self._activation = size, activation
        self._linear: Linear | None = None

    def _project(self, value: tf.Tensor) -> tf.Tensor:
        self._linear = self._linear or Linear(value, self._size, True)
        return (self._activation or tf.identity)(self._linear(value))


class InputProjectionWrapper(_Projection):
    """Puts a dense layer before a cell.

    Args:
        cell: The cell.
        num_proj: The size of the cell's input.
        activation: Applied after the projection.
        input_size: Not used.
        reuse: Whether the variables exist already.
    """

    def __init__(
        self,
        cell: RNNCell,
        num_proj: int,
        activation: Activation | None = None,
        input_size: int | None = None,
        reuse: bool | None = None,
    ) -> None:
        super().__init__(cell, num_proj, activation, reuse)

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        return self._cell(self._project(inputs), state)


class OutputProjectionWrapper(_Projection):
    """Puts a dense layer after a cell.

    Args:
        cell: The cell.
        output_size: The size of the output.
        activation: Applied after the projection.
        reuse: Whether the variables exist already.

    Raises:
        ValueError: `output_size` is not positive.
    """

    def __init__(
        self,
        cell: RNNCell,
        output_size: int,
        activation: Activation | None = None,
        reuse: bool | None = None,
    ) -> None:
        _check_positive(output_size=output_size)
        super().__init__(cell, output_size, activation, reuse)

    @property
    def output_size(self) -> int:
        return self._size

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        output, state = self._cell(inputs, state)
        return self._project(output), state


class EmbeddingWrapper(_Wrapper):
    """Gives a cell the embedding of each step's id.

    Args:
        cell: The cell.
        embedding_classes: The number of ids.
        embedding_size: The size of an embedding.
        initializer: By default that of the variable scope, or else uniform with variance 1.
        reuse: Whether the variables exist already.

    Raises:
        ValueError: A size is not positive.
    """

    def __init__(
        self,
        cell: RNNCell,
        embedding_classes: int,
        embedding_size: int,
        initializer: Initializer | None = None,
        reuse: bool | None = None,
    ) -> None:
        _check_positive(embedding_classes=embedding_classes, embedding_size=embedding_size)
        super().__init__(cell, reuse)
        self._table_shape, self._initializer = [embedding_classes, embedding_size], initializer

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        unit_variance = v1.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        initializer = self._initializer or v1.get_variable_scope().initializer or unit_variance
        dtype = tf.nest.flatten(state)[0].dtype
        with tf.device("/cpu:0"):
            table = v1.get_variable("embedding", self._table_shape, dtype, initializer)
            vectors = tf.nn.embedding_lookup(table, tf.reshape(inputs, [-1]))
        return self._cell(vectors, state)


class HighwayWrapper(_Wrapper):
    """Mixes a cell's input into its output through gates (Srivastava et al., 2015).

    Args:
        cell: The cell, whose output has the shape of its input.
        couple_carry_transform_gates: Whether the two shares add up to 1.
        carry_bias_init: The initial bias of the input's gate, and minus that of the output's.
    """

    def __init__(
        self, cell: RNNCell, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell)
        self._coupled, self._carry_bias_init = couple_carry_transform_gates, carry_bias_init

    # The wrapper has no variable scope of its own, so it replaces `__call__` and not `call`.
    def __call__(self, inputs: Nest, state: Nest, scope: Scope | None = None) -> Step:
        outputs, state = self._cell(inputs, state, scope=scope)
        return tf.nest.map_structure(self._mix, inputs, outputs), state

    def _mix(self, before: tf.Tensor, after: tf.Tensor) -> tf.Tensor:
        def gate(name: str, start: float) -> tf.Tensor:
            size = last_size(before)
            kernel = v1.get_variable(f"{name}_w", [size, size])
            bias = v1.get_variable(f"{name}_b", [size], None, v1.constant_initializer(start))
            return tf.sigmoid(affine(before, kernel, bias))

        carry = gate("carry", self._carry_bias_init)
        transform = 1 - carry if self._coupled else gate("transform", -self._carry_bias_init)
        return carry * before + transform * after


class CompiledWrapper(_Wrapper):
    """Has XLA compile a cell's ops.

    Args:
        cell: The cell.
        compile_stateful: Whether to compile variables and random ops too.
    """

    def __init__(self, cell: RNNCell, compile_stateful: bool = False) -> None:
        super().__init__(cell)
        self._compile_stateful = compile_stateful

    def __call__(self, inputs: Nest, state: Nest, scope: Scope | None = None) -> Step:
        with tf.xla.experimental.jit_scope(self._compile_stateful or _is_stateless):
            return self._cell(inputs, state, scope=scope)


def _is_stateless(node: tf.compat.v1.NodeDef) -> bool:
    return not v1.get_default_graph().op_def_for_type(node.op).is_stateful


class AttentionCellWrapper(_Wrapper):
    """Lets a cell attend to its own latest outputs.

    The state is the cell's state, the last context, and the window of outputs in one row.

    Args:
        cell: The cell.
        attn_length: The number of outputs in the window.
        attn_size: The size of the output; by default, the cell's.
        attn_vec_size: The size of the keys; by default, `attn_size`.
        input_size: The size of the cell's input; by default, that of the wrapper's.
        state_is_tuple: If false, the three parts of the state are one matrix.
        reuse: Whether the variables exist already.

    Raises:
        ValueError: The window is empty, or the state is to be a matrix and the cell's is not one.
    """

    def __init__(
        self,
        cell: RNNCell,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: bool | None = None,
    ) -> None:
        _check_positive(attn_length=attn_length)
        super().__init__(cell, reuse)
        if not state_is_tuple and tf.nest.is_nested(cell.state_size):
            raise ValueError(f"state_is_tuple must be true for a state of size {cell.state_size}.")
        self._attn_length, self._attn_size = attn_length, attn_size or cell.output_size
        self._attn_vec_size = attn_vec_size or self._attn_size
        self._input_size, self._state_is_tuple = input_size, state_is_tuple
        self._part_sizes = cell.state_size, self._attn_size, self._attn_size * attn_length

    @property
    def state_size(self) -> Nest:
        return self._part_sizes if self._state_is_tuple else sum(self._part_sizes)

    @property
    def output_size(self) -> int:
        return self._attn_size

    def zero_state(self, batch_size: int | tf.Tensor, dtype: tf.DType) -> Nest:
        return RNNCell.zero_state(self, batch_size, dtype)

    def call(self, inputs: tf.Tensor, state: Nest) -> Step:
        parts = state if self._state_is_tuple else tf.split(state, self._part_sizes, 1)
        inner_state, context, window = parts
        inputs = linear([inputs, context], self._input_size or last_size(inputs), True)
        output, inner_state = self._cell(inputs, inner_state)
        with v1.variable_scope("attention"):
            kernel = v1.get_variable("attn_w", [1, 1, self._attn_size, self._attn_vec_size])
            vector = v1.get_variable("attn_v", [self._attn_vec_size])
            query = linear(tf.nest.flatten(inner_state), self._attn_vec_size, True)
        values = tf.reshape(window, [-1, self._attn_length, self._attn_size])
        context = additive_context(query, project_keys(values, kernel), vector, values)
        with v1.variable_scope("attn_output_projection"):
            output = linear([output, context], self._attn_size, True)
        parts = inner_state, context, tf.concat([window[:, self._attn_size :], output], 1)
        return output, parts if self._state_is_tuple else tf.concat(parts, 1)


def project_keys(values: tf.Tensor, kernel: tf.Variable) -> tf.Tensor:
    """Multiplies each step's value by a matrix that checkpoints hold as a 1 by 1 convolution."""
    return tf.tensordot(values, tf.squeeze(kernel, [0, 1]), 1)


def additive_context(
    query: tf.Tensor, keys: tf.Tensor, vector: tf.Variable, values: tf.Tensor
) -> tf.Tensor:
    """The mean of each row's values, weighted by additive attention."""
    weights = tf.nn.softmax(tf.reduce_sum(vector * tf.tanh(keys + query[:, None]), 2))
    return tf.reduce_sum(weights[..., None] * values, 1)


def _check_positive(**sizes: int) -> None:
    for argument, size in sizes.items():
        if size < 1:
            raise ValueError(f"{argument} must be at least 1. Received: {size}")
