"""Hooks that watch training, and hooks that end it."""

import datetime
import math
import time
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from ..paths import PathLike, as_text
from .checks import check_count, check_graph_mode
from .graphs import group, once_for_all_replicas, variables_behind
from .variables import copies

_Hook: TypeAlias = tf.compat.v1.train.SessionRunHook
_RunContext: TypeAlias = tf.compat.v1.train.SessionRunContext
_RunValues: TypeAlias = tf.compat.v1.train.SessionRunValues


class TrainingMetricsHook(_Hook):
    """Updates streaming metrics with every training batch, and reports them at intervals.

        watch = TrainingMetricsHook(lambda: {"auc": v1.metrics.auc(labels, probabilities)})
        EstimatorSpec(..., training_hooks=[watch])

    Create it with the model, in every replica, and give it to every worker. Synchronous workers
    report on all their batches together; with parameter servers, each reports on its own.

    Args:
        metric_fn: Returns a dict of `(value, update_op)` pairs.
        every_n_batches: How many runs of the train op lie between two reports.
        cumulative: Whether a report covers all batches so far, not those since the last one.
        output_dir: Where to write the scalar ones as summaries, besides logging them.

    Attributes:
        latest: The values in the last report, by name.

    Raises:
        TypeError: If `metric_fn` is not a function that returns such pairs.
        ValueError: If `every_n_batches` is less than 1.
        RuntimeError: If created eagerly.
    """

    def __init__(
        self,
        metric_fn: Callable[[], Mapping[str, tuple[tf.Tensor, tf.Operation]]],
        *,
        every_n_batches: int = 100,
        cumulative: bool = False,
        output_dir: PathLike | None = None,
    ) -> None:
        check_graph_mode("recipes.TrainingMetricsHook")
        check_count("every_n_batches", every_n_batches)
        if not callable(metric_fn):
            raise TypeError(f"metric_fn must be a function that builds metrics. Got {metric_fn!r}.")
        # The metrics' variables go on this worker. On a parameter server, all would share them.
        with tf.device(tf.no_op().device):
            metrics = metric_fn()
        for name, pair in metrics.items():
            if not isinstance(pair, tuple) or len(pair) != 2:
                raise TypeError(
                    f"The metric {name!r} must be a (value, update_op) pair, as the functions in "
                    f"tf.compat.v1.metrics return. Got {pair!r}."
                )
        self.latest: dict[str, np.ndarray] = {}
        self._every, self._batches = every_n_batches, 0
        self._output_dir = None if output_dir is None else as_text(output_dir, "output_dir")
        self._step = tf.compat.v1.train.get_or_create_global_step()
        self._values = {name: copies(value)[0] for name, (value, _) in metrics.items()}
        # Only the first replica's hook is used, so it takes over the updates of all.
        self._update = once_for_all_replicas(group, [update for _, update in metrics.values()])
        state = variables_behind(self._values.values(), tf.compat.v1.local_variables())
        self._reset = [] if cumulative else [variable.initializer for variable in state]

    def before_run(self, run_context: _RunContext) -> tf.compat.v1.train.SessionRunArgs:
        """Asks for the metrics to be updated with this batch.

        Args:
            run_context: The run that is about to start.

        Returns:
            The update op, to run along with the train op.
        """
        return tf.compat.v1.train.SessionRunArgs(self._update)

    def after_run(self, run_context: _RunContext, run_values: _RunValues) -> None:
        """Reports the metrics, if this batch completes an interval.

        Args:
            run_context: The run that has just finished.
            run_values: Its results, which are not used.
        """
        self._batches += 1
        if self._batches % self._every:
            return
        step, self.latest = run_context.session.run([self._step, self._values])
        run_context.session.run(self._reset)
        shown = ", ".join(f"{name} = {value}" for name, value in self.latest.items())
        tf.get_logger().info("Training metrics at step %d: %s", step, shown)
        if self._output_dir is not None:
            summary = tf.compat.v1.Summary()
            for name, value in self.latest.items():
                if np.ndim(value) == 0:
                    summary.value.add(tag=name, simple_value=value)
            with run_context.session.graph.as_default():
                writer = tf.compat.v1.summary.FileWriterCache.get(self._output_dir)
            writer.add_summary(summary, step)
            writer.flush()


class _StopWhen(_Hook):
    """Stops once `condition()` is true. With a strategy, all workers stop if any one finds so."""

    def __init__(
        self, reason: str, condition: Callable[[], bool], strategy: tf.distribute.Strategy | None
    ) -> None:
        self._reason, self._condition, self._strategy = reason, condition, strategy

    def begin(self) -> None:
        if (strategy := self._strategy) is not None:
            self._vote = tf.compat.v1.placeholder(tf.float32, [])
            with strategy.scope():
                votes = strategy.run(lambda: tf.identity(self._vote))
                self._votes = strategy.reduce(tf.distribute.ReduceOp.SUM, votes, axis=None)

    def after_run(self, run_context: _RunContext, run_values: _RunValues) -> None:
        stop = self._condition()
        if self._strategy is not None:
            stop = run_context.session.run(self._votes, {self._vote: stop}) > 0
        if stop:
            tf.get_logger().info("Stopping, since %s.", self._reason)
            run_context.request_stop()


def stop_at_deadline(
    deadline: datetime.datetime | datetime.timedelta,
    *,
    strategy: tf.distribute.Strategy | None = None,
) -> _Hook:
    """Returns a hook that ends training after the first step that finishes past `deadline`.

        model.train(input_fn, hooks=[stop_at_deadline(datetime.timedelta(hours=8))])

    Args:
        deadline: A `timedelta` from this call, or a `datetime`. A naive one is local time.
        strategy: In a loop of your own, the strategy whose synchronous workers must all stop on the
            same step. An Estimator sees to that by itself.

    Returns:
        A `SessionRunHook`.

    Raises:
        TypeError: If `deadline` is of another type.
    """
    if isinstance(deadline, datetime.timedelta):
        end = time.time() + deadline.total_seconds()
    elif isinstance(deadline, datetime.datetime):
        end = deadline.timestamp()
    else:
        raise TypeError(
            f"deadline must be a datetime.datetime or a datetime.timedelta. Got {deadline!r}."
        )
    return _StopWhen(f"it is past {time.ctime(end)}", lambda: time.time() >= end, strategy)


def stop_when_file_exists(
    path: PathLike,
    *,
    every_secs: float = 1.0,
    strategy: tf.distribute.Strategy | None = None,
) -> _Hook:
    """Returns a hook that ends training once `path` exists.

        model.train(input_fn, hooks=[stop_when_file_exists("model/STOP")])

    Args:
        path: The file to look for. It is left in place, so remove it to train again.
        every_secs: The least time between two checks.
        strategy: In a loop of your own, the strategy whose synchronous workers must all stop on the
            same step. An Estimator sees to that by itself.

    Returns:
        A `SessionRunHook`.

    Raises:
        TypeError: If `path` is not a path.
        ValueError: If `every_secs` is negative.
    """
    name, last_check = as_text(path), -math.inf
    if not every_secs >= 0:
        raise ValueError(f"every_secs must be 0 or more. Got {every_secs}.")

    def exists() -> bool:
        nonlocal last_check
        if time.monotonic() - last_check < every_secs:
            return False
        if not (found := tf.io.gfile.exists(name)):
            last_check = time.monotonic()
        return found

    return _StopWhen(f"{name} exists", exists, strategy)
