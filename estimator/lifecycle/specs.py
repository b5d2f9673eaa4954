"""The two halves of a job, as `train_and_evaluate` takes them."""

import collections
from collections.abc import Iterable
from typing import Any, TypeAlias

import tensorflow as tf

from ..core.model import InputFn
from ..core.training import check_step_count
from ..loop.runner import Hook
from ..spec import check_all, check_hooks
from .exporters import Exporter

Listener: TypeAlias = tf.compat.v1.train.CheckpointSaverListener


class TrainSpec(collections.namedtuple("TrainSpec", "input_fn max_steps hooks saving_listeners")):
    """What to train on, and for how long. The fields are arguments of `Estimator.train`."""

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


class EvalSpec(
    collections.namedtuple(
        "EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs"
    )
):
    """What to evaluate on, how often, and what to export afterwards.

    Args:
        input_fn, steps, name, hooks: As for `Estimator.evaluate`.
        exporters: One `Exporter` or several. Each writes under `model_dir/export/<its name>`.
        start_delay_secs: How long a cluster's evaluator waits before its first evaluation.
        throttle_secs: The least time from the start of one evaluation to that of the next. The
            last checkpoint is evaluated regardless.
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
        waits = {"start_delay_secs": start_delay_secs, "throttle_secs": throttle_secs}
        for field, seconds in waits.items():
            if seconds < 0:
                raise ValueError(f"`{field}` must be 0 or more. Received: {seconds}")
        return super().__new__(
            cls, input_fn, steps, name, check_hooks(hooks), _checked(exporters), *waits.values()
        )


def check_callable(value: Any, name: str) -> None:
    if not callable(value):
        raise TypeError(f"`{name}` must be a function. Received: {value!r}")


def check_type(value: Any, kind: type, name: str) -> None:
    if not isinstance(value, kind):
        public = kind.__name__.removesuffix("V1")
        raise TypeError(f"`{name}` must be a tf.estimator.{public}. Received: {value!r}")


def _checked(given: Exporter | Iterable[Exporter] | None) -> tuple[Exporter, ...]:
    exporters = check_all([given] if isinstance(given, Exporter) else given, Exporter, "exporters")
    names = [exporter.name for exporter in exporters]
    if not all(name and isinstance(name, str) and names.count(name) == 1 for name in names):
        raise ValueError(
            f"Each exporter needs a name of its own, which becomes a folder's. Received: {names}"
        )
    return exporters
