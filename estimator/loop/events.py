"""Writes evaluations to event files, and reads them back."""

import contextlib
import functools
import os
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow.compat import v1

from .. import storage
from .._tf.serving import read_records
from .event_writers import summary_writer

log = tf.get_logger()


def write_evaluation(directory: str, results: dict[str, Any], checkpoint: str | None) -> None:
    """Logs and summarizes the results of one evaluation."""
    step = results[v1.GraphKeys.GLOBAL_STEP]
    shown = (f"{k} = {results[k]}" for k in sorted(results) if not isinstance(results[k], bytes))
    log.info("Saving dict for global step %d: %s", step, ", ".join(shown))
    summary = v1.Summary()
    for key, value in results.items():
        if key != v1.GraphKeys.GLOBAL_STEP and value is not None:
            summary.value.extend(_summary_values(key, value))
    writer = summary_writer(directory, model_dir=os.path.dirname(directory))
    writer.add_summary(summary, step)
    if checkpoint:
        path = v1.Summary.Value(tag="checkpoint_path", tensor=tf.make_tensor_proto(checkpoint))
        writer.add_summary(v1.Summary(value=[path]), step)
    writer.flush()


def read_evaluations(directory: str) -> list[dict[str, float]]:
    """The scalars and the global step of each evaluation summarized in a folder, oldest first."""
    events = []
    for name in storage.list_names(directory):
        if "tfevents" in name:
            path = os.path.join(directory, name)
            events += storage.retry(functools.partial(read_events, path), path)
    results = []
    for event in sorted(events, key=lambda event: event.wall_time):
        values = event.summary.value
        if scalars := {v.tag: v.simple_value for v in values if v.HasField("simple_value")}:
            results.append({v1.GraphKeys.GLOBAL_STEP: event.step, **scalars})
    return results


def read_events(path: str) -> list[v1.Event]:
    """The whole events in a file."""
    events = []
    # The file may end in a record that is still being written, or was cut off by a kill.
    with contextlib.suppress(tf.errors.DataLossError):
        for record in read_records(path):
            events.append(v1.Event.FromString(record))
    return events


def _summary_values(key: str, value: object) -> list[v1.Summary.Value]:
    if isinstance(value, (float, int, np.floating, np.integer)):
        return [v1.Summary.Value(tag=key, simple_value=float(value))]
    if isinstance(value, np.ndarray):
        return [v1.Summary.Value(tag=key, tensor=tf.make_tensor_proto(value))]
    if isinstance(value, bytes):
        with contextlib.suppress(DecodeError):
            values = list(v1.Summary.FromString(value).value)
            for index, item in enumerate(values):
                item.tag = f"{key}/{index}"
            return values
    log.warning(
        "The metric %r is returned but not summarized: it is a %s, and TensorBoard takes a "
        "number, an array or a serialized Summary.",
        key,
        type(value).__name__,
    )
    return []
