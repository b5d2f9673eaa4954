"""The evaluation loop: update the metrics on each batch, then read their values."""

import contextlib
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import get_or_create_eval_step
from ..checkpoints.weight_source import WeightSource
from ..spec import Nest
from .hooks.base import Hook
from .hooks.progress_bar import ProgressBarHook, is_interactive
from .profiling.profile import timed
from .profiling.timeline import EVALUATION_SET_UP, EVALUATION_STEPS
from .runner import Runner
from .session import SessionTarget

log = tf.get_logger()

# The collection that holds the op which counts steps. All the loops over one graph share that op.
_INCREMENT_EVAL_STEP = "count_eval_step"


class EvaluationLoop(Runner):
    """Updates the metrics of the default graph, and then fetches their values.

    Args:
        update_op: Adds one batch to the metrics.
        loss: The loss of that batch, for the progress bar, or None.
        values: The metrics to fetch at the end.
        steps: The most steps to take, or None to go to the end of the input.
    """

    def __init__(
        self,
        update_op: tf.Operation,
        loss: tf.Tensor | None,
        values: dict[str, Nest],
        steps: int | None,
    ) -> None:
        increment = v1.get_collection_ref(_INCREMENT_EVAL_STEP)
        if not increment:
            with tf.device("/cpu:0"):
                eval_step = get_or_create_eval_step()
                increment.append(tf.group(v1.assign_add(eval_step, 1, use_locking=True)))
        # The value of an op is None, which stands for a loss that is not known.
        super().__init__([update_op, increment[0] if loss is None else loss, increment[0]])
        self._metrics = values
        self._limit = steps
        self._log_every = max((steps or 0) // 10, 1)
        self._loss: np.floating | None = None

    def run(
        self,
        hooks: Sequence[Hook],
        scaffold: v1.train.Scaffold,
        weights: WeightSource,
        target: SessionTarget,
        *,
        progress: bool,
    ) -> dict[str, Any]:
        """Evaluates, and returns the values of the metrics."""
        log.info("Starting evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        fetch_metrics = v1.train.FinalOpsHook(self._metrics)
        with contextlib.ExitStack() as cleanup:
            if progress and is_interactive():
                bar = ProgressBarHook("Evaluating", lambda: (self.runs, self._limit, self._loss))
                hooks = [*hooks, cleanup.enter_context(bar)]
            steps = self.steps([*hooks, fetch_metrics], scaffold, weights, target)
            with timed(EVALUATION_SET_UP):  # The first step creates the session.
                next(steps, None)
            with timed(EVALUATION_STEPS):
                for _ in steps:
                    pass
        log.info("Finished evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
        return fetch_metrics.final_ops_values

    def prepare(self, session: v1.Session) -> None:
        super().prepare(session)
        self.runs = 0  # A new session has new metric variables, so the evaluation starts again.

    def record(self, values: list[Any]) -> None:
        self._loss = values[1]
        if self._limit:
            self.stopped = self.runs >= self._limit
            if self.stopped or self.runs % self._log_every == 0:
                log.info("Evaluation [%d/%d]", self.runs, self._limit)
