"""The end marker: a file by which the chief tells the other tasks that training is over."""

import json
import os
import time
import uuid
from typing import Any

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
        self._poll = storage.Poller(model_dir, self._says_job_is_over)

    def remove(self) -> None:
        """Removes the marker of an earlier run, if there is one."""
        storage.remove(self._path)

    def write(self) -> None:
        """Records that this job is over."""
        step = choice.saved_step(self._directory)
        marker = {"global_step": step, **self._job, "id": uuid.uuid4().hex}
        storage.make_folder(self._directory)
        storage.write_atomically(self._path, json.dumps(marker).encode())

    def has_ended(self) -> bool:
        """Whether the chief has recorded that this job is over. A loop may ask at any rate."""
        return self._poll()

    def _says_job_is_over(self) -> bool:
        marker = self._read()
        if not self._is_of_this_job(marker):
            return False
        if marker != self._found_at_start:
            return True
        # The marker was there at the start. It may be an earlier run's, which the chief is about to
        # remove, so it counts only after a while, and if no checkpoint has been saved since.
        grace_is_over = time.monotonic() >= self._grace_ends
        return grace_is_over and marker.get("global_step") == choice.saved_step(self._directory)

    def _is_of_this_job(self, marker: dict[str, Any]) -> bool:
        if "id" not in marker or marker.get("max_steps") != self._job["max_steps"]:
            return False
        ours, theirs = self._job.get("cluster"), marker.get("cluster")
        if not isinstance(ours, dict):
            return True
        # Workers are not compared, because a scheduler may show each task only some of them.
        jobs = (TaskType.CHIEF, TaskType.MASTER, TaskType.PS)
        return isinstance(theirs, dict) and all(ours.get(job) == theirs.get(job) for job in jobs)

    def _read(self) -> dict[str, Any]:
        """The marker's content, which is empty if the file is missing or damaged."""
        try:
            marker = json.loads(storage.read(self._path) or b"{}")
        except ValueError:
            return {}
        return marker if isinstance(marker, dict) else {}
