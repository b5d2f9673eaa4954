"""Reads a task's place in its cluster from the `TF_CONFIG` environment variable."""

import dataclasses
import json
import os
from typing import Any

import tensorflow as tf


class TaskType:
    """The jobs that a cluster can have."""

    MASTER = "master"
    PS = "ps"
    WORKER = "worker"
    CHIEF = "chief"
    EVALUATOR = "evaluator"


TRAINING_JOBS = (TaskType.CHIEF, TaskType.MASTER, TaskType.WORKER)


@dataclasses.dataclass(frozen=True)
class Task:
    """The `RunConfig` properties that `TF_CONFIG` decides. The defaults describe one process."""

    cluster_spec: tf.train.ClusterSpec = dataclasses.field(
        default_factory=lambda: tf.train.ClusterSpec({})
    )
    task_type: str = TaskType.WORKER
    task_id: int = 0
    global_id_in_cluster: int | None = 0
    master: str = ""
    evaluation_master: str = ""
    is_chief: bool = True
    num_ps_replicas: int = 0
    num_worker_replicas: int = 1
    # For an evaluator, whose `cluster_spec` is empty: the cluster that trains.
    evaluated_cluster: tf.train.ClusterSpec | None = None


class _WrongJsonTypeError(TypeError, ValueError):
    """A TypeError, as in 2.15, and a ValueError, as the other faults in `TF_CONFIG` are."""


def _field_error(
    field: str, expected: str, received: object, kind: type[Exception] = ValueError
) -> Exception:
    return kind(f"`{field}` in TF_CONFIG must be {expected}. Received: {received!r}")


def load() -> dict[str, Any]:
    """Returns the content of `TF_CONFIG`, which is empty when the variable is not set."""
    text = os.environ.get("TF_CONFIG", "").strip() or "{}"
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"TF_CONFIG must be JSON ({error}). Received: {text!r}") from None
    if not isinstance(content, dict):
        raise ValueError(f"TF_CONFIG must be a JSON object. Received: {text!r}")
    for field in ("cluster", "task"):
        if not isinstance(content.get(field) or {}, dict):
            raise _field_error(field, "an object", content[field], _WrongJsonTypeError)
    if content.get("service") is not None and not isinstance(content["service"], dict):
        raise _field_error("service", "an object", content["service"], TypeError)
    if (folder := content.get("model_dir")) == "" or not isinstance(folder, str | None):
        raise _field_error("model_dir", "a path, or left out", folder)
    return content


def parse_task(content: dict[str, Any], *, needs_chief: bool) -> Task:
    """Works out this task's place in the cluster from the content of `TF_CONFIG`.

    Without `needs_chief`, a cluster may have no "chief" job, and worker 0 is then the chief.
    """
    cluster = _parse_cluster(content.get("cluster") or {})
    task = content.get("task") or {}
    evaluation_master = content.get("eval_session_master", "")
    if not cluster:
        if task.get("type", TaskType.WORKER) != TaskType.WORKER or _as_index(task.get("index", 0)):
            raise _field_error("task", "worker 0, or left out, when there is no `cluster`", task)
        return Task(master=content.get("session_master", ""), evaluation_master=evaluation_master)

    chief_job = _chief_job(cluster, needs_chief)
    job, index = _parse_identity(task)
    if job == TaskType.EVALUATOR and chief_job != TaskType.MASTER:
        return Task(
            task_type=job,
            task_id=index,
            global_id_in_cluster=None,
            evaluation_master=evaluation_master,
            is_chief=False,
            num_worker_replicas=0,
            evaluated_cluster=cluster,
        )
    if job not in cluster.jobs or job == TaskType.EVALUATOR:
        raise _field_error("task.type", f"one of the cluster's jobs {cluster.jobs}", job)
    if index not in cluster.task_indices(job):
        raise _field_error(
            "task.index", f"one of {cluster.task_indices(job)} for the job {job!r}", index
        )

    sizes = {name: cluster.num_tasks(name) for name in cluster.jobs}
    # Global ids count the chief first and the parameter servers last.
    order = sorted(sizes, key=lambda name: (name != chief_job, name == TaskType.PS, name))
    address = "" if sum(sizes.values()) == 1 else f"grpc://{cluster.task_address(job, index)}"
    return Task(
        cluster_spec=cluster,
        task_type=job,
        task_id=index,
        global_id_in_cluster=index + sum(sizes[name] for name in order[: order.index(job)]),
        master=content.get("session_master", address),
        is_chief=job == chief_job and index == 0,
        num_ps_replicas=sizes.get(TaskType.PS, 0),
        num_worker_replicas=sum(sizes.get(name, 0) for name in TRAINING_JOBS),
    )


def trainers(cluster: tf.train.ClusterSpec) -> list[tuple[str, int]]:
    """The job and index of each task that trains, the chief first."""
    jobs = (job for job in TRAINING_JOBS if job in cluster.jobs)
    return [(job, index) for job in jobs for index in cluster.task_indices(job)]


def endpoint(job: str, address: str) -> tuple[str, int]:
    """The host and port in an address of `job`."""
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise _field_error(f"cluster.{job}", 'a list of "host:port" strings', address)
    return host.strip("[]"), int(port)


def device_filters(task: Task) -> list[str]:
    """The devices that a task's sessions may see, so that workers do not wait for each other."""
    if not task.cluster_spec:
        return []
    return {
        TaskType.CHIEF: ["/job:ps", "/job:chief"],
        TaskType.MASTER: ["/job:ps", "/job:master"],
        TaskType.WORKER: ["/job:ps", f"/job:worker/task:{task.task_id}"],
        TaskType.PS: ["/job:ps", "/job:worker", "/job:chief", "/job:master"],
    }.get(task.task_type, [])


def _parse_cluster(jobs: dict[str, Any]) -> tf.train.ClusterSpec:
    for job, tasks in jobs.items():
        # An object maps task indices to addresses, and may leave some tasks out.
        addresses = list(tasks.values()) if isinstance(tasks, dict) else tasks
        expected = 'a list of "host:port" strings, or an object of them by task index'
        if not isinstance(addresses, list) or not all(isinstance(a, str) for a in addresses):
            raise _field_error(f"cluster.{job}", expected, tasks, _WrongJsonTypeError)
        if isinstance(tasks, dict) and not all(index.isdecimal() for index in tasks):
            raise _field_error(f"cluster.{job}", expected, tasks)
    return tf.train.ClusterSpec(jobs)


def _chief_job(cluster: tf.train.ClusterSpec, needs_chief: bool) -> str:
    chief_jobs = [job for job in (TaskType.CHIEF, TaskType.MASTER) if job in cluster.jobs]
    if not chief_jobs and not needs_chief and TaskType.WORKER in cluster.jobs:
        return TaskType.WORKER
    if len(chief_jobs) != 1:
        raise _field_error(
            "cluster", 'a cluster with either a "chief" or a "master" job', cluster.jobs
        )
    if cluster.num_tasks(chief_jobs[0]) != 1:
        raise _field_error(
            f"cluster.{chief_jobs[0]}", "one address", cluster.job_tasks(chief_jobs[0])
        )
    return chief_jobs[0]


def _parse_identity(task: dict[str, Any]) -> tuple[str, int]:
    job, index = task.get("type"), task.get("index")
    if not job or not isinstance(job, str):
        raise _field_error("task.type", "the name of this task's job", job)
    return job, _as_index(index)


def _as_index(value: Any) -> int:
    """Reads `task.index`. As in 2.15, it may be anything that `int` takes, such as "1" or 1.0."""
    expected = "this task's place in its job, counted from 0"
    try:
        index = int(value)
    except TypeError:
        kind = ValueError if value is None else _WrongJsonTypeError
        raise _field_error("task.index", expected, value, kind) from None
    except (ValueError, OverflowError):
        raise _field_error("task.index", expected, value) from None
    if index < 0:
        raise _field_error("task.index", expected, value)
    return index
