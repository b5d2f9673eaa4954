"""Restores one checkpoint into a session, or says how it differs from the model."""

import dataclasses
import difflib
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import CheckpointReader, is_inherited, saver_without
from .._tf.session import reopened
from ..graphs import depth_first
from ..paths import readable
from . import health
from .optional import optional_variables

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MISMATCH_HEADLINE = "The model does not match the checkpoint"
_MOST_DIFFERENCES_SHOWN = 50


@dataclasses.dataclass(frozen=True)
class _ExpectedTensor:
    """A tensor that a saver reads from a checkpoint.

    Attributes:
        key: Its name in the checkpoint.
        dtype: The type that it must have.
        shape: The shape that it must have, as far as that is known.
        variable: The name of the variable op that it is assigned to, if there is one.
    """

    key: str
    dtype: tf.DType
    shape: tf.TensorShape
    variable: str | None


def restore(session: v1.Session, saver: v1.train.Saver, prefix: str) -> None:
    """Calls `saver.restore`, and initializes optional state that the checkpoint lacks.

    Raises:
        tf.errors.NotFoundError: If the checkpoint lacks a variable that is not optional.
        tf.errors.InvalidArgumentError: If a variable has another shape or type there.
    """
    if not (is_inherited(saver, "restore") and saver.saver_def):
        # A subclass or a stand-in restores by rules of its own, so there is nothing to compare.
        saver.restore(session, readable(prefix))
        return
    reader = health.open_reader(prefix)
    expected = {tensor.key: tensor for tensor in _expected_tensors(session.graph, saver)}
    if reader.has_tensor(_OBJECT_GRAPH_KEY) and not any(map(reader.has_tensor, expected)):
        # `tf.train.Checkpoint` wrote this one. The saver translates variable names to its keys.
        saver.restore(session, readable(prefix))
        return

    optional = optional_variables(session.graph)
    differing = _differing(expected, reader)
    if required := [tensor for tensor in differing if tensor.variable not in optional]:
        raise _mismatch_error(prefix, required, expected, reader)
    if not differing:
        saver.restore(session, readable(prefix))
        return

    lacking = {tensor.variable for tensor in differing}
    names = [name for name in optional if name in lacking]
    with reopened(session.graph):
        partial_saver = saver_without(saver, {tensor.key for tensor in differing})
        # A mirrored variable adds this op to the graph when it is asked for it.
        initializers = [optional[name].initializer for name in names]
    partial_saver.restore(session, readable(prefix))
    tf.get_logger().info("Initializing state that %s lacks: %s", prefix, ", ".join(names))
    session.run(initializers)


def is_mismatch(error: Exception) -> bool:
    """Whether `restore` raised `error` because the model differs from the checkpoint."""
    return isinstance(error, tf.errors.OpError) and error.message.startswith(_MISMATCH_HEADLINE)


def _expected_tensors(graph: tf.Graph, saver: v1.train.Saver) -> Iterator[_ExpectedTensor]:
    """Reads from a saver's ops what it restores, which works however the saver was built."""
    for op in _restore_ops(graph, saver):
        keys, slices = (tf.get_static_value(tensor) for tensor in op.inputs[1:])
        if keys is None or slices is None:
            continue
        for key, slice_spec, output in zip(keys, slices, op.outputs, strict=True):
            variable = _assigned_variable(output)
            if slice_spec:
                # The spec has the dimensions of the whole variable, and then this slice's extent.
                shape = tf.TensorShape([int(size) for size in slice_spec.split()[:-1]])
            else:
                shape = tf.TensorShape(variable.get_attr("shape") if variable else None)
            name = variable.name if variable else None
            yield _ExpectedTensor(key.decode(), output.dtype, shape, name)


def _restore_ops(graph: tf.Graph, saver: v1.train.Saver) -> Iterator[tf.Operation]:
    root = graph.as_graph_element(saver.saver_def.restore_op_name)
    ops = depth_first([root.op if isinstance(root, tf.Tensor) else root])
    return (op for op in ops if op.type == "RestoreV2")


def _assigned_variable(tensor: tf.Tensor) -> tf.Operation | None:
    """The variable op that a restored tensor is assigned to unchanged, if there is one."""
    # Of a mirrored variable's replicas, the first is assigned by the op with the lowest name.
    for op in sorted(tensor.consumers(), key=lambda op: (len(op.name), op.name)):
        if op.type in ("Assign", "AssignVariableOp"):
            variable = op.inputs[0].op
            if variable.type in ("VariableV2", "VarHandleOp"):
                return variable
        elif op.type == "Identity" and (variable := _assigned_variable(op.outputs[0])):
            return variable
    return None


def _differing(
    expected: dict[str, _ExpectedTensor], reader: CheckpointReader
) -> list[_ExpectedTensor]:
    """The expected tensors that the checkpoint lacks, or has with another type or shape."""
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    return [
        tensor
        for key, tensor in sorted(expected.items())
        if key not in shapes
        or tensor.dtype != dtypes[key]
        or not tensor.shape.is_compatible_with(shapes[key])
    ]


def _mismatch_error(
    prefix: str,
    differing: list[_ExpectedTensor],
    expected: dict[str, _ExpectedTensor],
    reader: CheckpointReader,
) -> tf.errors.OpError:
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    unused_keys = sorted(shapes.keys() - expected.keys())
    lines = [f"{_MISMATCH_HEADLINE} {prefix}."]
    for tensor in differing[:_MOST_DIFFERENCES_SHOWN]:
        key = tensor.key
        if key in shapes:
            lines.append(
                f"  changed: {key} is {tensor.dtype.name} {tensor.shape} in the model, but "
                f"{dtypes[key].name} {tf.TensorShape(shapes[key])} in the checkpoint"
            )
        else:
            similar = difflib.get_close_matches(key, unused_keys, n=2)
            hint = f" (the checkpoint has {' and '.join(similar)})" if similar else ""
            lines.append(f"  missing: {key} was not found in the checkpoint{hint}")
    if len(differing) > _MOST_DIFFERENCES_SHOWN:
        lines.append(f"  and {len(differing) - _MOST_DIFFERENCES_SHOWN} more")
    lines.append(
        "Undo the change to the model, or train in a new `model_dir` and keep what still fits "
        "with `warm_start_from`."
    )
    any_missing = any(tensor.key not in shapes for tensor in differing)
    error_type = tf.errors.NotFoundError if any_missing else tf.errors.InvalidArgumentError
    return error_type(None, None, "\n".join(lines))
