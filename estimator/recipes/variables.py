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


def matching(patterns: Patterns, names: Iterable[str], asker: str) -> set[str]:
    """The names in which any pattern is found. A pattern found in none is an error."""
    names, found = sorted(set(names)), set()
    for pattern in as_patterns(patterns):
        if not (hits := [name for name in names if re.search(pattern, name)]):
            raise ValueError(
                f"{asker}: the pattern {pattern!r} matches nothing. Correct or remove it. "
                f"It was searched for in: {listing(names)}."
            )
        found.update(hits)
    return found


def listing(names: Sequence[str], most: int = 30) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more or "(no variables)"


def create_state(
    name: str,
    value: Any,
    dtype: tf.DType,
    *,
    device: str,
    shape: Any = (),
    saved: bool = True,
) -> tf.Variable:
    """A variable filled with `value`, one to a worker however many replicas that has.

    A dimension of `shape` that is None starts at 0 and may grow. Saved state is optional in a
    checkpoint, so a run that gains a recipe still resumes.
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
