"""Turns Keras metric objects into `(value, update)` pairs."""

from typing import Any

import tensorflow as tf


def as_pairs(metrics: dict[str, Any]) -> dict[str, Any]:
    return {
        key: metric if isinstance(metric, tuple) else _as_pair(key, metric)
        for key, metric in metrics.items()
    }


def _as_pair(key: str, metric: Any) -> tuple[Any, Any]:
    if not metric.updates:
        raise ValueError(
            f"eval_metric_ops[{key!r}] is a Keras metric that was given nothing to measure. "
            "Call its update_state(...) in the model_fn."
        )
    local = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.LOCAL_VARIABLES)
    local.extend(v for v in metric.variables if all(v is not known for known in local))
    return metric.result(), tf.group(metric.updates)
