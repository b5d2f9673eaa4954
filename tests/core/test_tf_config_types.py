"""`TF_CONFIG` values of another JSON type. The expected results are those of 2.15.1."""

import json

import pytest
import tensorflow as tf

JOBS = {"chief": ["localhost:1"], "worker": ["localhost:2", "localhost:3"]}


@pytest.fixture
def read(monkeypatch):
    def read(**content):
        monkeypatch.setenv("TF_CONFIG", json.dumps(content))
        return tf.estimator.RunConfig()

    return read


@pytest.mark.parametrize("index", ["1", " 1", "+1", 1.0, True])
def test_an_index_is_anything_that_int_takes(read, index):
    config = read(cluster=JOBS, task={"type": "worker", "index": index})
    assert (config.task_id, config.master) == (1, "grpc://localhost:3")


def test_the_index_of_a_lone_task_may_be_text(read):
    assert read(task={"type": "worker", "index": "0"}).is_chief


def test_a_job_may_be_an_object(read):
    jobs = {**JOBS, "worker": {"1": "localhost:5"}}
    config = read(cluster=jobs, task={"type": "worker", "index": 1})
    assert (config.master, config.num_worker_replicas) == ("grpc://localhost:5", 2)


@pytest.mark.parametrize(
    ("content", "error", "field"),
    [
        ({"cluster": "a"}, TypeError, "cluster"),
        ({"cluster": {**JOBS, "ps": "localhost:4"}}, TypeError, "cluster.ps"),
        ({"cluster": {**JOBS, "ps": [1]}}, TypeError, "cluster.ps"),
        ({"cluster": JOBS, "task": {"type": "worker", "index": []}}, TypeError, "task.index"),
        ({"cluster": JOBS, "task": {"type": "worker", "index": "1.0"}}, ValueError, "task.index"),
        ({"cluster": JOBS, "task": {"type": "evaluator", "index": -1}}, ValueError, "task.index"),
    ],
)
def test_refusals(read, content, error, field):
    with pytest.raises(error, match=f"`{field}`"):
        read(**content)
