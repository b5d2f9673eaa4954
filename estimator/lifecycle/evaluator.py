"""Evaluates checkpoints and runs the exporters: between steps, or as a task of its own."""

import collections
import math
import os
import time
from typing import Any

import tensorflow as tf

from ..checkpoints import choice, files, health
from ..loop import interrupts
from .ending import Ending
from .exporters import FinalExporter, LatestExporter, versions_in
from .specs import EvalSpec

log = tf.get_logger()

_POLL_SECS = 1

_EvalResult = collections.namedtuple("_EvalResult", "status metrics checkpoint_path export_results")


class _ContinuousEvalListener:
    """Is called around each of an evaluator task's evaluations. Returning False ends the task."""

    def before_eval(self) -> bool:
        return True

    def after_eval(self, eval_result: _EvalResult) -> bool:
        return True


class Evaluator:
    """Evaluates and exports one checkpoint after another.

    Attributes:
        checkpoint, metrics, exports: The latest checkpoint that was evaluated, and what came of it.
        finished: Whether the final export has been made.
    """

    def __init__(self, estimator: Any, spec: EvalSpec, max_steps: int | None) -> None:
        self.checkpoint: str | None = None
        self.metrics: Any = None
        self.exports: Any = None
        self.finished = False
        self.estimator = estimator
        self._spec = spec
        self._max_steps = max_steps or math.inf
        self._started_at = -math.inf

    def rested(self) -> bool:
        return time.monotonic() - self._started_at >= self._spec.throttle_secs

    def is_last(self, step: int) -> bool:
        return step >= self._max_steps

    def evaluate(self, checkpoint: str, *, final: bool) -> None:
        spec, self._started_at = self._spec, time.monotonic()
        metrics = self.estimator.evaluate(
            input_fn=spec.input_fn,
            steps=spec.steps,
            name=spec.name,
            checkpoint_path=checkpoint,
            hooks=spec.hooks,
        )
        if not isinstance(metrics, dict) or "global_step" not in metrics:
            raise TypeError(
                f'`evaluate` must return a dict that has "global_step". Received: {metrics!r}'
            )
        self.checkpoint, self.metrics = checkpoint, metrics
        self.exports = [self._export(exporter, final) for exporter in spec.exporters]
        self.finished = final

    def conclude(self, *, only_final_exporters: bool) -> None:
        """Makes the final export of a checkpoint that was not known to be the last."""
        for index, exporter in enumerate(self._spec.exporters):
            has_it = isinstance(exporter, LatestExporter)
            if isinstance(exporter, FinalExporter) or not (only_final_exporters or has_it):
                self.exports[index] = self._export(exporter, True) or self.exports[index]
        self.finished = True

    def catch_up(self) -> None:
        """Finishes a job that was ended between its last checkpoint and its final export."""
        finals = [one for one in self._spec.exporters if isinstance(one, FinalExporter)]
        owed = not (self.checkpoint or all(versions_in(self._folder(one)) for one in finals))
        if owed and (last := choice.latest(self.estimator.model_dir, thorough=True)):
            self.evaluate(last, final=True)

    def _folder(self, exporter: Any) -> str:
        return os.path.join(self.estimator.model_dir, "export", exporter.name)

    def _export(self, exporter: Any, final: bool) -> Any:
        return exporter.export(
            estimator=self.estimator,
            export_path=self._folder(exporter),
            checkpoint_path=self.checkpoint,
            eval_result=self.metrics,
            is_the_final_export=final,
        )


class EvaluatingListener(tf.compat.v1.train.CheckpointSaverListener):
    """Evaluates after saves, while the training session stays open."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._first_save = True

    def after_save(self, session: object, global_step_value: int) -> None:
        first, self._first_save = self._first_save, False
        if not first and interrupts.pending() is None and self._evaluator.rested():
            with interrupts.undeferred():  # The weights are saved, so a signal need not wait.
                self._evaluate(global_step_value)

    def end(self, session: object, global_step_value: int) -> None:
        with interrupts.undeferred():
            self._evaluate(global_step_value)
            if not self._evaluator.checkpoint:
                raise RuntimeError(
                    f"Training left nothing to evaluate in {self._evaluator.estimator.model_dir}. "
                    "Have the program's own CheckpointSaverHook save in that folder."
                )
            if not self._evaluator.finished:
                self._evaluator.conclude(only_final_exporters=True)

    def _evaluate(self, step: int) -> None:
        evaluator = self._evaluator
        newest = evaluator.estimator.latest_checkpoint()
        if newest not in (None, evaluator.checkpoint) and not evaluator.finished:
            evaluator.evaluate(newest, final=evaluator.is_last(step))


def follow(
    evaluator: Evaluator, ending: Ending, delay_secs: float, listener: _ContinuousEvalListener
) -> None:
    """Evaluates the checkpoints that another task writes, until training is over."""
    start = time.monotonic() + delay_secs
    damaged: set[str] = set()
    directory, listed = evaluator.estimator.model_dir, None
    while not evaluator.finished:
        over = ending.has_come()  # Asked first, since the last checkpoint precedes the end.
        if listed != (listed := choice.candidates(directory)):
            newest = choice.latest(directory)
        if newest in damaged and over:
            newest = choice.latest(directory, thorough=True)
        final = over or evaluator.is_last(files.step_of(newest or ""))
        is_new = newest not in (None, evaluator.checkpoint, *damaged)
        try:
            if newest and is_new and (final or (time.monotonic() >= start and evaluator.rested())):
                if not listener.before_eval():
                    return
                evaluator.evaluate(newest, final=final)
                result = _EvalResult("evaluated", evaluator.metrics, newest, evaluator.exports)
                if not listener.after_eval(result):
                    return
            elif over and evaluator.checkpoint:
                evaluator.conclude(only_final_exporters=False)
            elif over:
                log.warning("Training is over, and left no checkpoint in %s.", directory)
                return
            else:
                time.sleep(_POLL_SECS)
        except (tf.errors.OpError, ValueError):
            if not (
                newest and is_new and (fault := health.glance(newest) or health.verify(newest))
            ):
                raise
            log.warning("Passing over %s, which was deleted or is damaged: %s.", newest, fault)
            damaged.add(newest)
