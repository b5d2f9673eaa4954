"""The evaluation loop: update the metrics on each batch, then read their values."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import get_or_create_eval_step
from ..checkpoints.start import Start
from .progress import ProgressBar, someone_watches
from .runner import Hook, Placement, Runner

log = tf.get_logger()

# The collection of the op that counts steps, which all the loops over one graph share.
_COUNTING = "count_eval_step"


class EvaluationLoop(Runner):
    """Runs `update_op` for `steps` steps or to the end of the input, then fetches `values`."""

    def __init__(
        self, update_op: tf.Operation, loss: tf.Tensor, values: dict[str, Any], steps: int | None
    ) -> None:
        if not (counting := v1.get_collection_ref(_COUNTING)):
            counting.append(tf.group(v1.assign_add(get_or_create_eval_step(), 1, use_locking=True)))
        super().__init__([update_op, loss, *counting])
        self._values = values
        self._limit = steps
        self._log_every = max((steps or 0) // 10, 1) if steps else None
        self._loss = None

    def run(
        self,
        hooks: Sequence[Hook],
        scaffold: v1.train.Scaffold,
        start: Start,
        where: Placement,
        *,
        progress: bool,
    ) -> dict[str, Any]:
        log.info("Starting evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        final = v1.train.FinalOpsHook(self._values)
        with contextlib.ExitStack() as cleanup:
            if progress and someone_watches():
                bar = ProgressBar("Evaluating", lambda: (self.runs, self._limit, self._loss))
                hooks = [*hooks, cleanup.enter_context(bar)]
            for _ in self.steps([*hooks, final], scaffold, start, where):
                pass
        log.info("Finished evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        return final.final_ops_values

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        super().after_create_session(session, coord)
        self.runs = 0  # A new session has new metric variables.

    def observe(self, values: list[Any]) -> None:
        self._loss = values[1]
        if self._limit and self._log_every:
            self.stopped = self.runs >= self._limit
            if self.stopped or self.runs % self._log_every == 0:
                log.info("Evaluation [%d/%d]", self.runs, self._limit)
