import contextlib
import json
import socket
from pathlib import Path

import tensorflow as tf

from estimator import recipes
from tests import models
from tests.dropin.processes import python
from tests.recipes.loops import CONFIG, SGD, close, v1


def test_workers_accumulate_apart_and_share_the_weights_on_a_parameter_server(tmp_path):
    models.make(tmp_path).train(models.ones, steps=4)
    with contextlib.ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        ps, *workers = (f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners)
    jobs = {"ps": [ps], "worker": workers}
    servers = [
        tf.distribute.Server(jobs, *task) for task in [("worker", 0), ("worker", 1), ("ps", 0)]
    ]

    def join(index, factor):
        setter = v1.train.replica_device_setter(1, worker_device=f"/job:worker/task:{index}")
        with tf.Graph().as_default(), v1.device(setter):
            pieces = recipes.dynamic_loss_scale(), recipes.accumulate(2), SGD(1.0)
            train_op = recipes.minimize(
                -factor * models.weight(), pieces, recipes.MovingAverage(0.5)
            )
            reads = {variable.op.name: variable.read_value() for variable in v1.global_variables()}
            session = v1.train.MonitoredTrainingSession(
                servers[index].target,
                index == 0,
                scaffold=recipes.fine_tune(tmp_path),
                config=CONFIG,
            )
        return held.enter_context(session), train_op, reads

    with held:
        chief, chief_step, reads = join(0, 2.0)
        for _ in range(3):
            chief.run(chief_step)
        worker, worker_step, _ = join(1, 10.0)  # Joining late resets neither sum nor average.
        for session, step, expected in [
            (worker, worker_step, [1, 6, 5]),
            (chief, chief_step, [2, 8, 6.5]),
            (worker, worker_step, [3, 18, 12.25]),
        ]:
            session.run(step)
            now = chief.run(reads)
            close([now["global_step"], now["w"], now["w/ExponentialMovingAverage"]], expected)


def test_two_workers_update_skip_and_stop_together(tmp_path):
    models.make(tmp_path / "source").train(models.ones, steps=2)
    script = Path(__file__).with_name("two_workers.py")
    python("-m", "estimator", "launch", "--workers", 2, script, tmp_path, cwd=tmp_path)
    chief, worker = (json.loads((tmp_path / f"{t}.json").read_text()) for t in ("chief", "worker"))
    assert chief == worker
    assert chief["metrics"] == 2

    # Five runs, less the one that overflowed on one worker, make two updates. The gradient is
    # 2 + w with the penalty, so w goes from the source's 2 to 0, and then to -1.
    final = chief["estimator"]
    assert (final["global_step"], final["loss_scale/scale"]) == (2, 8)
    assert (final["w"], final["w/ExponentialMovingAverage"]) == (-1, 0)
    assert final["x/quantization_range"] == [0, 3]
    assert models.saved_steps(tmp_path / "model") == [0, 2]
    assert chief["bare"] == {"global_step": 3, "u": -6}
