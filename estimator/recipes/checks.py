"""Checks of the arguments that recipes share."""

import math
import numbers

import tensorflow as tf


def check_count(name: str, value: object, least: int = 1) -> None:
    """Raises an error unless the argument `name` is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer. Got {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}. Got {value}.")


def check_between(name: str, value: object, low: float, high: float = math.inf) -> None:
    """Raises an error unless `low < value < high`. A tensor passes, since it has no value yet."""
    if tf.is_tensor(value):
        return
    if not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number. Got {value!r}.")
    if not low < float(value) < high:
        limit = "finite" if high == math.inf else f"below {high}"
        raise ValueError(f"{name} must be above {low} and {limit}. Got {value}.")


def check_graph_mode(caller: str) -> None:
    """Raises an error if the function `caller` was called eagerly."""
    if tf.executing_eagerly():
        raise RuntimeError(
            f"{caller} builds a graph, but was called eagerly. "
            "Call it in a model_fn or under `with tf.Graph().as_default():`."
        )
