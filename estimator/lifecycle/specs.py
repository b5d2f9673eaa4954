"""The two halves of a job, as `train_and_evaluate` takes them."""

import collections
from collections.abc import Iterable
from typing import TypeAlias

import tensorflow as tf

from ..core.arguments import InputFn, check_step_count
from ..loop.hooks.base import Hook
from ..spec import check_all, check_hooks
from .exporters import Exporter

Listener: TypeAlias = tf.compat.v1.train.CheckpointSaverListener

_TrainFields = collections.namedtuple("_TrainFields", "input_fn max_steps hooks saving_listeners")
_EvalFields = collections.namedtuple(
    "_EvalFields", "input_fn steps name hooks exporters start_delay_secs throttle_secs"
)


class TrainSpec(_TrainFields):
    """What `train_and_evaluate` trains on, and for how long.

        TrainSpec(lambda: dataset().repeat(), max_steps=10_000)

    Args:
        input_fn: Returns a dataset of batches, as for `Estimator.train`.
        max_steps: The global step at which to stop. With None, training ends with the input.
        hooks: `SessionRunHook`s that see every training step, on every worker.
        saving_listeners: `CheckpointSaverListener`s to call around each save.

    Raises:
        TypeError: If `input_fn` is not callable, or a hook or listener is of another type.
        ValueError: If `max_steps` is 0 or less.
    """

    def __new__(
        cls,
        input_fn: InputFn,
        max_steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        saving_listeners: Iterable[Listener] | None = None,
    ) -> "TrainSpec":
        check_callable(input_fn, "input_fn")
        check_step_count(max_steps, "max_steps")
        listeners = check_all(saving_listeners, Listener, "saving_listeners")
        return super().__new__(cls, input_fn, max_steps, check_hooks(hooks), listeners)


class EvalSpec(_EvalFields):
    """What `train_and_evaluate` evaluates on, how often, and what it exports afterwards.

        EvalSpec(held_out, steps=None, exporters=BestExporter("best", serving_input_receiver_fn))

    Args:
        input_fn: Returns a dataset of batches, as for `Estimator.evaluate`.
        steps: How many batches each evaluation reads. With None, it reads to the end of the input.
        name: Keeps these results apart from others, in the folder `model_dir/eval_NAME`.
        hooks: `SessionRunHook`s that see every step of each evaluation.
        exporters: One `Exporter` or several. Each writes under `model_dir/export/ITS_NAME`.
        start_delay_secs: How long a cluster's evaluator waits before its first evaluation.
        throttle_secs: The least time from the start of one evaluation to the start of the next.
            The last checkpoint is evaluated regardless.

    Raises:
        TypeError: If `input_fn`, `name`, a hook or an exporter is of the wrong type.
        ValueError: If `steps` is 0 or less, a time is negative, or the names of the exporters are
            empty or not all different.
    """

    def __new__(
        cls,
        input_fn: InputFn,
        steps: int | None = 100,
        name: str | None = None,
        hooks: Iterable[Hook] | None = None,
        exporters: Exporter | Iterable[Exporter] | None = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> "EvalSpec":
        check_callable(input_fn, "input_fn")
        check_step_count(steps, "steps")
        if not isinstance(name, str | None):
            raise TypeError(f"`name` must be a string or None. Received: {name!r}")
        _check_seconds(start_delay_secs, "start_delay_secs")
        _check_seconds(throttle_secs, "throttle_secs")
        hooks, exporters = check_hooks(hooks), _check_exporters(exporters)
        return super().__new__(
            cls, input_fn, steps, name, hooks, exporters, start_delay_secs, throttle_secs
        )


def check_callable(value: object, name: str) -> None:
    """Raises `TypeError` unless the argument called `name` is callable."""
    if not callable(value):
        raise TypeError(f"`{name}` must be a function. Received: {value!r}")


def check_type(value: object, expected: type, name: str) -> None:
    """Raises `TypeError` unless the argument called `name` is of a `tf.estimator` class."""
    if not isinstance(value, expected):
        public_name = expected.__name__.removesuffix("V1")
        raise TypeError(f"`{name}` must be a tf.estimator.{public_name}. Received: {value!r}")


def _check_seconds(seconds: float, name: str) -> None:
    if seconds < 0:
        raise ValueError(f"`{name}` must be 0 or more. Received: {seconds}")


def _check_exporters(given: Exporter | Iterable[Exporter] | None) -> tuple[Exporter, ...]:
    exporters = check_all([given] if isinstance(given, Exporter) else given, Exporter, "exporters")
    names = [exporter.name for exporter in exporters]
    if not all(name and isinstance(name, str) and names.count(name) == 1 for name in names):
        raise ValueError(
            "Each of `exporters` needs a string of its own as its `name`, which becomes the name "
            f"of its folder. Received: {names}"
        )
    return exporters
