"""The end marker: a file by which the chief tells the other tasks that training is over."""

import contextlib
import json
import os
import time
import uuid
from typing import Any

import tensorflow as tf

from .. import storage
from ..checkpoints import choice
from ..config import RunConfig, TaskType, whole_cluster

_FILE = "training_ended.json"


class EndMarker:
    """One task's view of the marker. Create it when the task starts, to tell old from new."""

    def __init__(self, config: RunConfig, model_dir: str, max_steps: int | None) -> None:
        self._directory = model_dir
        self._path = os.path.join(model_dir, _FILE)
        # These identify the job, so that the marker of another job in this folder is ignored.
        self._job: dict[str, object] = {"max_steps": max_steps and int(min(max_steps, 2**63))}
        if cluster := whole_cluster(config).as_dict():  # An evaluator may not know the cluster.
            cluster.pop(TaskType.EVALUATOR, None)
            self._job["cluster"] = json.loads(json.dumps(cluster))  # As the file will have it.
        self._found_at_start = self._read()
        self._grace_ends = time.monotonic() + config.end_marker_grace_secs

    def remove(self) -> None:
        """Removes the marker of an earlier run, if there is one."""
        with contextlib.suppress(tf.errors.NotFoundError):
            tf.io.gfile.remove(self._path)

    def write(self) -> None:
        """Records that this job is over."""
        step = choice.saved_step(self._directory)
        marker = {"global_step": step, **self._job, "id": uuid.uuid4().hex}
        tf.io.gfile.makedirs(self._directory)
        storage.write_atomically(self._path, json.dumps(marker).encode())

    def has_ended(self) -> bool:
        """Whether the chief has recorded that this job is over."""
        marker = self._read()
        if any(marker.get(key) != value for key, value in self._job.items()):
            return False
        if marker != self._found_at_start:
            return True
        # The marker was there at the start. It may be an earlier run's, which the chief is about to
        # remove, so it counts only after a while, and if no checkpoint has been saved since.
        grace_is_over = time.monotonic() >= self._grace_ends
        return grace_is_over and marker.get("global_step") == choice.saved_step(self._directory)

    def _read(self) -> dict[str, Any]:
        try:
            with tf.io.gfile.GFile(self._path) as file:
                return dict(json.load(file))
        except (tf.errors.NotFoundError, ValueError, TypeError):
            return {}  # A damaged marker counts as none.
