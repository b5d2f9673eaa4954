"""`tf.summary` calls in a `model_fn` reach TensorBoard."""

import gc
import shutil
import threading

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tests import models
from tests.models import CPUS, make, numbers, ones, summing

v1 = tf.compat.v1


def shown(directory, tag):
    """The steps and values that TensorBoard shows for a tag."""
    events = EventAccumulator(str(directory))
    events.Reload()
    return [(e.step, tf.make_ndarray(e.tensor_proto).item()) for e in events.Tensors(tag)]


def summarizing(write):
    def model_fn(features, mode):
        write(features[0])
        return summing(features, mode)

    return model_fn


@pytest.mark.parametrize("wrap", [lambda fn: fn, tf.function], ids=["plain", "function"])
def test_they_follow_save_summary_steps(tmp_path, wrap):
    def model_fn(features, mode):
        written = wrap(lambda x: tf.summary.scalar("x", x, step=tf.cast(x, tf.int64)))(features[0])
        with tf.control_dependencies([] if wrap is not tf.function else [written]):
            return summing(tf.identity(features), mode)

    make(tmp_path, model_fn, save_summary_steps=3).train(numbers(), steps=8)
    assert shown(tmp_path, "x") == [(1, 1), (4, 4), (7, 7)]
    assert [step for step, _ in shown(tmp_path, "loss")] == [1, 4, 7]


def test_the_step_is_the_global_one_by_default(tmp_path):
    def model_fn(features, mode):
        # Otherwise the summary's read of the step races with the increment.
        with tf.control_dependencies([tf.summary.scalar("x", features[0])]):
            return summing(tf.identity(features), mode)

    model = make(tmp_path, model_fn, save_summary_steps=4)
    model.train(numbers(), steps=6).train(numbers(), steps=1)
    assert shown(tmp_path, "x") == [(0, 1), (4, 5), (6, 1)]


def test_the_first_replica_writes(tmp_path):
    model_fn = summarizing(lambda x: tf.summary.scalar("x", x, step=7))
    strategy = tf.distribute.MirroredStrategy(CPUS)
    make(tmp_path, model_fn, train_distribute=strategy).train(numbers(), steps=2)
    assert shown(tmp_path, "x") == [(7, 1)]


def test_other_kinds(tmp_path):
    def write(x):
        tf.summary.histogram("histogram", [x, x])
        tf.summary.image("image", tf.zeros([1, 2, 2, 3]))
        tf.summary.text("text", "words")

    model = make(tmp_path, summarizing(write)).train(ones, steps=1)
    assert models.summary_steps(tmp_path).keys() >= {"histogram", "image", "text"}
    assert model.evaluate(ones, steps=1)["loss"] == -1


def event_files(directory):
    return list(directory.glob("*tfevents*"))


def test_both_kinds_share_one_file_however_training_ends(tmp_path, monkeypatch):
    model = make(tmp_path, summarizing(lambda x: tf.summary.scalar("x", x)), save_summary_steps=1)
    with pytest.raises(ZeroDivisionError):
        model.train(numbers(), [models.AtRun(2, lambda context: 1 / 0)])
    monkeypatch.setattr("estimator.loop.hooks.v2_summaries._FORWARD_SECS", 0)
    model.train(numbers(), steps=3)
    assert len(event_files(tmp_path)) == 1
    written = [value for event in models.events(tmp_path) for value in event.summary.value]
    assert [tf.make_ndarray(v.tensor) for v in written if v.tag == "x"] == [1, 2, 1, 2, 3]
    assert not tf.io.gfile.glob("ram://summaries-*/*tfevents*")


def test_a_sweep_closes_old_event_files_but_for_those_that_a_hook_holds(tmp_path):
    def open_folders():
        gc.collect()
        writers = [getattr(thread, "_ev_writer", None) for thread in threading.enumerate()]
        paths = [tf.compat.as_str(writer.FileName()) for writer in writers if writer]
        return sorted(p.split("/")[-2] for p in paths if p.startswith(str(tmp_path)))

    make(tmp_path / "held").train(ones, steps=1)
    with tf.Graph().as_default():
        held = v1.summary.FileWriterCache.get(str(tmp_path / "held"))
    for name in "abc":
        make(tmp_path / name).train(ones, steps=1).evaluate(ones, steps=1)
    assert open_folders() == ["b", "c", "eval", "eval", "held"]

    held.add_summary(v1.Summary(value=[v1.Summary.Value(tag="mine", simple_value=1)]), 5)
    for name, files in (("held", 1), ("a", 2)):
        make(tmp_path / name).train(ones, steps=1)
        assert len(event_files(tmp_path / name)) == files
        assert models.summary_steps(tmp_path / name)["loss"] == [1, 2]
    assert models.summary_steps(tmp_path / "held")["mine"] == [5]


def test_a_folder_that_was_deleted_between_runs(tmp_path):
    make(tmp_path / "model").train(ones, steps=1)
    shutil.rmtree(tmp_path / "model")
    make(tmp_path / "model").train(ones, steps=1)
    assert shown(tmp_path / "model", "loss") == [(1, 0)]


def test_the_graph_is_in_the_events_and_in_text(tmp_path):
    make(tmp_path).train(ones, steps=1)
    text = text_format.Parse((tmp_path / "graph.pbtxt").read_text(), v1.GraphDef())
    shown = EventAccumulator(str(tmp_path)).Reload()
    graphs = text, shown.Graph(), shown.MetaGraph().graph_def
    assert len(set(map(text_format.MessageToString, graphs))) == 1
    assert shown.MetaGraph().saver_def.restore_op_name in {node.name for node in text.node}
