"""`tf.contrib.learn.Experiment` and `learn_runner`, the forerunners of `train_and_evaluate`."""

import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ....calling import fn_args
from ....config import RunConfig
from ....core import EstimatorV1
from .estimator import Estimator, Hooks, InputFn, Metrics
from .exporting import ExportStrategy
from .monitors import ValidationMonitor, replace_monitors_with_hooks

Results = dict[str, Any]
Strategies = ExportStrategy | Sequence[ExportStrategy] | None


class Experiment:
    """An Estimator with its inputs. Each method is a schedule that one task of a job can run.

    Args:
        estimator: An Estimator of `tf.estimator` or of `tf.contrib.learn`.
        train_input_fn: The input for training.
        eval_input_fn: The input for evaluation.
        eval_metrics: More metrics, for a `tf.contrib.learn.Estimator` only.
        train_steps: The global step at which training ends. None means never.
        eval_steps: How many batches an evaluation takes. None means all.
        train_monitors: Hooks and `ValidationMonitor`s for training.
        eval_hooks: Hooks for evaluation.
        local_eval_frequency: The `min_eval_frequency` of `local_run`.
        eval_delay_secs: How long `evaluate` and `continuous_eval` wait before they start.
        continuous_eval_throttle_secs: The least time between evaluations in `continuous_eval`.
        min_eval_frequency: Steps between looks for a new checkpoint in `train_and_evaluate`. 0
            evaluates only at the end. The default is 1.
        delay_workers_by_global_step: Whether workers join in by global step, and not by the clock.
        export_strategies: What to export after an evaluation.
        train_steps_per_iteration: The steps in each turn of `continuous_train_and_eval`.
        checkpoint_and_export: Whether `train_and_evaluate` evaluates and exports at each save.
        saving_listeners: `CheckpointSaverListener`s, for a `tf.estimator.Estimator` only.
        check_interval_secs: The least time between looks for a new checkpoint.

    Raises:
        ValueError: If an argument is not for this kind of Estimator.
    """

    def __init__(
        self,
        estimator: EstimatorV1 | Estimator,
        train_input_fn: InputFn,
        eval_input_fn: InputFn,
        eval_metrics: Metrics | None = None,
        train_steps: int | None = None,
        eval_steps: int | None = 100,
        train_monitors: Hooks | None = None,
        eval_hooks: Hooks | None = None,
        local_eval_frequency: int | None = None,
        eval_delay_secs: float = 120,
        continuous_eval_throttle_secs: float = 60,
        min_eval_frequency: int | None = None,
        delay_workers_by_global_step: bool = False,
        export_strategies: Strategies = None,
        train_steps_per_iteration: int | None = None,
        checkpoint_and_export: bool = False,
        saving_listeners: Sequence[v1.train.CheckpointSaverListener] | None = None,
        check_interval_secs: float = 5,
    ) -> None:
        if not isinstance(estimator, (EstimatorV1, Estimator)):
            raise ValueError(f"`estimator` must be an Estimator. Received: {estimator!r}")
        if isinstance(estimator, EstimatorV1) and eval_metrics is not None:
            raise ValueError("`eval_metrics` is for contrib's Estimator. Use `eval_metric_ops`.")
        if isinstance(estimator, Estimator) and (saving_listeners or checkpoint_and_export):
            raise ValueError("`saving_listeners` and `checkpoint_and_export` need tf.estimator's.")
        self.estimator, self.eval_metrics = estimator, eval_metrics
        self.train_steps, self.eval_steps = train_steps, eval_steps
        self._train_input_fn, self._eval_input_fn = train_input_fn, eval_input_fn
        self._train_monitors, self._eval_hooks = list(train_monitors or ()), list(eval_hooks or ())
        self._local_eval_frequency = local_eval_frequency
        self._eval_delay_secs = eval_delay_secs
        self._continuous_eval_throttle_secs = continuous_eval_throttle_secs
        self._min_eval_frequency = 1 if min_eval_frequency is None else min_eval_frequency
        self._delay_workers_by_global_step = delay_workers_by_global_step
        self._export_strategies = _as_list(export_strategies)
        self._train_steps_per_iteration = train_steps_per_iteration
        self._checkpoint_and_export = checkpoint_and_export
        self._saving_listeners = list(saving_listeners or ())
        self._check_interval_secs = check_interval_secs

    def extend_train_hooks(self, additional_hooks: Hooks) -> None:
        """Adds to `train_monitors`.

        Args:
            additional_hooks: The hooks to add.
        """
        self._train_monitors += additional_hooks

    def reset_export_strategies(self, new_export_strategies: Strategies = None) -> Strategies:
        """Replaces `export_strategies`.

        Args:
            new_export_strategies: The new ones.

        Returns:
            The old ones.
        """
        old, self._export_strategies = self._export_strategies, _as_list(new_export_strategies)
        return old

    def train(self, delay_secs: float | None = None) -> EstimatorV1 | Estimator:
        """Trains until `train_steps`. In a cluster, it starts this task's server first.

        Args:
            delay_secs: How long to wait. By default, each worker waits 5 seconds more than the
                last, up to a minute.

        Returns:
            The Estimator.
        """
        return self._join_and_train(delay_secs)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> Results:
        """Evaluates the latest checkpoint.

        Args:
            delay_secs: How long to wait first. The default is `eval_delay_secs`.
            name: The suffix of the folder for the results. The default is `one_pass`.

        Returns:
            The metrics.
        """
        time.sleep(self._eval_delay_secs if delay_secs is None else delay_secs)
        return self._evaluate(name or "one_pass")

    def train_and_evaluate(self) -> tuple[Results, list[Any]]:
        """Trains, evaluates new checkpoints on the way, and then evaluates and exports the last.

        Returns:
            The last metrics, and the result of each export.
        """
        return self._train_and_evaluate(self._min_eval_frequency)

    def local_run(self) -> tuple[Results, list[Any]]:
        """`train_and_evaluate`, with `local_eval_frequency` for `min_eval_frequency`.

        Returns:
            The last metrics, and the result of each export.
        """
        return self._train_and_evaluate(self._local_eval_frequency)

    def continuous_train_and_eval(
        self, continuous_eval_predicate_fn: Callable[..., bool] | None = None
    ) -> tuple[Results | None, list[Any]]:
        """Trains and evaluates in turns, until `train_steps`, and exports after each turn.

        Args:
            continuous_eval_predicate_fn: Says whether to take another turn, given the last metrics
                and, if it names it, `checkpoint_path`. Both are None at first.

        Returns:
            The last metrics, and the result of each of the last exports.
        """
        tenth = None if self.train_steps is None else max(1, self.train_steps // 10)
        steps = self._train_steps_per_iteration or tenth or 1000
        results: Results | None = None
        checkpoint, exports = None, []
        while _goes_on(continuous_eval_predicate_fn, results, checkpoint) and not self._ended(
            results
        ):
            self._train(steps=steps)
            checkpoint = tf.train.latest_checkpoint(self.estimator.model_dir)
            results = self._evaluate("one_pass", checkpoint)
            exports = self._export(results, checkpoint)
        return results, exports

    def continuous_eval(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        evaluate_checkpoint_only_once: bool = True,
        continuous_eval_predicate_fn: Callable[..., bool] | None = None,
        name: str = "continuous",
    ) -> None:
        """Evaluates and exports the checkpoints that another task writes, until `train_steps`.

        Args:
            delay_secs: How long to wait first. The default is `eval_delay_secs`.
            throttle_delay_secs: The default is `continuous_eval_throttle_secs`.
            evaluate_checkpoint_only_once: Whether to wait for a new checkpoint each time.
            continuous_eval_predicate_fn: As for `continuous_train_and_eval`.
            name: The suffix of the folder for the results.
        """
        time.sleep(self._eval_delay_secs if delay_secs is None else delay_secs)
        if throttle_delay_secs is None:
            throttle_delay_secs = self._continuous_eval_throttle_secs
        results, checkpoint = None, None
        while _goes_on(continuous_eval_predicate_fn, results, checkpoint):
            next_turn = time.monotonic() + throttle_delay_secs
            latest = tf.train.latest_checkpoint(self.estimator.model_dir)
            if latest and (latest != checkpoint or not evaluate_checkpoint_only_once):
                results, checkpoint = self._evaluate(name, latest), latest
                self._export(results, checkpoint)
            if self._ended(results):
                return
            time.sleep(max(0, next_turn - time.monotonic()))

    def run_std_server(self) -> None:
        """Serves variables as a parameter server. It never returns."""
        self._start_server().join()

    def test(self) -> Results:
        """Trains for one step, evaluates one batch and exports.

        Returns:
            The metrics.
        """
        self._train(steps=1)
        results = self._evaluate("one_pass", steps=1)
        self._export(results)
        return results

    def _train_and_evaluate(self, frequency: int | None) -> tuple[Results, list[Any]]:
        if self._checkpoint_and_export:
            listener = _AfterSave(self)
            self._join_and_train(0, listeners=[listener])
            return listener.outcome or listener.evaluate_and_export()
        monitor = frequency and ValidationMonitor(
            input_fn=self._eval_input_fn,
            eval_steps=self.eval_steps,
            every_n_steps=frequency,
            metrics=self.eval_metrics,
            hooks=self._eval_hooks,
            check_interval_secs=self._check_interval_secs,
        )
        self._join_and_train(0, [monitor] if monitor else [])
        results = self._evaluate(None)
        return results, self._export(results)

    def _join_and_train(
        self,
        delay_secs: float | None,
        hooks: Hooks = (),
        listeners: Sequence[v1.train.CheckpointSaverListener] = (),
    ) -> EstimatorV1 | Estimator:
        config = self.estimator.config
        if config.cluster_spec and config.master and getattr(config, "environment", "") != "local":
            self._start_server()
        if delay_secs is None and self._delay_workers_by_global_step:
            first_step = int(8000 * math.log(config.task_id + 1))
            hooks = [*hooks, v1.train.GlobalStepWaiterHook(first_step)]
        else:
            time.sleep(min(60, 5 * config.task_id) if delay_secs is None else delay_secs)
        self._train(hooks, listeners, max_steps=self.train_steps)
        return self.estimator

    def _train(
        self,
        hooks: Hooks = (),
        listeners: Sequence[v1.train.CheckpointSaverListener] = (),
        **limit: Any,
    ) -> None:
        hooks = replace_monitors_with_hooks([*self._train_monitors, *hooks], self.estimator)
        if isinstance(self.estimator, Estimator):
            self.estimator.fit(input_fn=self._train_input_fn, monitors=hooks, **limit)
        else:
            listeners = [*self._saving_listeners, *listeners]
            self.estimator.train(self._train_input_fn, hooks, saving_listeners=listeners, **limit)

    def _evaluate(
        self, name: str | None, checkpoint: str | None = None, steps: int | None = None
    ) -> Results:
        more: dict[str, Any] = {"metrics": self.eval_metrics} if self.eval_metrics else {}
        return self.estimator.evaluate(
            input_fn=self._eval_input_fn,
            steps=steps or self.eval_steps,
            hooks=self._eval_hooks,
            checkpoint_path=checkpoint,
            name=name,
            **more,
        )

    def _export(self, results: Mapping[str, Any], checkpoint: str | None = None) -> list[Any]:
        folder = os.path.join(self.estimator.model_dir, "export")
        return [
            strategy.export(
                self.estimator, os.path.join(folder, strategy.name), checkpoint, results
            )
            for strategy in self._export_strategies
        ]

    def _ended(self, results: Results | None) -> bool:
        return bool(results and self.train_steps and results["global_step"] >= self.train_steps)

    def _start_server(self) -> v1.train.Server:
        config = self.estimator.config
        if not config.cluster_spec:
            raise ValueError(
                "A server needs a cluster and a task in TF_CONFIG, and there are none."
            )
        session_config = getattr(config, "tf_config", config.session_config)
        return v1.train.Server(
            config.cluster_spec, config.task_type, config.task_id, config.protocol, session_config
        )


class _AfterSave(v1.train.CheckpointSaverListener):
    """Evaluates and exports each checkpoint."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.outcome: tuple[Results, list[Any]] | None = None

    def after_save(self, session: v1.Session, global_step_value: int) -> None:
        self.outcome = self.evaluate_and_export()

    def evaluate_and_export(self) -> tuple[Results, list[Any]]:
        checkpoint = tf.train.latest_checkpoint(self._experiment.estimator.model_dir)
        results = self._experiment._evaluate("intermediate_export", checkpoint)
        return results, self._experiment._export(results, checkpoint)


def _as_list(strategies: Strategies) -> list[ExportStrategy]:
    return [strategies] if isinstance(strategies, ExportStrategy) else list(strategies or ())


def _goes_on(
    predicate: Callable[..., bool] | None, results: Results | None, checkpoint: str | None
) -> bool:
    if predicate is None:
        return True
    wants_path = "checkpoint_path" in fn_args(predicate)
    return predicate(results, checkpoint_path=checkpoint) if wants_path else predicate(results)


_SCHEDULES = {"master": "train_and_evaluate", "worker": "train", "ps": "run_std_server"}


def run(
    experiment_fn: Callable[..., Experiment],
    output_dir: str | None = None,
    schedule: str | None = None,
    run_config: RunConfig | None = None,
    hparams: Any = None,
) -> Any:
    """Makes an `Experiment` and runs one of its schedules.

    Args:
        experiment_fn: A function of `output_dir`, or of `run_config` and `hparams`.
        output_dir: The model's folder, for the first kind of function.
        schedule: The method to call. The default is `train_and_evaluate` on one machine or on a
            master, `train` on a worker and `run_std_server` on a parameter server.
        run_config: A `RunConfig` with a `model_dir`, for the second kind of function.
        hparams: The hyperparameters for the second kind of function.

    Returns:
        What the schedule returns.

    Raises:
        ValueError: If the arguments fit neither kind of function, or there is no such schedule.
    """
    if output_dir and run_config is None and hparams is None:
        experiment = experiment_fn(output_dir)
    elif not output_dir and run_config is not None and run_config.model_dir:
        experiment = experiment_fn(run_config, hparams)
    else:
        raise ValueError("Give either `output_dir` alone, or a `run_config` that has a model_dir.")
    config = experiment.estimator.config
    tasks = sum(map(len, config.cluster_spec.as_dict().values()))
    schedule = schedule or (_SCHEDULES.get(config.task_type) if tasks > 1 else "train_and_evaluate")
    if not callable(getattr(experiment, schedule or "", None)):
        raise ValueError(
            f"`schedule` must name a method of the Experiment, such as train. Received "
            f"{schedule!r} for a task of type {config.task_type!r}."
        )
    return getattr(experiment, str(schedule))()
