"""`tf.contrib.learn.monitors`, of which programs use the one that evaluates during training."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from ....loop.hooks.save_in_flight import wait_for_own_saves
from .specs import Arrays

Hook: TypeAlias = v1.train.SessionRunHook


class ValidationMonitor(Hook):
    """Evaluates each new checkpoint during training, and can stop when a metric stops improving.

    Args:
        x: As for `tf.contrib.learn.Estimator.evaluate`.
        y: As for that method.
        input_fn: As for that method.
        batch_size: As for that method.
        eval_steps: Its `steps`.
        every_n_steps: Steps between checks for a new checkpoint.
        metrics: As for that method.
        hooks: As for that method.
        early_stopping_rounds: How many steps training may go on without an improvement.
        early_stopping_metric: The metric that has to improve.
        early_stopping_metric_minimize: Whether lower is better.
        name: The suffix of the folder for the results.
        check_interval_secs: The least time between two checks.

    Attributes:
        best_step: The step at which the metric was best.
        best_value: Its value then.
        best_metrics: All the metrics then.
        early_stopped: Whether this monitor ended training.
    """

    def __init__(
        self,
        x: Arrays | None = None,
        y: Arrays | None = None,
        input_fn: Callable[..., Any] | None = None,
        batch_size: int | None = None,
        eval_steps: int | None = None,
        every_n_steps: int = 100,
        metrics: Mapping[str, Any] | None = None,
        hooks: Sequence[Hook] | None = None,
        early_stopping_rounds: int | None = None,
        early_stopping_metric: str = "loss",
        early_stopping_metric_minimize: bool = True,
        name: str | None = None,
        check_interval_secs: float = 5,
    ) -> None:
        if x is None and input_fn is None:
            raise ValueError("A ValidationMonitor needs `x` or `input_fn`.")
        older = {"x": x, "y": y, "batch_size": batch_size, "metrics": metrics}
        self._arguments: dict[str, object] = {
            "input_fn": input_fn,
            "steps": eval_steps,
            "hooks": hooks,
            "name": name,
        }
        self._arguments |= {key: value for key, value in older.items() if value is not None}
        self._every_n_steps, self._check_interval_secs = every_n_steps, check_interval_secs
        self._patience, self._metric = early_stopping_rounds, early_stopping_metric
        self._sign = 1 if early_stopping_metric_minimize else -1
        self._estimator: Any = None
        self._evaluated: str | None = None
        self._last_check_step, self._last_check_time = 0, -float("inf")
        self.best_step: int | None = None
        self.best_value: float | None = None
        self.best_metrics: dict[str, Any] | None = None
        self.early_stopped = False

    def set_estimator(self, estimator: Any) -> None:
        """Tells the monitor what to evaluate.

        Args:
            estimator: An Estimator of `tf.estimator` or of `tf.contrib.learn`.
        """
        self._estimator = estimator

    def begin(self) -> None:
        """Checks that there is an Estimator."""
        if self._estimator is None:
            raise ValueError("Pass a ValidationMonitor through replace_monitors_with_hooks first.")
        self._global_step = v1.train.get_global_step()

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        """Evaluates, if a check is due and finds a new checkpoint.

        Args:
            run_context: The step's context.
            run_values: Unused.
        """
        if time.monotonic() - self._last_check_time <= self._check_interval_secs:
            return
        step = int(run_context.session.run(self._global_step))
        if step < self._last_check_step + self._every_n_steps:
            return
        self._last_check_step, self._last_check_time = step, time.monotonic()
        wait_for_own_saves()
        latest = tf.train.latest_checkpoint(self._estimator.model_dir)
        if latest in (None, self._evaluated):
            return
        self._evaluated = latest
        results = self._estimator.evaluate(**self._arguments)
        if self._patience is not None and self._has_stalled(step, results, self._patience):
            v1.logging.info("Stopping: %s was best at step %s.", self._metric, self.best_step)
            self.early_stopped = True
            run_context.request_stop()

    def _has_stalled(self, step: int, results: dict[str, Any], patience: int) -> bool:
        if self._metric not in results:
            raise ValueError(
                f"`early_stopping_metric` must be one of {sorted(results)}, not {self._metric!r}."
            )
        value = results[self._metric]
        if self.best_value is None or self._sign * value < self._sign * self.best_value:
            self.best_step, self.best_value, self.best_metrics = step, value, results
        return step - (self.best_step or 0) >= patience


def replace_monitors_with_hooks(
    monitors_or_hooks: Sequence[Hook] | None, estimator: Any
) -> list[Hook]:
    """Makes monitors ready to be passed to `train` as hooks.

    Args:
        monitors_or_hooks: Hooks and `ValidationMonitor`s.
        estimator: The Estimator that the monitors evaluate.

    Returns:
        The hooks.
    """
    hooks = list(monitors_or_hooks or ())
    for hook in hooks:
        if isinstance(hook, ValidationMonitor):
            hook.set_estimator(estimator)
    return hooks
