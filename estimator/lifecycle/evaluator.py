"""Evaluates checkpoints and runs the exporters: between steps, or as a task of its own."""

import collections
import math
import os
import time
from typing import Any

import tensorflow as tf

from .. import storage
from ..checkpoints import choice, files, health
from ..core import EstimatorV1
from ..export.versions import newest_export
from ..loop import signals
from ..loop.hooks.base import Hook, ScheduledHook
from .ending import EndMarker
from .exporters import Exporter, FinalExporter, LatestExporter
from .specs import EvalSpec

log = tf.get_logger()

_LOCAL_POLL_SECS = 1

_EvalResult = collections.namedtuple("_EvalResult", "status metrics checkpoint_path export_results")


class _ContinuousEvalListener:
    """Is called around each of an evaluator task's evaluations. Returning False ends the task."""

    def before_eval(self) -> bool:
        """Is called before each evaluation.

        Returns:
            Whether the task goes on.
        """
        return True

    def after_eval(self, eval_result: _EvalResult) -> bool:
        """Is called after each evaluation and its exports.

        Args:
            eval_result: It has `status`, `metrics`, `checkpoint_path` and `export_results`.

        Returns:
            Whether the task goes on.
        """
        return True


class Evaluator:
    """Evaluates and exports one checkpoint after another.

    Attributes:
        checkpoint, metrics, exports: The latest checkpoint that was evaluated, and what came of it.
        finished: Whether the final export has been made.
        extra_hooks: They follow the spec's hooks in each evaluation.
    """

    def __init__(self, estimator: EstimatorV1, spec: EvalSpec, max_steps: int | None) -> None:
        self.checkpoint: str | None = None
        self.metrics: dict[str, Any] | None = None
        self.exports: Any = None
        self.finished = False
        self.extra_hooks: tuple[Hook, ...] = ()
        self.estimator = estimator
        self._spec = spec
        self._max_steps = max_steps or math.inf
        self._started_at = -math.inf

    def throttle_has_passed(self) -> bool:
        """Whether `throttle_secs` have passed since the last evaluation began."""
        return time.monotonic() - self._started_at >= self._spec.throttle_secs

    def is_last(self, step: int) -> bool:
        return step >= self._max_steps

    def evaluate(self, checkpoint: str, *, final: bool) -> None:
        """Evaluates a checkpoint and runs the exporters, telling them if it is the `final` one."""
        spec, self._started_at = self._spec, time.monotonic()
        metrics = self.estimator.evaluate(
            input_fn=spec.input_fn,
            steps=spec.steps,
            name=spec.name,
            checkpoint_path=checkpoint,
            hooks=(*spec.hooks, *self.extra_hooks),
        )
        if not isinstance(metrics, dict) or "global_step" not in metrics:
            raise TypeError(
                f'`evaluate` must return a dict that has "global_step". Received: {metrics!r}'
            )
        self.checkpoint, self.metrics = checkpoint, metrics
        # The name of a checkpoint need not end in its step.
        final = final or self.is_last(metrics["global_step"])
        self.exports = [self._export(exporter, final) for exporter in spec.exporters]
        self.finished = final

    def export_as_final(self, *, only_final_exporters: bool) -> None:
        """Makes the final export of a checkpoint that was not known to be the last."""
        for index, exporter in enumerate(self._spec.exporters):
            has_exported = isinstance(exporter, LatestExporter)
            if isinstance(exporter, FinalExporter) or not (only_final_exporters or has_exported):
                self.exports[index] = self._export(exporter, True) or self.exports[index]
        self.finished = True

    def make_missing_final_export(self) -> None:
        """Finishes a job that was ended between its last checkpoint and its final export."""
        if not isinstance(self.estimator.model_dir, str):
            return  # A test's mock of an Estimator may have no real folder.
        finals = [
            exporter for exporter in self._spec.exporters if isinstance(exporter, FinalExporter)
        ]
        is_missing = not (
            self.checkpoint or all(newest_export(self._export_dir(final)) for final in finals)
        )
        if is_missing and (last := choice.latest(self.estimator.model_dir, thorough=True)):
            self.evaluate(last, final=True)

    def _export_dir(self, exporter: Exporter) -> str:
        return os.path.join(self.estimator.model_dir, "export", exporter.name)

    def _export(self, exporter: Exporter, final: bool) -> Any:
        return exporter.export(
            estimator=self.estimator,
            export_path=self._export_dir(exporter),
            checkpoint_path=self.checkpoint,
            eval_result=self.metrics or {},
            is_the_final_export=final,
        )


class EvaluatingListener(tf.compat.v1.train.CheckpointSaverListener):
    """Evaluates after saves, while the training session stays open."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._first_save = True

    def after_save(self, session: object, global_step_value: int) -> None:
        # The first save comes before any step, so there is nothing new to evaluate.
        first, self._first_save = self._first_save, False
        if not first and signals.pending() is None and self._evaluator.throttle_has_passed():
            if signals.has_unsaved_steps() and not self._evaluator.extra_hooks:
                # The hook stays from now on, since `reuse_graphs` needs the same hooks each time.
                self._evaluator.extra_hooks = (_SaveTrainingOnSignalHook(),)
            with signals.immediate():  # If the weights are saved, a signal need not wait.
                self._evaluate(global_step_value)

    def end(self, session: object, global_step_value: int) -> None:
        with signals.immediate():
            self._evaluate(global_step_value)
            if not self._evaluator.checkpoint:
                raise RuntimeError(
                    f"Training left nothing to evaluate in {self._evaluator.estimator.model_dir}. "
                    "Have the program's own CheckpointSaverHook save in that folder."
                )
            if not self._evaluator.finished:
                self._evaluator.export_as_final(only_final_exporters=True)

    def _evaluate(self, step: int) -> None:
        evaluator = self._evaluator
        newest = evaluator.estimator.latest_checkpoint()
        if newest not in (None, evaluator.checkpoint) and not evaluator.finished:
            evaluator.evaluate(newest, final=evaluator.is_last(step))


class _SaveTrainingOnSignalHook(ScheduledHook):
    """Serves a signal between two steps of an evaluation that training has paused for.

    The evaluation of a background save begins some steps after that save, which must not be lost.
    """

    def is_due(self) -> bool:
        return signals.pending() is not None

    def after_run(self, run_context: object, run_values: object) -> None:
        signals.save_and_deliver()


class _CheckpointWatcher:
    """Finds the newest checkpoint in a folder that another task writes, with few requests."""

    def __init__(self, estimator: EstimatorV1) -> None:
        self._estimator = estimator
        self._directory = estimator.model_dir
        self._current: str | None = None
        self._newest_sound: str | None = None
        self._unusable: set[str] = set()

    def newest(self, *, training_is_over: bool) -> str | None:
        """The newest checkpoint that is worth evaluating, if there is one."""
        if self._newest_sound is None or training_is_over or self._current_has_changed():
            self._newest_sound = self._estimator.latest_checkpoint()
        if self._newest_sound not in self._unusable:
            return self._newest_sound
        # While training goes on, a new checkpoint will come. After it, an older one has to do.
        return choice.latest(self._directory, thorough=True) if training_is_over else None

    def pass_over_if_unusable(self, checkpoint: str) -> bool:
        """Checks a checkpoint whose evaluation has failed. Returns whether it was the cause."""
        if damage := health.verify(checkpoint):
            log.warning("Passing over %s, which was deleted or is damaged: %s.", checkpoint, damage)
            self._unusable.add(checkpoint)
        return bool(damage)

    def _current_has_changed(self) -> bool:
        """Reads only the `checkpoint` file, whereas `latest_checkpoint` also checks the files."""
        previous, self._current = self._current, choice.current(self._directory)
        # With no such file, the Estimator is one that finds its checkpoints in a way of its own.
        return self._current is None or self._current != previous


class _ChiefDeadline:
    """Ends the wait for a chief that never starts. An evaluator knows of it only by its files."""

    def __init__(self, directory: str, limit_secs: float) -> None:
        self._directory = directory
        self._limit_secs = limit_secs
        self._deadline = time.monotonic() + limit_secs
        self._files_at_start = self._chief_files()

    def check(self) -> None:
        """Raises if the time is up and no chief has written anything."""
        if time.monotonic() < self._deadline:
            return
        if self._chief_files() == self._files_at_start:
            message = (
                f"The evaluator has seen no checkpoint or summary from the chief in "
                f"{self._directory} for {self._limit_secs:g} s (`session_creation_timeout_secs`). "
                "Check the chief's log, and that both have the same `model_dir`."
            )
            raise tf.errors.DeadlineExceededError(None, None, message)
        self._deadline = math.inf

    def _chief_files(self) -> dict[str, tuple[int, int]]:
        """The size and age of the `checkpoint` file and of the newest event file."""
        event_files = sorted(n for n in storage.list_names(self._directory) if "tfevents" in n)
        names = [files.STATE_FILE, *event_files[-1:]]
        found = {name: storage.stat(os.path.join(self._directory, name)) for name in names}
        return {name: (stat.length, stat.mtime_nsec) for name, stat in found.items() if stat}


def evaluate_continuously(
    evaluator: Evaluator,
    end_marker: EndMarker,
    delay_secs: float,
    listener: _ContinuousEvalListener,
) -> None:
    """Evaluates the checkpoints that another task writes, until training is over.

    Raises:
        tf.errors.DeadlineExceededError: If the chief writes nothing within the config's
            `session_creation_timeout_secs`.
    """
    start_time = time.monotonic() + delay_secs
    directory = evaluator.estimator.model_dir
    watcher = _CheckpointWatcher(evaluator.estimator)
    limit_secs = evaluator.estimator.config.session_creation_timeout_secs
    chief_deadline = _ChiefDeadline(directory, limit_secs)
    while not evaluator.finished:
        # The chief writes its last checkpoint before the marker. So look for the marker first: if
        # it is there, the newest checkpoint found afterwards is the last.
        is_over = end_marker.has_ended()
        newest = watcher.newest(training_is_over=is_over)
        is_final = is_over or evaluator.is_last(files.step_of(newest or ""))
        is_due = is_final or (time.monotonic() >= start_time and evaluator.throttle_has_passed())
        if newest and newest != evaluator.checkpoint and is_due:
            if not listener.before_eval():
                return
            try:
                evaluator.evaluate(newest, final=is_final)
            except (tf.errors.OpError, ValueError):
                if watcher.pass_over_if_unusable(newest):
                    continue
                raise
            result = _EvalResult("evaluated", evaluator.metrics, newest, evaluator.exports)
            if not listener.after_eval(result):
                return
        elif is_over and evaluator.checkpoint:
            evaluator.export_as_final(only_final_exporters=False)
        elif is_over:
            log.warning("Training is over, and left no checkpoint in %s.", directory)
            return
        else:
            chief_deadline.check()
            time.sleep(storage.poll_interval_secs(directory, _LOCAL_POLL_SECS))
