"""Background saves in clusters, and their memory. The programs are in `background_tasks.py`."""

import json
import signal
import sys

import numpy as np
import pytest

from tests import models
from tests.checkpoints.test_background import files_in, tensors_in
from tests.distribute import clusters
from tests.dropin.processes import python


class Cluster(clusters.Cluster):
    tasks = "tests.checkpoints.background_tasks"


def test_synchronous_workers(tmp_path):
    with Cluster(tmp_path, "synchronous", chief=1, worker=1) as cluster:
        assert set(cluster.start().wait().values()) == {-signal.SIGTERM}
    assert cluster.report("chief0") == {"in_background": [0, 4, 8]}
    blocking, background = tmp_path / "blocking", tmp_path / "background"
    assert files_in(background).keys() == files_in(blocking).keys()
    assert "model.ckpt-8.input-1-of-2.index" in files_in(background)
    for name in ("model.ckpt-4", "model.ckpt-8", "model.ckpt-12"):
        np.testing.assert_equal(tensors_in(background / name), tensors_in(blocking / name))
    assert tensors_in(background / "model.ckpt-8")["rows_seen"] == 64
    assert models.saved_steps(tmp_path / "signalled") == [0, 4, 6]


def test_a_parameter_server_holds_and_writes_the_copy(tmp_path):
    with Cluster(tmp_path, "parameter_server", chief=1, ps=1) as cluster:
        assert set(cluster.start().wait().values()) == {0}
    assert cluster.report("chief0")["in_background"] == [0, 4, 8]
    for step in (4, 8, 12):
        saved = tensors_in(tmp_path / f"model/model.ckpt-{step}")
        assert (saved["global_step"], list(saved["total"])) == (step, [sum(range(step + 1))] * 4)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak memory from /proc.")
def test_the_extra_memory_is_one_copy_and_none_for_a_blocking_save(tmp_path):
    # oneDNN's allocator keeps what is freed, which would hide the copy.
    settings = {"PYTHONPATH": models.ROOT, "TF_ENABLE_ONEDNN_OPTS": "0"}
    python("-m", Cluster.tasks, "memory", cwd=tmp_path, **settings)
    extra_megabytes = json.loads((tmp_path / "memory.json").read_text())
    # One more copy of any of the four variables would take 64.
    assert extra_megabytes == pytest.approx({"blocking": 0, "background": 256}, abs=40)
