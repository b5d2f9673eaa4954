"""`RunConfig(profile=True)`. Each delay is injected, and only its lower bound is checked."""

import itertools
import json
import re
import time

import mock
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.tpu.async_checkpoint import AsyncCheckpointSaverHook

import estimator
from estimator._tf.tracing import CLOCK_MARK, Recording
from estimator.loop.training import TrainingLoop
from tests.dropin.processes import python, write
from tests.models import CPUS, AtRun, make, ones, summing, summing_with, variables, weight

v1 = tf.compat.v1

DELAY = 0.02
UNITS = {"µs": 1e-6, "ms": 1e-3, "s": 1, "min": 60}


def secs(report, row, section="Training"):
    """The time in a row of a section. In that of training, it is the time for one step."""
    lines = report.partition(f"\n{section}")[2].partition("\n\n")[0]
    found = re.search(rf"^  {re.escape(row)}(?: \(\d+\))? +([\d.]+) (\w+)", lines, re.MULTILINE)
    assert found, report
    return float(found[1]) * UNITS[found[2]]


def advice(report):
    return " ".join(report.partition("What would help")[2].split())


@pytest.fixture
def profile(tmp_path, capsys, warnings_logged):
    """Trains with profiling, and returns the report."""

    def run(input_fn=ones, model_fn=summing, steps=14, hooks=(), listeners=(), **config):
        model = make(tmp_path, model_fn, profile=True, **config)
        model.train(input_fn, hooks, steps, saving_listeners=listeners)
        assert not any("profile is lost" in message for message in warnings_logged)
        report = (tmp_path / "profile/report.txt").read_text(encoding="utf-8")
        assert report in capsys.readouterr().err
        return report

    return run


class Sleepy(v1.train.SessionRunHook):
    def after_run(self, run_context, run_values):
        time.sleep(DELAY)


def slow_batch(*_, delay=5 * DELAY):
    # On a busy machine a step may take as long as a short delay, and a prefetch would hide that.
    time.sleep(delay)
    return np.float32([1])


def generated():
    return tf.data.Dataset.from_generator(lambda: map(slow_batch, itertools.count()), tf.float32)


def from_python():
    return tf.reshape(tf.numpy_function(slow_batch, [], tf.float32), [1])


def mapped_without_prefetch():
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return ones().map(lambda _: from_python()).with_options(options)


@pytest.mark.parametrize(
    ("input_fn", "config", "remedies"),
    [
        (generated, {}, ["Python generator"]),
        (lambda: generated().prefetch(1), {}, ["More prefetching will not help"]),
        (mapped_without_prefetch, {}, ["Give it `num_parallel_calls", "would hide up to"]),
        (from_python, {}, ["runs inside each step"]),
        (lambda: v1.train.batch([from_python()], 1, capacity=1), {}, ["`num_threads`"]),
        (generated, {"steps_per_execution": 4}, ["Python generator"]),
        (from_python, {"steps_per_execution": 4, "jit_compile": True}, ["inside each step"]),
        (generated, {"train_distribute": tf.distribute.MirroredStrategy(CPUS)}, ["generator"]),
    ],
)
def test_slow_input_is_named(profile, input_fn, config, remedies):
    report = profile(input_fn, **config)
    assert secs(report, "Waiting for input") >= DELAY
    assert "The model waits for its input" in advice(report)
    assert all(remedy in advice(report) for remedy in remedies), report


def delayed_by_the_model(spec):
    slow = tf.numpy_function(slow_batch, [spec.loss], tf.float32, name="slow_part")
    return {"train_op": tf.group(spec.train_op, slow)}


def test_python_that_depends_on_the_weights_is_computation_and_the_costliest_op(profile):
    report = profile(model_fn=summing_with(delayed_by_the_model), steps=8)
    assert secs(report, "Computation") >= 2 * DELAY
    assert secs(report, "PyFunc", "Costliest ops") >= 2 * DELAY and "slow_part" in report
    assert "waits for its input" not in advice(report)


def test_each_hook_has_its_own_time_and_that_of_its_fetches(profile):
    class Fetching(v1.train.SessionRunHook):
        def begin(self):
            self.fetches = itertools.cycle([None, None, None, from_python()])
            time.sleep(0.5)

        def before_run(self, run_context):
            return v1.train.SessionRunArgs(next(self.fetches))

    report = profile(hooks=[Sleepy(), Fetching(), Sleepy()], steps=16)
    assert min(secs(report, "Hook Sleepy"), secs(report, "Hook Sleepy (2)")) >= DELAY
    assert secs(report, "Hook Fetching") >= DELAY / 4
    assert secs(report, "Hook Fetching", "Start-up") >= 0.5
    assert "The hook Sleepy takes" in advice(report)


def test_slow_summaries(profile):
    def summarize(spec):
        v1.summary.scalar("slow", from_python()[0])

    report = profile(model_fn=summing_with(summarize), save_summary_steps=4)
    assert secs(report, "Summaries") >= DELAY / 4
    assert "save_summary_steps=40" in advice(report)


def test_a_listener_is_apart_from_the_saves(profile):
    class SlowSaver(v1.train.Saver):
        def save(self, *args, **kwargs):
            time.sleep(10 * DELAY)
            return super().save(*args, **kwargs)

    class Uploader(v1.train.CheckpointSaverListener):
        def after_save(self, session, global_step_value):
            time.sleep(10 * DELAY)
            return global_step_value >= 8  # This stops training.

    model_fn = summing_with(lambda _: {"scaffold": v1.train.Scaffold(saver=SlowSaver())})
    report = profile(model_fn=model_fn, listeners=[Uploader()], save_checkpoints_steps=4)
    assert ": 8 steps in" in report and "Saves (2)" in report
    assert min(secs(report, "Saves"), secs(report, "Saving listener Uploader")) >= 2 * DELAY
    assert "Uploader takes" in advice(report) and "`save_checkpoints_steps`" in advice(report)
    assert "async_checkpoints" not in advice(report)  # This saver's saves would still block.


@pytest.mark.parametrize("kind", [v1.train.CheckpointSaverHook, AsyncCheckpointSaverHook])
def test_the_advice_on_saves_names_only_settings_that_apply(profile, tmp_path, kind):
    with mock.patch("estimator.loop.profiling.advice._WORTH_ADVICE", 1e-9):
        text = advice(profile(hooks=[kind(str(tmp_path), save_steps=4)]))
    assert "`save_steps`" in text and "save_checkpoints_" not in text
    assert ("async_checkpoints=True" in text) == (kind is v1.train.CheckpointSaverHook)


@pytest.mark.parametrize("settings", [{}, {"reuse_graphs": True, "async_checkpoints": True}])
def test_train_and_evaluate(tmp_path, capsys, settings):
    def held_out():
        time.sleep(25 * DELAY)
        return ones()

    model = make(tmp_path, profile=True, save_checkpoints_steps=3, **settings)
    specs = estimator.TrainSpec(ones, 8), estimator.EvalSpec(held_out, 2, throttle_secs=0)
    metrics, _ = estimator.train_and_evaluate(model, *specs)
    report = capsys.readouterr().err
    assert metrics["global_step"] == 8 and report.count("Profile of train") == 1
    assert secs(report, "Evaluation") >= 4 * DELAY
    assert secs(report, "Evaluation", "Ending") >= 25 * DELAY
    assert "throttle_secs" in advice(report)
    assert ("reuse_graphs=True" in advice(report)) == (not settings)


@pytest.mark.parametrize(
    ("optimizer", "is_named"), [(v1.train.AdamOptimizer, True), (v1.train.AdagradOptimizer, False)]
)
def test_a_table_that_each_step_goes_through(profile, optimizer, is_named):
    def model_fn(features, mode):
        loss = tf.reduce_sum(tf.nn.embedding_lookup(weight("words", [100_000, 16]), [1, 2]))
        train_op = optimizer(0.1).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    report = profile(model_fn=model_fn, steps=8, save_checkpoints_secs=None)
    assert ("all of the table 'words' (100,000 x 16)" in advice(report)) == is_named


def test_a_lookup_that_grappler_turns_into_a_read_of_the_table(profile):
    def model_fn(features, mode):
        ids = tf.cast(features, tf.int64)[0]
        sparse = tf.SparseTensor([[0, 0]], ids, [1, 1])
        loss = tf.reduce_sum(
            tf.nn.embedding_lookup_sparse(weight("t", [500_000, 16]), sparse, None)
        )
        train_op = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    with mock.patch("estimator.loop.session.protect_lookups"):
        report = profile(model_fn=model_fn, steps=8, save_checkpoints_secs=None)
    assert "goes through all of the table" in advice(report), report
    assert "led by ReadVariableOp" in advice(report)


@pytest.mark.parametrize("settings", [{}, {"steps_per_execution": 5, "jit_compile": True}])
def test_the_speed_settings_are_advised_only_when_they_are_off(profile, settings):
    # However slow the machine, these steps count as short.
    with mock.patch.multiple(
        "estimator.loop.profiling.advice", _SHORT_STEP_SECS=60, _WORTH_ADVICE=1e-9
    ):
        report = profile(lambda: tf.ones([1]), steps=30, **settings)
    assert ("steps_per_execution=100" in advice(report)) == (not settings)
    assert ("jit_compile=True" in advice(report)) == (not settings)
    assert ("PartitionedCall" if settings else "ResourceApplyGradientDescent") in report


def test_xla_is_not_advised_for_time_in_which_no_op_runs(profile):
    clock, skipped, record = time.perf_counter, [], TrainingLoop.record

    def after_a_pause(loop, values):
        skipped.append(10)
        record(loop, values)

    with (
        mock.patch("time.perf_counter", lambda: clock() + sum(skipped)),
        mock.patch.object(TrainingLoop, "record", after_a_pause),
    ):
        report = profile(steps=6, save_checkpoints_secs=None)
    assert "Costliest ops" in report and "jit_compile" not in advice(report)


@pytest.mark.parametrize("steps_per_execution", [1, 7])
def test_it_changes_neither_the_weights_nor_the_calls_of_hooks(tmp_path, steps_per_execution):
    def model_fn(features, mode):
        noise = tf.function(lambda: tf.random.uniform([1], seed=1))()
        return summing(noise + tf.random.uniform([1]), mode)

    class Logged(v1.train.SessionRunHook):
        def __init__(self):
            self.calls = []

        def before_run(self, run_context):
            self.calls.append("before_run")
            return v1.train.SessionRunArgs(v1.get_collection(v1.GraphKeys.LOSSES))

        def after_run(self, run_context, run_values):
            self.calls.append((run_values.results, run_values.options.SerializeToString()))

    outcomes = []
    for is_on in False, True:
        hook, folder = Logged(), tmp_path / str(is_on)
        settings = {"tf_random_seed": 3, "steps_per_execution": steps_per_execution}
        model = make(folder, model_fn, profile=is_on, **settings).train(ones, [hook], 120)
        outcomes.append((variables(model), hook.calls))
        assert (folder / "profile").exists() == is_on
    assert outcomes[0] == outcomes[1]


def test_it_gives_way_to_the_programs_own_profilers(profile, tmp_path):
    def traced_run(context):
        options, metadata = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE), v1.RunMetadata()
        context.session.run("w/Read/ReadVariableOp:0", options=options, run_metadata=metadata)
        assert metadata.step_stats.dev_stats

    original_run = v1.Session.run
    hooks = [
        AtRun(3, traced_run),
        AtRun(5, lambda _: tf.profiler.experimental.start(str(tmp_path / "own"))),
        AtRun(7, lambda _: tf.profiler.experimental.stop()),
    ]
    profile(hooks=hooks)
    assert list(tmp_path.glob("own/**/*.xplane.pb")) and v1.Session.run is original_run

    report = profile(hooks=[estimator.ProfilerHook(save_steps=4, output_dir=str(tmp_path))])
    assert len(list(tmp_path.glob("timeline-*"))) >= 3
    assert "Hook ProfilerHook" in report and "sampled step" in report


def test_it_says_so_if_another_profiler_took_every_step(profile, tmp_path):
    with tf.profiler.experimental.Profile(str(tmp_path / "own")):
        report = profile()
    assert "another profiler was running" in report and "Input and computation" in report


def test_too_few_steps(profile):
    report = profile(steps=1)
    assert "no steps after the first ones" in report and "What would help" not in report


@pytest.mark.parametrize(
    ("error", "outcome"), [(KeyError, "failed with KeyError"), (KeyboardInterrupt, "interrupted")]
)
def test_a_run_that_ends_badly_is_reported(profile, capsys, error, outcome):
    original_run = v1.Session.run
    with pytest.raises(error):
        profile(hooks=[Sleepy(), AtRun(5, mock.Mock(side_effect=error))])
    report = capsys.readouterr().err
    assert f"{outcome} ─" in report and secs(report, "Hook Sleepy") >= DELAY
    assert v1.Session.run is original_run


def test_a_long_run_is_reported_as_it_goes(tmp_path, capsys):
    clock, skipped = time.perf_counter, []
    minutes = {3: 1.5, 5: 1, 7: 15, 9: 61}
    hooks = [AtRun(run, lambda _, m=m: skipped.append(60 * m)) for run, m in minutes.items()]
    with mock.patch("time.perf_counter", lambda: clock() + sum(skipped)):
        make(tmp_path, profile=True).train(ones, hooks, 12)
    titles = re.findall(r"train: (\d+) steps in .*, ([a-z ]+) ─", capsys.readouterr().err)
    assert titles == [*((n, "still running") for n in "379"), ("12", "finished")]


def test_training_goes_on_if_the_files_cannot_be_written(tmp_path, capsys, warnings_logged):
    (tmp_path / "profile").write_text("A file is in the way.")
    assert make(tmp_path, profile=True).train(ones, steps=5).get_variable_value("w") == 5
    report = capsys.readouterr().err
    assert "5 steps" in report and "Trace, for" not in report
    assert any("Could not write" in message for message in warnings_logged)


@pytest.mark.parametrize("failing", ["__init__", "read"])
def test_training_goes_on_if_sampling_fails(tmp_path, capsys, failing):
    def fail(recording):
        if failing == "read":
            recording.stop()
        raise OSError("No space left on device")

    with mock.patch.object(Recording, failing, fail):
        assert make(tmp_path, profile=True).train(ones, steps=60).get_variable_value("w") == 60
    assert "because sampling failed" in capsys.readouterr().err


def test_recovering_a_session_has_its_own_row(profile):
    def preempt(_):
        raise tf.errors.AbortedError(None, None, "A task has restarted.")

    scaffold = v1.train.Scaffold(init_fn=lambda *_: time.sleep(DELAY))
    report = profile(
        model_fn=summing_with(lambda _: {"scaffold": scaffold}),
        hooks=[AtRun(5, preempt)],
        steps=None,
        input_fn=lambda: ones().take(10),
        save_checkpoints_secs=None,
    )
    assert ": 15 steps in" in report and secs(report, "Recovering the session") >= DELAY / 15


def test_the_kernels_of_a_gpu_count_as_ops(profile):
    read = Recording.read

    def with_a_gpu(recording):
        recorded = read(recording)
        host = next(p for p in recorded.planes if CLOCK_MARK in str(p.event_metadata))
        gpu = recorded.planes.add(name="/device:GPU:0")
        gpu.stat_metadata[1].name = "tf_op"
        stream = gpu.lines.add(name="Stream #1", timestamp_ns=host.lines[0].timestamp_ns)
        kernel = stream.events.add(offset_ps=0, duration_ps=10**14)
        kernel.stats.add(metadata_id=1, str_value="layer/conv:Conv2D")
        return recorded

    with mock.patch.object(Recording, "read", with_a_gpu):
        assert re.search(r"Conv2D .* layer/conv", profile())


def test_the_trace_has_nested_slices_on_named_threads(profile, tmp_path):
    profile(generated, hooks=[Sleepy()], steps=8)
    records = json.loads((tmp_path / "profile/trace.json").read_text())["traceEvents"]
    threads = {r["tid"]: r["args"]["name"] for r in records if r["name"] == "thread_name"}
    slices = [record for record in records if record["ph"] == "X"]
    ends = {thread: [] for thread in threads}
    for piece in sorted(slices, key=lambda piece: (piece["ts"], -piece["dur"])):
        start, end = round(1000 * piece["ts"]), round(1000 * (piece["ts"] + piece["dur"]))
        still_open = [other for other in ends[piece["tid"]] if other > start]
        assert 0 <= start <= end <= min(still_open, default=end)
        ends[piece["tid"]] = [*still_open, end]

    def named(name):
        return [piece for piece in slices if piece["name"] == name]

    assert {threads[piece["tid"]] for piece in named("Hook Sleepy")} == {"Training loop"}
    # The runtime's clock and Python's agree: an update of the weights lies inside a step.
    update = named("ResourceApplyGradientDescent")[0]
    assert any(step["ts"] <= update["ts"] <= step["ts"] + step["dur"] for step in named("Step"))
    assert named("Generator") and named("IteratorGetNext")


PROGRAM = """
import os, signal, sys, time
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

def batches():
    while True:
        time.sleep(0.1)
        yield np.float32(1)

def model_fn(features, mode, params):
    loss = v1.get_variable("w", []) * features
    train_op = v1.train.GradientDescentOptimizer(1).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

def input_fn(params):
    return tf.data.Dataset.from_generator(batches, tf.float32, [])
"""


def test_the_command_profiles_a_tensorflow_1_program_until_sigterm(tmp_path):
    pytest.importorskip("tf_slim")
    ending = """
class Preempt(tf.train.SessionRunHook):
    runs = 0
    def after_run(self, context, values):
        self.runs += 1
        if self.runs == 8:
            os.kill(os.getpid(), signal.SIGTERM)

config = tf.contrib.tpu.RunConfig(model_dir="model")
model = tf.contrib.tpu.TPUEstimator(model_fn, config=config, use_tpu=False, train_batch_size=1)
model.train(input_fn, [Preempt()], steps=100)
"""
    script = write(tmp_path / "main.py", PROGRAM + ending)
    done = python("-m", "estimator", "run", "--tf1", "--profile", script, cwd=tmp_path, code=-15)
    assert "8 steps" in done.stderr and "interrupted ─" in done.stderr
    assert secs(done.stderr, "Waiting for input") >= DELAY
    assert (tmp_path / "model/model.ckpt-8.index").exists()


def test_launch_profiles_each_task_that_trains(tmp_path):
    ending = """
strategy = tf.distribute.MultiWorkerMirroredStrategy()
config = tf.estimator.RunConfig("model", train_distribute=strategy)
slow = config.task_type == "worker"
data = input_fn if slow else lambda: tf.data.Dataset.from_tensors(1.0).repeat()
tf.estimator.Estimator(model_fn, config=config).train(data, steps=14)
"""
    script = write(tmp_path / "main.py", PROGRAM + ending)
    python("-m", "estimator", "launch", "--workers=2", "--profile", script, cwd=tmp_path)
    chief, worker = (
        (tmp_path / "model/profile" / task / "report.txt").read_text(encoding="utf-8")
        for task in ("chief-0", "worker-0")
    )
    assert secs(worker, "Waiting for input") >= DELAY
    assert secs(chief, "Waiting for other tasks") >= DELAY
    assert "the one that waits least" in advice(chief)


def test_the_command_says_if_nothing_trained(tmp_path):
    script = write(tmp_path / "main.py", "")
    done = python("-m", "estimator", "run", "--profile", script, cwd=tmp_path)
    assert "no training ran" in done.stderr
