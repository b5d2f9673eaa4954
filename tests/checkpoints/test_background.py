"""`RunConfig(async_checkpoints=True)` and `AsyncCheckpointSaverHook`."""

import re
import signal
import threading
import time

import mock
import pytest
import tensorflow as tf
from tensorflow.python.tpu.async_checkpoint import AsyncCheckpointSaverHook

from tests import models
from tests.checkpoints.background import HeldWrites
from tests.checkpoints.test_commit import stray_files
from tests.distribute.clusters import wait_until
from tests.models import AtRun, ones, summing_with

v1 = tf.compat.v1


def make(directory, model_fn=models.summing, **config):
    config = {"async_checkpoints": True, "save_checkpoints_steps": 4, **config}
    return models.make(directory, model_fn, **config)


def saved_w(directory):
    return tf.train.load_variable(str(directory), "w")


class Calls(tf.estimator.CheckpointSaverListener):
    """Records its calls, and the checkpoint that was current at each `after_save`."""

    def __init__(self, directory, stop_after=()):
        self.directory, self.stop_after = directory, stop_after
        self.calls, self.threads = [], set()

    def before_save(self, session, step):
        session.run(v1.trainable_variables())  # Reading variables does not make the save block.
        self.calls.append(("before", step))

    def after_save(self, session, step):
        self.threads.add(threading.current_thread())
        self.calls.append(("after", step, saved_w(self.directory)))
        return step in self.stop_after

    def end(self, session, step):
        self.calls.append(("end", step))


def until_committed(directory, step, run):
    """A hook that holds training after a run until the save of `step` is over."""

    def is_over():
        current = tf.train.latest_checkpoint(str(directory)) or ""
        return current.endswith(f"-{step}") and not (directory / "checkpoint.pending").exists()

    return AtRun(run, lambda context: (wait_until(is_over), time.sleep(0.05)))


def every_kind_of_state(features, mode):
    """Each step changes all of it, by every kind of update."""
    zeros, step = v1.zeros_initializer(), v1.train.get_global_step()
    x, row = tf.reduce_mean(features), tf.reshape(step % 4, [1])
    updates = []
    for kind, use_resource in (("resource", True), ("reference", False)):
        with v1.variable_scope(kind, initializer=zeros, use_resource=use_resource):
            dense, sparse = v1.get_variable("dense", [3]), v1.get_variable("sparse", [4, 2])
            parts = v1.get_variable("parts", [4], partitioner=v1.fixed_size_partitioner(2))
            text = v1.get_variable("text", initializer=tf.constant(["a"]), trainable=False)
        updates += [
            dense.assign_add([x] * 3),
            v1.scatter_add(sparse, row, [[x, x]]),
            *(part.assign_add([x, x]) for part in parts),
            text.assign(tf.strings.as_string([x])),
        ]
    tables = [
        tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, name="by_word"),
        tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, 16, name="by_id"),
    ]
    updates += [tables[0].insert(["word"], [x]), tables[1].insert(row, [x])]
    # Otherwise TensorFlow adds a prefetch, whose saved buffer differs from run to run.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.inject_prefetch = False
    iterator = v1.data.make_one_shot_iterator(tf.data.Dataset.range(100).with_options(options))
    saveable = tf.data.experimental.make_saveable_from_iterator(iterator)
    v1.add_to_collection(v1.GraphKeys.SAVEABLE_OBJECTS, saveable)
    with tf.device("/cpu:1"):
        updates.append(models.weight().assign_add(tf.cast(iterator.get_next(), tf.float32)))
    with tf.control_dependencies(updates):
        return tf.estimator.EstimatorSpec(mode, loss=x + 0, train_op=step.assign_add(1))


def files_in(directory):
    return {f.name: f.read_bytes() for f in directory.iterdir() if "tfevents" not in f.name}


def tensors_in(prefix):
    """All but the serialized iterator, which Python cannot read."""
    reader = tf.train.load_checkpoint(str(prefix))
    dtypes = reader.get_variable_to_dtype_map()
    return {key: reader.get_tensor(key) for key in dtypes if dtypes[key] != tf.variant}


def test_the_files_are_those_of_a_blocking_save(tmp_path):
    config = {"checkpoint_input": True, "keep_checkpoint_max": 3}
    blocking, background = tmp_path / "blocking", tmp_path / "background"
    make(blocking, every_kind_of_state, async_checkpoints=False, **config).train(
        models.numbers(), [HeldWrites()], steps=12
    )
    with HeldWrites() as held:
        make(background, every_kind_of_state, **config).train(models.numbers(), [held], steps=12)
    assert held.steps == [0, 4, 8]

    expected, actual = files_in(blocking), files_in(background)
    assert actual.keys() == expected.keys()
    assert "model.ckpt-8.data-00001-of-00002" in actual
    # The input's buffers fill at their own pace, and the names of functions have a counter.
    exact = [name for name in actual if not re.search(r"\.input-|\.meta|\.pbtxt", name)]
    assert [name for name in exact if actual[name] != expected[name]] == []
    for name in ("model.ckpt-4", "model.ckpt-8"):
        graphs = [v1.MetaGraphDef.FromString(files[f"{name}.meta"]) for files in (actual, expected)]
        assert graphs[0].saver_def == graphs[1].saver_def
        assert len({tuple(node.op for node in graph.graph_def.node) for graph in graphs}) == 1
    assert list(tensors_in(background / "model.ckpt-8")["reference/dense"]) == [36] * 3
    logs = [e.step for e in models.events(background) if e.session_log.checkpoint_path]
    assert logs == [0, 4, 8, 12]

    # The input's position and the model's own iterator are also those of step 8.
    (background / "checkpoint").write_text('model_checkpoint_path: "model.ckpt-8"')
    make(background, every_kind_of_state, **config).train(models.numbers(), max_steps=13)
    final = tensors_in(background)
    assert (final["w"], final["resource/dense"][0]) == (sum(range(13)), sum(range(14)))


@pytest.mark.parametrize(
    "config",
    [
        lambda: {"train_distribute": tf.distribute.MirroredStrategy(models.CPUS)},
        lambda: {"steps_per_execution": 2, "jit_compile": True},
    ],
    ids=["mirrored", "compiled"],
)
def test_with_other_settings(tmp_path, config):
    with HeldWrites() as held:
        final = make(tmp_path, **config()).train(ones, [held], steps=8).get_variable_value("w")
    assert held.steps == [0, 4]
    assert tensors_in(tmp_path / "model.ckpt-4") == {"global_step": 4, "w": final / 2}
    assert final > 0


def test_the_programs_own_saver_keeps_its_keys_and_limits(tmp_path):
    def own_saver(spec):
        saved = {"renamed": v1.trainable_variables()[0], "global_step": v1.train.get_global_step()}
        models.weight("left_out")
        saver = v1.train.Saver(saved, max_to_keep=2, pad_step_number=True)
        return {"scaffold": v1.train.Scaffold(saver=saver)}

    with HeldWrites() as held:
        make(tmp_path, summing_with(own_saver)).train(ones, [held], steps=12)
    assert (held.steps, models.saved_steps(tmp_path)) == ([0, 4, 8], [8, 12])
    assert tensors_in(tmp_path / "model.ckpt-00000008") == {"global_step": 8, "renamed": 8}


def test_listeners_hear_of_one_committed_save_at_a_time(tmp_path):
    listener = Calls(tmp_path)
    with HeldWrites(lag=0, before_write=lambda step: time.sleep(0.05)) as held:
        make(tmp_path, save_checkpoints_steps=1).train(ones, [held], 3, None, [listener])
    saves = [call for step in range(4) for call in (("before", step), ("after", step, step))]
    assert listener.calls == [*saves, ("end", 3)]
    assert (held.steps, listener.threads) == ([0, 1, 2], {threading.current_thread()})


def test_a_listener_stops_training_once_its_save_is_committed(tmp_path):
    listener = Calls(tmp_path, stop_after=(0, 10))  # As ever, the first save cannot stop it.
    with HeldWrites() as held:
        hooks = [held, until_committed(tmp_path, 10, run=12)]
        make(tmp_path, save_checkpoints_steps=10).train(ones, hooks, saving_listeners=[listener])
    assert listener.calls[3:] == [("after", 10, 10), ("before", 13), ("after", 13, 13), ("end", 13)]


def test_a_listener_that_swaps_weights_gets_blocking_saves(tmp_path, warnings_logged):
    class Swap(tf.estimator.CheckpointSaverListener):
        def begin(self):
            (w,) = v1.trainable_variables()
            self.negate = w.assign(-w)

        def before_save(self, session, step):
            session.run(self.negate)

        def after_save(self, session, step):
            session.run(self.negate)

    with HeldWrites() as held:
        make(tmp_path).train(ones, [held], steps=8, saving_listeners=[Swap()])
    assert (held.steps, saved_w(tmp_path)) == ([], -8)
    assert sum("`before_save` changes a variable" in line for line in warnings_logged) == 1


class OwnSave(v1.train.Saver):
    def save(self, *args, **kwargs):
        return super().save(*args, **kwargs)


class OwnHook(v1.train.CheckpointSaverHook):
    def _save(self, session, step):
        super()._save(session, step)
        assert saved_w(self._checkpoint_dir) == step


def test_what_cannot_be_saved_in_the_background_blocks_and_says_why(tmp_path, warnings_logged):
    own_save = summing_with(lambda spec: {"scaffold": v1.train.Scaffold(saver=OwnSave())})
    with HeldWrites() as held:
        make(tmp_path, own_save).train(ones, [held], steps=5)
        make(tmp_path).train(ones, [held, OwnHook(str(tmp_path), save_steps=4)], steps=5)
    assert (held.steps, saved_w(tmp_path)) == ([], 10)
    first, second = (line for line in warnings_logged if "not written in the background" in line)
    assert "OwnSave, has its own `save`" in first
    assert "OwnHook._save" in second


@pytest.mark.parametrize("use_resource", [True, False])
def test_a_quantized_variable_needs_no_copy_unless_it_is_a_reference(
    tmp_path, use_resource, warnings_logged
):
    def quantized(spec):
        initial = tf.bitcast(tf.constant(0, tf.int8), tf.qint8)
        variable = v1.Variable(initial, False, name="q", use_resource=use_resource)
        with tf.control_dependencies([spec.train_op]):
            step = tf.cast(v1.train.get_global_step().read_value(), tf.int8)
            return {"train_op": variable.assign(tf.bitcast(step, tf.qint8)).op}

    with HeldWrites() as held:
        make(tmp_path, summing_with(quantized)).train(ones, [held], steps=6)
    assert held.steps == ([0, 4] if use_resource else [])
    assert any("cannot copy q:0" in line for line in warnings_logged) != use_resource
    with tf.Graph().as_default(), v1.Session() as session:
        (saved,) = tf.raw_ops.RestoreV2(
            prefix=f"{tmp_path}/model.ckpt-4",
            tensor_names=["q"],
            shape_and_slices=[""],
            dtypes=[tf.qint8],
        )
        assert session.run(tf.bitcast(saved, tf.int8)) == 4


def fill_the_disk_at_4(step):
    if step == 4:
        raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")


@pytest.mark.parametrize("steps", [None, 6], ids=["between steps", "at the end"])
def test_a_failure_reaches_train(tmp_path, steps):
    listener = Calls(tmp_path)
    with HeldWrites(2, fill_the_disk_at_4) as held, pytest.raises(tf.errors.ResourceExhaustedError):
        make(tmp_path, keep_checkpoint_max=1).train(ones, [held], steps, None, [listener])
    assert listener.calls[-1] == ("before", 4)
    assert (models.saved_steps(tmp_path), stray_files(tmp_path)) == ([0], [])


def test_an_error_in_training_waits_for_the_save(tmp_path):
    with HeldWrites(2, lambda step: time.sleep(0.2)) as held, pytest.raises(ZeroDivisionError):
        make(tmp_path).train(ones, [held, AtRun(6, lambda context: 1 / 0)])
    assert (saved_w(tmp_path), stray_files(tmp_path)) == (4, [])
    assert not [thread for thread in threading.enumerate() if "estimator-save" in thread.name]


def test_a_failed_save_does_not_hide_an_error_in_training(tmp_path, warnings_logged):
    with HeldWrites(2, fill_the_disk_at_4) as held, pytest.raises(ZeroDivisionError):
        make(tmp_path).train(ones, [held, AtRun(6, lambda context: 1 / 0)])
    assert "The checkpoint of step 4 was not saved." in warnings_logged


def test_a_session_that_is_replaced_resumes_from_the_save_in_flight(tmp_path):
    def lose_session(context):
        raise tf.errors.AbortedError(None, None, "A task has restarted.")

    listener = Calls(tmp_path)
    with HeldWrites(2, lambda step: time.sleep(0.1)) as held:
        make(tmp_path).train(ones, [held, AtRun(6, lose_session)], None, 12, [listener])
    assert listener.calls[2:5] == [("before", 4), ("after", 4, 4), ("before", 4)]
    assert (held.steps, saved_w(tmp_path)) == ([0, 4, 8], 12)


def interrupt(context):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("run", [4, 6])
def test_a_signal_waits_for_the_save_and_loses_no_step(tmp_path, run):
    with (
        HeldWrites(run - 4, lambda step: time.sleep(0.2)) as held,
        pytest.raises(KeyboardInterrupt),
    ):
        make(tmp_path).train(ones, [held, AtRun(run, interrupt)])
    assert (held.steps, models.saved_steps(tmp_path)) == ([0, 4], sorted({0, 4, run}))
    assert saved_w(tmp_path) == run


def test_train_and_evaluate_evaluates_each_committed_checkpoint(tmp_path):
    with HeldWrites() as held:
        metrics, _ = tf.estimator.train_and_evaluate(
            make(tmp_path, keep_checkpoint_max=1),
            tf.estimator.TrainSpec(ones, 10, [held]),
            tf.estimator.EvalSpec(ones, 1, throttle_secs=0),
        )
    events = models.events(tmp_path / "eval")
    losses = {e.step: v.simple_value for e in events for v in e.summary.value if v.tag == "loss"}
    assert (held.steps, losses) == ([0, 4, 8], {4: -4, 8: -8, 10: -10})
    assert metrics["global_step"] == 10


def test_a_signal_during_an_evaluation_saves_the_steps_since_its_checkpoint(tmp_path):
    with HeldWrites() as held, pytest.raises(KeyboardInterrupt):
        tf.estimator.train_and_evaluate(
            make(tmp_path),
            tf.estimator.TrainSpec(ones, 100, [held, until_committed(tmp_path, 4, run=6)]),
            tf.estimator.EvalSpec(ones, None, hooks=[AtRun(1, interrupt)], throttle_secs=0),
        )
    assert (models.saved_steps(tmp_path), saved_w(tmp_path)) == ([0, 4, 7], 7)


def test_the_async_hook_beside_a_blocking_one(tmp_path):
    other, listener = tmp_path / "other", Calls(tmp_path)
    hooks = [
        v1.train.CheckpointSaverHook(str(other), save_steps=6),
        AsyncCheckpointSaverHook(str(tmp_path), save_steps=4, listeners=[listener]),
    ]
    with HeldWrites(lag=1) as held:
        models.make(tmp_path, keep_checkpoint_max=2).train(ones, [held, *hooks], steps=10)
    assert held.steps == [0, 4, 8]
    assert (models.saved_steps(tmp_path), models.saved_steps(other)) == ([8, 10], [6, 10])
    assert ("after", 8, 8) in listener.calls


def test_training_may_outlast_the_main_thread(tmp_path):
    # This is what Python sets when the main thread ends.
    with mock.patch("concurrent.futures.thread._shutdown", True):
        make(tmp_path).train(ones, steps=6)
    assert models.saved_steps(tmp_path) == [0, 4, 6]


def test_a_hook_reads_the_checkpoint_that_is_in_flight(tmp_path):
    model, seen = make(tmp_path, save_checkpoints_steps=1, keep_checkpoint_max=1), []

    def exported():
        folder = model.export_saved_model(tmp_path / "export", models.serving_input).decode()
        return saved_w(f"{folder}/variables/variables")

    reads = [
        lambda: model.evaluate(ones, 1)["global_step"],
        lambda: next(model.predict(ones))["y"][0],
        lambda: model.get_variable_value("w"),
        lambda: saved_w(model.latest_checkpoint()),
        exported,
    ]
    hooks = [AtRun(run, lambda _, r=read: seen.append(r())) for run, read in enumerate(reads, 1)]
    with HeldWrites(lag=0, before_write=lambda step: time.sleep(0.2)) as held:
        model.train(ones, [held, *hooks], steps=6)
    assert (held.steps, seen) == ([0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5])
