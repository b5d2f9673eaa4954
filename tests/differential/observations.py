"""What a program left on disk, without the parts that name a time, a host or a folder."""

import os
import re
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tests.differential.model import X

v1 = tf.compat.v1


def checkpoint(model_dir):
    """The checkpoints that the folder lists, and the values in the latest."""
    state = tf.train.get_checkpoint_state(model_dir)
    if state is None:
        return None
    reader = tf.train.load_checkpoint(state.model_checkpoint_path)
    return {
        "listed": [os.path.basename(path) for path in state.all_model_checkpoint_paths],
        "values": {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()},
    }


def files(model_dir):
    names = (
        str(path.relative_to(model_dir)) for path in Path(model_dir).rglob("*") if path.is_file()
    )
    return sorted({re.sub(r"(?<=tfevents)\..*|\d{10}", "", name) for name in names})


def summaries(model_dir):
    """The steps and values of each scalar, by folder and tag. Speeds are left out."""
    found = {}
    for path in sorted(Path(model_dir).rglob("events.out.tfevents.*")):
        for event in v1.train.summary_iterator(str(path)):
            for value in event.summary.value:
                if value.HasField("simple_value") and not re.search("/sec|fraction_", value.tag):
                    name = str(path.parent.relative_to(model_dir) / value.tag)
                    found.setdefault(name, []).append([event.step, value.simple_value])
    return found


def export(folder):
    """The signatures of each graph in a SavedModel, and what it predicts."""
    folder = os.fsdecode(folder)
    saved = saved_model_pb2.SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())
    found = {
        ",".join(graph.meta_info_def.tags): {
            name: [sorted(signature.inputs), sorted(signature.outputs)]
            for name, signature in graph.signature_def.items()
        }
        for graph in saved.meta_graphs
    }
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
        feed = {signature.inputs["x"].name: X[:2]}
        return {**found, "prediction": session.run(signature.outputs["output"].name, feed)}
