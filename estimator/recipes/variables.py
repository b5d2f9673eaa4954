"""Naming variables, choosing them by pattern, and the state that recipes keep."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from .._tf import recipes as private
from ..checkpoints.optional import mark_optional

Patterns = str | Iterable[str]


def copies(value: Any) -> tuple[Any, ...]:
    """The copy of a mirrored or per-replica value on each local device; any other value alone."""
    return value.values if isinstance(value, tf.distribute.DistributedValues) else (value,)


def name_of(variable: tf.Variable) -> str:
    """The name that a variable has in a checkpoint. Partitions share that of their whole."""
    part = private.slice_of(variable)
    return part.full_name if part else variable.name.rpartition(":")[0]


def by_name(variables: Iterable[tf.Variable]) -> dict[str, list[tf.Variable]]:
    """Each checkpoint name with its variable, or with its partitions."""
    found: dict[str, list[tf.Variable]] = {}
    for variable in variables:
        found.setdefault(name_of(variable), []).append(variable)
    return found


def as_patterns(patterns: Patterns) -> list[str]:
    """Returns one pattern or several as a list, after checking that each compiles."""
    listed = list(patterns) if isinstance(patterns, list | tuple | set) else [patterns]
    for pattern in listed:
        if not isinstance(pattern, str):
            raise TypeError(f"A name pattern is a regular expression in a str. Got {pattern!r}.")
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(
                f"The pattern {pattern!r} is no regular expression ({error}). "
                "Write '.*' for any text, and use re.escape for a literal name."
            ) from None
    return listed  # type: ignore[return-value]


def matching_names(patterns: Patterns, names: Iterable[str], caller: str) -> set[str]:
    """The names in which any pattern is found. A pattern found in none is an error."""
    names, found = sorted(set(names)), set()
    for pattern in as_patterns(patterns):
        if not (hits := [name for name in names if re.search(pattern, name)]):
            raise ValueError(
                f"{caller}: the pattern {pattern!r} matches nothing. Correct or remove it. "
                f"It was searched for in: {format_names(names)}."
            )
        found.update(hits)
    return found


def format_names(names: Sequence[str], most: int = 30) -> str:
    """Joins names for a message, cutting a long list short."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more or "(no variables)"


def create_state(
    name: str,
    value: float,
    dtype: tf.DType,
    *,
    device: str,
    shape: tf.TensorShape | Sequence[int | None] = (),
    saved: bool = True,
) -> tf.Variable:
    """Creates a variable of a recipe's own. A worker has one, however many replicas it has.

    Args:
        name: The variable's name, which no open scope changes.
        value: The initial value of every element.
        dtype: Its type.
        device: Its device.
        shape: Its shape. A dimension that is None starts at 0 and may grow.
        saved: Whether checkpoints hold it. A checkpoint that lacks it still restores, so a run that
            gains a recipe can resume.
    """
    shape, keys = tf.TensorShape(shape), tf.compat.v1.GraphKeys
    with tf.init_scope(), tf.compat.v1.get_default_graph().name_scope(None), tf.device(device):
        variable = private.single_variable(
            initial_value=lambda: tf.fill(
                tf.constant([size or 0 for size in shape], tf.int64), tf.constant(value, dtype)
            ),
            shape=shape,
            name=name,
            trainable=False,
            collections=[keys.GLOBAL_VARIABLES if saved else keys.LOCAL_VARIABLES],
        )
    if saved:
        mark_optional(variable)
    return variable


def create_slot(variable: tf.Variable, suffix: str, value: float) -> tf.Variable:
    """Saved state of the shape, device and partitioning of `variable`, named after it."""
    slot = create_state(
        f"{variable.op.name}/{suffix}",
        value,
        variable.dtype.base_dtype,
        device=copies(variable)[0].device,
        shape=variable.shape,
    )
    if part := private.slice_of(variable):
        whole = f"{part.full_name}/{suffix}"
        private.save_as_slice(
            slot, tf.Variable.SaveSliceInfo(whole, part.full_shape, part.var_offset, part.var_shape)
        )
    return slot
