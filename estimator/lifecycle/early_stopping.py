"""Hooks that end training when a condition holds, usually one on the evaluations so far."""

import functools
import operator
from collections.abc import Callable

import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from ..checkpoints.optional import mark_optional
from ..core import EstimatorV1
from ..distribute.cluster import is_synchronous
from ..loop.events import read_evaluations
from ..paths import PathLike, as_text
from .specs import check_callable, check_type


def make_early_stopping_hook(
    estimator: EstimatorV1,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Returns a hook that stops training, on all workers, once a function returns True.

        hook = make_early_stopping_hook(model, lambda: os.path.exists("enough"))

    Args:
        estimator: The Estimator that trains.
        should_stop_fn: Takes no arguments and returns whether to stop. It is called after the
            first step, and then at the given interval.
        run_every_secs: The time between two calls. Pass None to count steps instead.
        run_every_steps: The number of steps between two calls.

    Returns:
        A hook to pass to `TrainSpec` or `Estimator.train`, on every worker.

    Raises:
        TypeError: If `estimator` is not an Estimator, or `should_stop_fn` is not callable.
        ValueError: Unless exactly one of `run_every_secs` and `run_every_steps` is None.
    """
    check_type(estimator, EstimatorV1, "estimator")
    check_callable(should_stop_fn, "should_stop_fn")
    if (run_every_secs is None) == (run_every_steps is None):
        raise ValueError(
            "Exactly one of `run_every_secs` (60 by default) and `run_every_steps` must be None. "
            f"Received: {run_every_secs}, {run_every_steps}"
        )
    if is_synchronous(estimator.config):
        # Synchronous workers all stop as soon as one of them does, so they need no flag.
        return _StopOnPredicateHook(
            should_stop_fn, run_every_secs, run_every_steps, raises_flag=False
        )
    if estimator.config.is_chief:
        return _StopOnPredicateHook(should_stop_fn, run_every_secs, run_every_steps)
    return _CheckForStoppingHook()


def stop_if_higher_hook(
    estimator: EstimatorV1,
    metric_name: str,
    threshold: float,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Returns a hook that stops training once an evaluation has a metric above a threshold.

        hook = stop_if_higher_hook(model, "accuracy", 0.99)

    Args:
        estimator: The Estimator that trains.
        metric_name: The metric's key in the results of `evaluate`.
        threshold: The value that the metric must exceed.
        eval_dir: The folder with the evaluations' event files. By default, `estimator.eval_dir()`.
        min_steps: Evaluations before this global step are ignored.
        run_every_secs: The time between two checks. Pass None to count steps instead.
        run_every_steps: The number of steps between two checks.

    Returns:
        A hook to pass to `TrainSpec` or `Estimator.train`, on every worker. It raises `KeyError`
        if there are evaluations but none has the metric.

    Raises:
        TypeError: If `estimator` is not an Estimator.
        ValueError: Unless exactly one of `run_every_secs` and `run_every_steps` is None.
    """
    metric = _MetricHistory(estimator, metric_name, eval_dir, min_steps, operator.gt)
    should_stop_fn = functools.partial(metric.has_passed, threshold)
    return make_early_stopping_hook(estimator, should_stop_fn, run_every_secs, run_every_steps)


def stop_if_lower_hook(
    estimator: EstimatorV1,
    metric_name: str,
    threshold: float,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Returns a hook that stops training once an evaluation has a metric below a threshold.

        hook = stop_if_lower_hook(model, "loss", 0.01)

    Args:
        estimator: The Estimator that trains.
        metric_name: The metric's key in the results of `evaluate`.
        threshold: The value that the metric must fall below.
        eval_dir: The folder with the evaluations' event files. By default, `estimator.eval_dir()`.
        min_steps: Evaluations before this global step are ignored.
        run_every_secs: The time between two checks. Pass None to count steps instead.
        run_every_steps: The number of steps between two checks.

    Returns:
        A hook to pass to `TrainSpec` or `Estimator.train`, on every worker. It raises `KeyError`
        if there are evaluations but none has the metric.

    Raises:
        TypeError: If `estimator` is not an Estimator.
        ValueError: Unless exactly one of `run_every_secs` and `run_every_steps` is None.
    """
    metric = _MetricHistory(estimator, metric_name, eval_dir, min_steps, operator.lt)
    should_stop_fn = functools.partial(metric.has_passed, threshold)
    return make_early_stopping_hook(estimator, should_stop_fn, run_every_secs, run_every_steps)


def stop_if_no_increase_hook(
    estimator: EstimatorV1,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Returns a hook that stops training once a metric has stopped reaching new highs.

        hook = stop_if_no_increase_hook(model, "accuracy", 10_000)

    Args:
        estimator: The Estimator that trains.
        metric_name: The metric's key in the results of `evaluate`.
        max_steps_without_increase: Training stops at an evaluation that comes this many steps or
            more after the highest so far.
        eval_dir: The folder with the evaluations' event files. By default, `estimator.eval_dir()`.
        min_steps: Evaluations before this global step are ignored.
        run_every_secs: The time between two checks. Pass None to count steps instead.
        run_every_steps: The number of steps between two checks.

    Returns:
        A hook to pass to `TrainSpec` or `Estimator.train`, on every worker. It raises `KeyError`
        if there are evaluations but none has the metric.

    Raises:
        TypeError: If `estimator` is not an Estimator.
        ValueError: Unless exactly one of `run_every_secs` and `run_every_steps` is None.
    """
    metric = _MetricHistory(estimator, metric_name, eval_dir, min_steps, operator.gt)
    should_stop_fn = functools.partial(metric.has_stalled, max_steps_without_increase)
    return make_early_stopping_hook(estimator, should_stop_fn, run_every_secs, run_every_steps)


def stop_if_no_decrease_hook(
    estimator: EstimatorV1,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Returns a hook that stops training once a metric has stopped reaching new lows.

        hook = stop_if_no_decrease_hook(model, "loss", 10_000)

    Args:
        estimator: The Estimator that trains.
        metric_name: The metric's key in the results of `evaluate`.
        max_steps_without_decrease: Training stops at an evaluation that comes this many steps or
            more after the lowest so far.
        eval_dir: The folder with the evaluations' event files. By default, `estimator.eval_dir()`.
        min_steps: Evaluations before this global step are ignored.
        run_every_secs: The time between two checks. Pass None to count steps instead.
        run_every_steps: The number of steps between two checks.

    Returns:
        A hook to pass to `TrainSpec` or `Estimator.train`, on every worker. It raises `KeyError`
        if there are evaluations but none has the metric.

    Raises:
        TypeError: If `estimator` is not an Estimator.
        ValueError: Unless exactly one of `run_every_secs` and `run_every_steps` is None.
    """
    metric = _MetricHistory(estimator, metric_name, eval_dir, min_steps, operator.lt)
    should_stop_fn = functools.partial(metric.has_stalled, max_steps_without_decrease)
    return make_early_stopping_hook(estimator, should_stop_fn, run_every_secs, run_every_steps)


def read_eval_metrics(eval_dir: PathLike) -> dict[int, dict[str, float]]:
    """Reads the results of past evaluations from their event files.

    Args:
        eval_dir: The folder with the event files, such as `estimator.eval_dir()`.

    Returns:
        The scalar metrics of each evaluated global step, in the order of the steps.
    """
    folder = as_text(eval_dir, "eval_dir")
    by_step: dict[int, dict[str, float]] = {}
    for result in storage.retry(lambda: read_evaluations(folder), folder):
        by_step.setdefault(int(result.pop("global_step")), {}).update(result)
    return dict(sorted(by_step.items()))


class _MetricHistory:
    """One metric over the evaluations so far. `is_better(a, b)` says whether `a` beats `b`."""

    def __init__(
        self,
        estimator: EstimatorV1,
        name: str,
        eval_dir: PathLike | None,
        min_steps: int,
        is_better: Callable[[float, float], bool],
    ) -> None:
        check_type(estimator, EstimatorV1, "estimator")
        self._name = name
        self._eval_dir = as_text(eval_dir, "eval_dir") if eval_dir else estimator.eval_dir()
        self._min_steps = min_steps
        self._is_better = is_better

    def has_passed(self, threshold: float) -> bool:
        """Whether any value was better than `threshold`."""
        return any(self._is_better(value, threshold) for value in self._values_by_step().values())

    def has_stalled(self, patience_steps: int) -> bool:
        """Whether the best value ever went unbeaten for `patience_steps`."""
        values = self._values_by_step()
        best_step = min(values, default=0)
        for step, value in values.items():
            if self._is_better(value, values[best_step]):
                best_step = step
            if step - best_step >= patience_steps:
                return True
        return False

    def _values_by_step(self) -> dict[int, float]:
        results = read_eval_metrics(self._eval_dir)
        known_names = set().union(*results.values())
        if results and self._name not in known_names:
            raise KeyError(
                f"Early stopping has the `metric_name` {self._name!r}, but the evaluations in "
                f"{self._eval_dir} have only {sorted(known_names)}."
            )
        return {
            step: metrics[self._name]
            for step, metrics in results.items()
            if step >= self._min_steps and self._name in metrics
        }


class _StopOnPredicateHook(v1.train.SessionRunHook):
    """Calls `should_stop_fn` after the first step and then at intervals, and stops if it says so.

    With `raises_flag`, it also sets the variable that `_CheckForStoppingHook` watches.
    """

    def __init__(
        self,
        should_stop_fn: Callable[[], bool],
        run_every_secs: float | None = 60,
        run_every_steps: int | None = None,
        *,
        raises_flag: bool = True,
    ) -> None:
        self._should_stop = should_stop_fn
        self._timer = v1.train.SecondOrStepTimer(run_every_secs, run_every_steps)
        self._raises_flag = raises_flag

    def begin(self) -> None:
        self._timer.reset()
        self._global_step = v1.train.get_global_step().read_value()
        self._lower_flag, self._raise_flag = [], []
        if self._raises_flag:
            flag = _stop_flag()
            self._lower_flag = tf.group(flag.assign(False))
            self._raise_flag = tf.group(flag.assign(True))

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        # The checkpoint of a run that was stopped early holds a raised flag.
        session.run(self._lower_flag)

    def before_run(self, run_context: v1.train.SessionRunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._global_step)

    def after_run(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        # The fetched step may be from before this run's update, so it is read again if it is close.
        if not self._timer.should_trigger_for_step(run_values.results + 1):
            return
        step = run_context.session.run(self._global_step)
        if self._timer.should_trigger_for_step(step):
            self._timer.update_last_triggered_step(step)
            if self._should_stop():
                tf.get_logger().info("Stopping early, at step %d.", step)
                run_context.session.run(self._raise_flag)
                run_context.request_stop()


class _CheckForStoppingHook(v1.train.SessionRunHook):
    """Stops an asynchronous worker when the chief raises the flag."""

    def begin(self) -> None:
        self._flag = _stop_flag().read_value()

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        # A flag that is already up came from the checkpoint, and the chief is about to lower it.
        self._has_seen_it_down = not session.run(self._flag)

    def before_run(self, run_context: v1.train.SessionRunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._flag)

    def after_run(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        is_raised = run_values.results
        if not is_raised:
            self._has_seen_it_down = True
        elif self._has_seen_it_down:
            run_context.request_stop()


def _stop_flag() -> tf.Variable:
    """The variable through which the chief tells asynchronous workers to stop."""
    with v1.variable_scope("signal_early_stopping", reuse=v1.AUTO_REUSE):
        flag = v1.get_variable("STOP", [], tf.bool, v1.zeros_initializer(), trainable=False)
    return mark_optional(flag)


# Stored pickles know the two hooks by these names.
_Ask, _Follow = _StopOnPredicateHook, _CheckForStoppingHook
