"""Stacks of bidirectional layers, in which each layer reads both directions of the one below."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from .base import Nest, RNNCell, Scope

v1 = tf.compat.v1
Stacked = tuple[Nest, tuple[Nest, ...], tuple[Nest, ...]]


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: tf.Tensor,
    initial_states_fw: Sequence[Nest] | None = None,
    initial_states_bw: Sequence[Nest] | None = None,
    dtype: tf.DType | None = None,
    sequence_length: tf.Tensor | None = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: Scope | None = None,
    swap_memory: bool = False,
) -> Stacked:
    """Builds the stack from loops.

    Args:
        cells_fw: The forward cell of each layer.
        cells_bw: The backward cell of each layer.
        inputs: `[batch, steps, depth]`.
        initial_states_fw: A state for each forward cell; zeros by default.
        initial_states_bw: The same for the backward cells.
        dtype: That of the states. It is needed unless both lists of states are given.
        sequence_length: The number of steps in each row that are not padding.
        parallel_iterations: As for `tf.while_loop`.
        time_major: Whether inputs and outputs have the steps first.
        scope: The variable scope; `stack_bidirectional_rnn` by default.
        swap_memory: As for `tf.while_loop`.

    Returns:
        The top layer's outputs, with both directions side by side, then the last states of the
        forward cells, then those of the backward cells.

    Raises:
        ValueError: The lists are empty or differ in length.
    """

    def layer(cells: Nest, below: tf.Tensor, states: Nest) -> tuple[tf.Tensor, Nest, Nest]:
        options = dtype, parallel_iterations, swap_memory, time_major
        both, last = v1.nn.bidirectional_dynamic_rnn(
            *cells, below, sequence_length, *states, *options
        )
        return tf.concat(both, 2), last[0], last[1]

    return _stack(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)


def stack_bidirectional_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: Sequence[tf.Tensor],
    initial_states_fw: Sequence[Nest] | None = None,
    initial_states_bw: Sequence[Nest] | None = None,
    dtype: tf.DType | None = None,
    sequence_length: tf.Tensor | None = None,
    scope: Scope | None = None,
) -> Stacked:
    """Builds the stack with separate ops for each step.

    Args:
        cells_fw: The forward cell of each layer.
        cells_bw: The backward cell of each layer.
        inputs: A matrix for each step.
        initial_states_fw: A state for each forward cell; zeros by default.
        initial_states_bw: The same for the backward cells.
        dtype: That of the states. It is needed unless both lists of states are given.
        sequence_length: The number of steps in each row that are not padding.
        scope: The variable scope; `stack_bidirectional_rnn` by default.

    Returns:
        The same as `stack_bidirectional_dynamic_rnn`, with a list of outputs.

    Raises:
        ValueError: The lists are empty or differ in length.
    """

    def layer(cells: Nest, below: Nest, states: Nest) -> tuple[Nest, Nest, Nest]:
        here = v1.get_variable_scope()
        return v1.nn.static_bidirectional_rnn(*cells, below, *states, dtype, sequence_length, here)

    return _stack(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)


def _stack(
    layer: Callable[[Nest, Nest, Nest], tuple[Nest, Nest, Nest]],
    outputs: Nest,
    scope: Scope | None,
    *lists: Sequence[Nest] | None,
) -> Stacked:
    names = "cells_fw", "cells_bw", "initial_states_fw", "initial_states_bw"
    given = dict(zip(names, lists, strict=True))
    depth = len(lists[0]) if isinstance(lists[0], list | tuple) else 0
    columns = []
    for name, items in given.items():
        if items is None and name.startswith("initial"):
            items = [None] * depth
        if not (depth and isinstance(items, list | tuple) and len(items) == depth):
            raise ValueError(f"{name} must be a list with one item a layer. Received: {items}")
        columns.append(items)
    last_states = []
    with v1.variable_scope(scope or "stack_bidirectional_rnn"):
        for index, row in enumerate(zip(*columns, strict=True)):
            with v1.variable_scope(f"cell_{index}"):
                outputs, *states = layer(row[:2], outputs, row[2:])
            last_states.append(states)
    forward, backward = zip(*last_states, strict=True)
    return outputs, forward, backward
