"""SIGTERM and Ctrl-C finish the step, save, and then act."""

import os
import signal
import threading
import time

import pytest
import tensorflow as tf

from tests import models
from tests.dropin.processes import python, write
from tests.models import AtRun, make, ones, summing_with

v1 = tf.compat.v1


def sending(number, run=3):
    return AtRun(run, lambda context: signal.raise_signal(number))


@pytest.fixture
def handle():
    """Installs a handler for the length of a test."""
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    yield signal.signal
    for number, handler in before.items():
        signal.signal(number, handler)


def run_script(folder, body, code):
    header = """
        import os, signal, threading, time
        import tensorflow as tf
        from tests import models
    """
    script = write(folder / "main.py", header + body)
    return python(script, cwd=folder, code=code, PYTHONPATH=models.ROOT)


def test_sigterm_in_the_middle_of_a_step(tmp_path):
    body = """
        def signalled(x):
            if x == 4:
                os.kill(os.getpid(), signal.SIGTERM)
            return x

        def model_fn(features, mode):
            return models.summing(tf.numpy_function(signalled, [features], tf.float32), mode)

        models.make("model", model_fn).train(models.numbers())
        print("finished")
    """
    assert "finished" not in run_script(tmp_path, body, -signal.SIGTERM).stdout
    assert models.variables(make(tmp_path / "model")) == {"global_step": 4, "w": 10}


def test_an_error_is_reported_before_a_waiting_signal_acts(tmp_path, handle, warnings_logged):
    with pytest.raises(KeyboardInterrupt):
        make(tmp_path).train(ones, [sending(signal.SIGINT), AtRun(3, lambda context: 1 / 0)])
    assert "Training failed while a signal waited." in warnings_logged


def test_a_second_ctrl_c_ends_a_step_that_is_stuck(tmp_path):
    body = """
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def insist(context):
            def send():
                for _ in range(2):
                    time.sleep(1)
                    os.kill(os.getpid(), signal.SIGINT)

            threading.Thread(target=send).start()

        def input_fn():
            queue = tf.queue.FIFOQueue(1, tf.float32, [1])
            step = tf.compat.v1.train.get_global_step()
            return tf.cond(step < 1, lambda: tf.ones([1]), queue.dequeue)

        models.make("model").train(lambda: tf.reshape(input_fn(), [1]), [models.AtRun(1, insist)])
    """
    run_script(tmp_path, body, 128 + signal.SIGINT)


def test_ctrl_c_saves_and_raises(tmp_path, handle):
    with pytest.raises(KeyboardInterrupt):
        make(tmp_path).train(ones, [sending(signal.SIGINT)])
    assert models.saved_steps(tmp_path) == [0, 3]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert make(tmp_path).train(ones, steps=1).get_variable_value("w") == 4


def test_a_repeated_sigterm_still_waits_for_the_save(tmp_path, handle):
    seen = []
    handle(signal.SIGTERM, lambda number, frame: seen.append(models.saved_steps(tmp_path)))
    pause = AtRun(3, lambda context: time.sleep(0.6))
    make(tmp_path).train(ones, [sending(signal.SIGTERM), pause, sending(signal.SIGTERM)], 5)
    assert seen == [[0, 3]]


@pytest.mark.parametrize(("apart", "saved"), [(0.001, [0, 3]), (1, [0])])
def test_only_a_second_ctrl_c_skips_the_save(tmp_path, handle, monkeypatch, apart, saved):
    def twice(context):
        for now in (100, 100 + apart):
            with monkeypatch.context() as patch:
                patch.setattr(time, "monotonic", lambda now=now: now)
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        make(tmp_path).train(ones, [AtRun(3, twice)])
    assert models.saved_steps(tmp_path) == saved


def test_nested_and_threaded_trainings_all_save(tmp_path, handle):
    is_training, may_stop, seen = threading.Event(), threading.Event(), {}

    def handler(number, frame):
        seen.update({path.name: models.saved_steps(path) for path in tmp_path.iterdir()})

    def train_in_thread():
        started = AtRun(1, lambda context: is_training.set())
        stop = tf.estimator.SessionRunHook()
        stop.after_run = lambda context, values: may_stop.is_set() and context.request_stop()
        make(tmp_path / "thread").train(ones, [started, stop])

    def train_inner(context):
        make(tmp_path / "inner").train(ones, [sending(signal.SIGTERM)], steps=4)

    handle(signal.SIGTERM, handler)
    thread = threading.Thread(target=train_in_thread)
    thread.start()
    try:
        assert is_training.wait(120)
        make(tmp_path / "outer").train(ones, [AtRun(2, train_inner)], steps=3)
    finally:
        may_stop.set()
        thread.join()
    assert len(seen.pop("thread")) == 2
    assert seen == {"inner": [0, 3], "outer": [0, 2]}


def test_sigterm_saves_trainings_that_all_run_on_other_threads(tmp_path):
    body = """
        both_train = threading.Barrier(2)

        def send(context):
            if both_train.wait():
                os.kill(os.getpid(), signal.SIGTERM)

        for name in "ab":
            hooks = [models.AtRun(2, send)]
            threading.Thread(target=models.make(name).train, args=[models.ones, hooks]).start()
    """
    run_script(tmp_path, body, -signal.SIGTERM)
    assert all(models.saved_steps(tmp_path / name)[-1] >= 2 for name in "ab")


def test_a_signal_on_the_last_step_still_acts(tmp_path, handle):
    with pytest.raises(KeyboardInterrupt):
        make(tmp_path).train(ones, [sending(signal.SIGINT)], steps=3)
    assert models.saved_steps(tmp_path) == [0, 3]


def test_the_save_goes_through_the_program_s_own_hook_and_listeners(tmp_path, handle):
    seen = []

    class Doubling(v1.train.CheckpointSaverListener):
        def begin(self):
            (w,) = v1.trainable_variables()
            self.double = v1.assign(w, 2 * w)

        def before_save(self, session, step):
            session.run(self.double)

    class Given(v1.train.CheckpointSaverListener):
        def after_save(self, session, step):
            seen.append(step)

    def change(spec):
        hook = v1.train.CheckpointSaverHook(
            str(tmp_path), save_steps=100, checkpoint_basename="mine", listeners=[Doubling()]
        )
        return {"training_hooks": [hook]}

    model = make(tmp_path, summing_with(change))
    with pytest.raises(KeyboardInterrupt):
        model.train(ones, [sending(signal.SIGINT)], saving_listeners=[Given()])
    assert model.latest_checkpoint() == str(tmp_path / "mine-3")
    assert model.get_variable_value("w") == 6
    assert seen == [0, 3]


def test_the_program_s_handler_runs_after_the_save_and_decides(tmp_path, handle):
    seen = []

    def handler(number, frame):
        seen.append((number, models.saved_steps(tmp_path)))

    handle(signal.SIGTERM, handler)
    model = make(tmp_path).train(ones, [sending(signal.SIGTERM), sending(signal.SIGTERM, 5)], 7)
    assert seen == [(signal.SIGTERM, [0, 3]), (signal.SIGTERM, [0, 3, 5])]
    assert model.get_variable_value("w") == 7
    assert signal.getsignal(signal.SIGTERM) is handler


def test_an_ignored_signal_stays_ignored(tmp_path, handle):
    handle(signal.SIGTERM, signal.SIG_IGN)
    make(tmp_path).train(ones, [sending(signal.SIGTERM)], steps=5)
    assert models.saved_steps(tmp_path) == [0, 5]


def test_a_handler_that_a_hook_installs_is_left_alone(tmp_path, handle):
    seen = []

    def install(context):
        handle(signal.SIGTERM, lambda number, frame: seen.append(number))

    make(tmp_path).train(ones, [AtRun(1, install), sending(signal.SIGTERM)], steps=5)
    os.kill(os.getpid(), signal.SIGTERM)
    assert seen == [signal.SIGTERM] * 2


def test_training_off_the_main_thread(tmp_path):
    thread = threading.Thread(target=lambda: make(tmp_path).train(ones, steps=3))
    thread.start()
    thread.join()
    assert models.saved_steps(tmp_path) == [0, 3]


def test_a_forked_child_takes_its_signals_as_usual(tmp_path):
    body = """
        import multiprocessing

        def use_children(context):
            for _ in range(2):
                ready = multiprocessing.Event()
                work = lambda: (ready.set(), time.sleep(60))
                child = multiprocessing.get_context("fork").Process(target=work)
                child.start()
                ready.wait()
                child.terminate()
                child.join()
                print(child.exitcode)

        models.make("model").train(models.ones, [models.AtRun(1, use_children)], steps=2)
    """
    assert run_script(tmp_path, body, 0).stdout.split() == [str(-signal.SIGTERM)] * 2
