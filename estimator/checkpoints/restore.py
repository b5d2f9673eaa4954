"""Restores one checkpoint into a session, or says how it differs from the model."""

import dataclasses
import difflib
from collections.abc import Iterator

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import saver_without
from .._tf.session import reopened
from ..paths import readable
from . import health
from .optional import optional_variables

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_MOST_LISTED = 50


@dataclasses.dataclass(frozen=True)
class _Wanted:
    """A tensor that a saver reads, and the variable that it goes to."""

    key: str
    dtype: tf.DType
    shape: tf.TensorShape
    variable: str | None


def restore(session: v1.Session, saver: v1.train.Saver, prefix: str) -> None:
    """`saver.restore`, with optional state initialized where the checkpoint has none."""
    reader = health.open_reader(prefix)
    by_other_rules = type(saver).restore is not v1.train.Saver.restore or not saver.saver_def
    wanted = {} if by_other_rules else {item.key: item for item in _wanted(session.graph, saver)}
    by_object = reader.has_tensor(_OBJECT_GRAPH_KEY) and not any(map(reader.has_tensor, wanted))
    if by_other_rules or by_object:  # The saver maps the names of variables to object keys.
        saver.restore(session, readable(prefix))
        return
    shapes, dtypes = reader.get_variable_to_shape_map(), reader.get_variable_to_dtype_map()
    unfit = [
        item
        for key, item in sorted(wanted.items())
        if key not in shapes
        or item.dtype != dtypes[key]
        or not item.shape.is_compatible_with(shapes[key])
    ]
    optional = optional_variables(session.graph)
    if required := [item for item in unfit if item.variable not in optional]:
        raise _mismatch(prefix, required, shapes, dtypes, sorted(shapes.keys() - wanted.keys()))
    if unfit:
        with reopened(session.graph):
            saver = saver_without(saver, {item.key for item in unfit})
    saver.restore(session, readable(prefix))
    if fresh := {item.variable for item in unfit}:
        names = [name for name in optional if name in fresh]
        tf.get_logger().info("Initializing state that %s lacks: %s", prefix, ", ".join(names))
        with reopened(session.graph):  # A mirrored variable makes this op when asked for it.
            session.run([optional[name].initializer for name in names])


def _wanted(graph: tf.Graph, saver: v1.train.Saver) -> Iterator[_Wanted]:
    """Reads off a saver's ops what it expects, which works whatever it was built from."""
    pending = [graph.as_graph_element(saver.saver_def.restore_op_name)]
    seen = set()
    while pending:
        op = pending.pop()
        op = op.op if isinstance(op, tf.Tensor) else op
        if op in seen:
            continue
        seen.add(op)
        if op.type != "RestoreV2":
            pending += [*op.inputs, *op.control_inputs]
            continue
        keys, slices = (tf.get_static_value(tensor) for tensor in op.inputs[1:])
        if keys is None or slices is None:
            continue
        for key, part, output in zip(keys, slices, op.outputs, strict=True):
            variable = _destination(output)
            if part:  # The whole variable's dimensions, then the extent of this slice.
                shape = tf.TensorShape([int(size) for size in part.split()[:-1]])
            else:
                shape = tf.TensorShape(variable.get_attr("shape") if variable else None)
            yield _Wanted(key.decode(), output.dtype, shape, variable.name if variable else None)


def _destination(tensor: tf.Tensor) -> tf.Operation | None:
    """The variable op that a restored tensor is assigned to unchanged, if there is one."""
    for op in sorted(tensor.consumers(), key=lambda op: (len(op.name), op.name)):
        if op.type in ("Assign", "AssignVariableOp"):
            variable = op.inputs[0].op
            if variable.type in ("VariableV2", "VarHandleOp"):
                return variable
        elif op.type == "Identity" and (variable := _destination(op.outputs[0])):
            return variable
    return None


def _mismatch(
    prefix: str,
    unfit: list[_Wanted],
    shapes: dict[str, list[int]],
    dtypes: dict[str, tf.DType],
    unused: list[str],
) -> tf.errors.OpError:
    lines = [f"The model does not match the checkpoint {prefix}."]
    for item in unfit[:_MOST_LISTED]:
        if item.key in shapes:
            lines.append(
                f"  changed: {item.key} is {item.dtype.name} {item.shape} in the model, but "
                f"{dtypes[item.key].name} {tf.TensorShape(shapes[item.key])} in the checkpoint"
            )
        else:
            near = difflib.get_close_matches(item.key, unused, n=2)
            hint = f" (the checkpoint has {' and '.join(near)})" if near else ""
            lines.append(f"  missing: {item.key} was not found in the checkpoint{hint}")
    if len(unfit) > _MOST_LISTED:
        lines.append(f"  and {len(unfit) - _MOST_LISTED} more")
    lines.append(
        "Undo the change to the model, or train in a new `model_dir` and keep what still fits "
        "with `warm_start_from`."
    )
    missing = any(item.key not in shapes for item in unfit)
    kind = tf.errors.NotFoundError if missing else tf.errors.InvalidArgumentError
    return kind(None, None, "\n".join(lines))
