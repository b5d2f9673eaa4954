"""The end marker: a file by which the chief tells the other tasks that training is over."""

import contextlib
import json
import os
import time
import uuid
from typing import Any

import tensorflow as tf

from ..checkpoints import choice, files
from ..config import RunConfig, TaskType

_FILE = "training_ended.json"


class Ending:
    """One task's view of the marker. Create it as the task starts, to tell a new one from old."""

    def __init__(self, config: RunConfig, model_dir: str, max_steps: int | None) -> None:
        self._directory = model_dir
        self._path = os.path.join(model_dir, _FILE)
        cluster = {job: tasks for job, tasks in config._jobs.items() if job != TaskType.EVALUATOR}
        self._job = {"max_steps": max_steps and int(min(max_steps, 2**63)), "cluster": cluster}
        self._found_at_start = self._read()
        self._grace_ends = time.monotonic() + config.end_marker_grace_secs

    def withdraw(self) -> None:
        with contextlib.suppress(tf.errors.NotFoundError):
            tf.io.gfile.remove(self._path)

    def announce(self) -> None:
        step = choice.saved_step(self._directory)
        marker = {"global_step": step, **self._job, "id": uuid.uuid4().hex}
        tf.io.gfile.makedirs(self._directory)
        files.write_whole(self._path, json.dumps(marker).encode())

    def has_come(self) -> bool:
        marker = self._read()
        if any(marker.get(key) != value for key, value in self._job.items()):
            return False
        if marker != self._found_at_start:
            return True
        # It may be an earlier run's, which the chief is about to remove.
        outlasted = time.monotonic() >= self._grace_ends
        return outlasted and marker.get("global_step") == choice.saved_step(self._directory)

    def _read(self) -> dict[str, Any]:
        try:
            with tf.io.gfile.GFile(self._path) as file:
                return dict(json.load(file))
        except (tf.errors.NotFoundError, ValueError, TypeError):  # A damaged one says nothing.
            return {}
