"""Hooks that end training when a condition holds, usually one on the evaluations so far."""

import operator
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..checkpoints.optional import mark_optional
from ..core import EstimatorV1
from ..distribute.placement import is_synchronous
from ..loop.events import read_evaluations
from ..loop.runner import Hook
from ..paths import PathLike, as_text
from .specs import check_callable, check_type

log = tf.get_logger()

Better = Callable[[float, float], bool]


class _Ask(Hook):
    """Asks `should_stop` after the first step, and then whenever `timer` says so."""

    def __init__(self, should_stop: Callable[[], bool], timer: Any, *, raises_flag: bool) -> None:
        self._should_stop = should_stop
        self._timer = timer
        self._raises_flag = raises_flag

    def begin(self) -> None:
        self._timer.reset()
        self._step = v1.train.get_global_step().read_value()
        self._lower_flag, self._raise_flag = [], []
        if self._raises_flag:
            flag = _stop_flag()
            self._lower_flag, self._raise_flag = (tf.group(flag.assign(x)) for x in (False, True))

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        session.run(self._lower_flag)

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._step)

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: Any) -> None:
        # The fetched step may be the one from before the update.
        if not self._timer.should_trigger_for_step(run_values.results + 1):
            return
        step = run_context.session.run(self._step)
        if self._timer.should_trigger_for_step(step):
            self._timer.update_last_triggered_step(step)
            if self._should_stop():
                log.info("Stopping early, at step %d.", step)
                run_context.session.run(self._raise_flag)
                run_context.request_stop()


class _Follow(Hook):
    """Stops an asynchronous worker when the chief raises the flag."""

    def begin(self) -> None:
        self._flag = _stop_flag().read_value()

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        self._stale = session.run(self._flag)  # Restored, and about to be lowered by the chief.

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._flag)

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: Any) -> None:
        self._stale = self._stale and run_values.results
        if run_values.results and not self._stale:
            run_context.request_stop()


def _stop_flag() -> tf.Variable:
    with v1.variable_scope("signal_early_stopping", reuse=v1.AUTO_REUSE):
        zero = v1.zeros_initializer()
        return mark_optional(v1.get_variable("STOP", [], tf.bool, zero, trainable=False))


def make_early_stopping_hook(
    estimator: EstimatorV1,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> Hook:
    """A hook that stops training, on all workers, once `should_stop_fn()` is true.

        hook = make_early_stopping_hook(model, lambda: os.path.exists("enough"))

    The function is called after the first step, and then at one of the two intervals. To go by
    steps, also pass `run_every_secs=None`.
    """
    check_type(estimator, EstimatorV1, "estimator")
    check_callable(should_stop_fn, "should_stop_fn")
    if (run_every_secs is None) == (run_every_steps is None):
        raise ValueError(
            "Exactly one of `run_every_secs` (60 by default) and `run_every_steps` must be None. "
            f"Received: {run_every_secs}, {run_every_steps}"
        )
    synchronous = is_synchronous(estimator.config)
    if not (synchronous or estimator.config.is_chief):
        return _Follow()
    timer = v1.train.SecondOrStepTimer(run_every_secs, run_every_steps)
    return _Ask(should_stop_fn, timer, raises_flag=not synchronous)


def stop_if_higher_hook(
    estimator: EstimatorV1,
    metric_name: str,
    threshold: float,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> Hook:
    """A hook that stops training once an evaluation has a metric above `threshold`.

        hook = stop_if_higher_hook(model, "accuracy", 0.99)

    It reads the summaries in `eval_dir`, by default `estimator.eval_dir()`, and passes over those
    before the step `min_steps`. The intervals are as for `make_early_stopping_hook`.
    """
    history = _History(estimator, metric_name, eval_dir, min_steps, operator.gt)
    return history.hook(history.passed, threshold, run_every_secs, run_every_steps)


def stop_if_lower_hook(
    estimator: EstimatorV1,
    metric_name: str,
    threshold: float,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> Hook:
    """`stop_if_higher_hook` for a metric that should fall below `threshold`."""
    history = _History(estimator, metric_name, eval_dir, min_steps, operator.lt)
    return history.hook(history.passed, threshold, run_every_secs, run_every_steps)


def stop_if_no_increase_hook(
    estimator: EstimatorV1,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> Hook:
    """A hook that stops training once a metric has had no new high for so many steps.

    The other arguments are as for `stop_if_higher_hook`.
    """
    history = _History(estimator, metric_name, eval_dir, min_steps, operator.gt)
    return history.hook(
        history.stalled, max_steps_without_increase, run_every_secs, run_every_steps
    )


def stop_if_no_decrease_hook(
    estimator: EstimatorV1,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: PathLike | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> Hook:
    """`stop_if_no_increase_hook` for a metric that should keep reaching new lows."""
    history = _History(estimator, metric_name, eval_dir, min_steps, operator.lt)
    return history.hook(
        history.stalled, max_steps_without_decrease, run_every_secs, run_every_steps
    )


def read_eval_metrics(eval_dir: PathLike) -> dict[int, dict[str, float]]:
    """The scalar metrics that are summarized in a folder, by global step, in order."""
    by_step: dict[int, dict[str, float]] = {}
    for result in read_evaluations(as_text(eval_dir, "eval_dir")):
        by_step.setdefault(int(result.pop("global_step")), {}).update(result)
    return dict(sorted(by_step.items()))


class _History:
    """One metric over the evaluations so far. `better(a, b)` says whether `a` improves on `b`."""

    def __init__(
        self, estimator: EstimatorV1, name: str, folder: PathLike | None, first: int, better: Better
    ) -> None:
        check_type(estimator, EstimatorV1, "estimator")
        self._estimator = estimator
        self._name = name
        self._folder = as_text(folder or estimator.eval_dir(), "eval_dir")
        self._first_step = first
        self._better = better

    def hook(self, test: Callable[[Any], bool], limit: float, *intervals: Any) -> Hook:
        return make_early_stopping_hook(self._estimator, lambda: test(limit), *intervals)

    def passed(self, threshold: float) -> bool:
        return any(self._better(value, threshold) for _, value in self._read())

    def stalled(self, patience: int) -> bool:
        best: tuple[int, float] | None = None
        for step, value in self._read():
            if best is None or self._better(value, best[1]):
                best = (step, value)
            if step - best[0] >= patience:
                return True
        return False

    def _read(self) -> list[tuple[int, float]]:
        results = read_eval_metrics(self._folder)
        found = [(step, r[self._name]) for step, r in results.items() if self._name in r]
        if results and not found:
            raise KeyError(
                f"Early stopping goes by {self._name!r}, but the evaluations in {self._folder} "
                f"have only {sorted(set().union(*results.values()))}."
            )
        return [(step, value) for step, value in found if step >= self._first_step]
