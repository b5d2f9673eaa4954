"""`train_and_evaluate`: gives each task of a job its part."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from .. import storage
from ..config import RunConfig, TaskType, whole_cluster
from ..core import EstimatorV1
from ..core.arguments import check_model_dir
from ..core.training import has_reached
from ..distribute import cluster
from ..distribute.asynchronous.chief import run_chief
from ..distribute.asynchronous.parameter_server import run_parameter_server
from ..distribute.asynchronous.worker import run_worker
from ..distribute.servers import start_server
from ..loop.hooks.base import Hook
from ..spec import check_hooks
from .ending import EndMarker
from .evaluator import EvaluatingListener, Evaluator, _ContinuousEvalListener, evaluate_continuously
from .specs import EvalSpec, TrainSpec, check_type

Listener: TypeAlias = tf.compat.v1.train.CheckpointSaverListener
# The metrics of the last evaluation, and what each exporter returned for it.
Outcome = tuple[dict[str, Any] | None, list[Any] | None]

log = tf.get_logger()


def train_and_evaluate(
    estimator: EstimatorV1, train_spec: TrainSpec, eval_spec: EvalSpec
) -> Outcome | None:
    """Trains, evaluates checkpoints as they appear, and exports, on one machine or in a cluster.

        metrics, exports = train_and_evaluate(
            model, TrainSpec(training_data, max_steps=10_000), EvalSpec(held_out)
        )

    In a cluster, every task makes this same call, and `TF_CONFIG` decides what it does. All tasks
    end when training does; a parameter server ends by raising `SystemExit(0)`.

    Args:
        estimator: The model.
        train_spec: The training input, hooks and `max_steps`.
        eval_spec: The evaluation input and exporters, and how often to evaluate.

    Returns:
        The last evaluation's metrics and the list of what each exporter returned for it, or
        `(None, None)` if `max_steps` had been reached before and no `FinalExporter` lacks its
        export. In a cluster, None.

    Raises:
        TypeError: If an argument is of another class.
        ValueError: If `TF_CONFIG` describes a cluster in which this Estimator cannot train.
    """
    return _TrainingExecutor(estimator, train_spec, eval_spec).run()


class _TrainingExecutor:
    """Runs one task of `train_and_evaluate`. Programs create it to pass the last two arguments.

    Args:
        estimator: The model.
        train_spec: How to train.
        eval_spec: How to evaluate and export.
        train_hooks: More hooks for training, after those of `train_spec`.
        continuous_eval_listener: It is called around each evaluation of an evaluator task.

    Raises:
        TypeError: If an argument is of another class.
    """

    def __init__(
        self,
        estimator: EstimatorV1,
        train_spec: TrainSpec,
        eval_spec: EvalSpec,
        train_hooks: Iterable[Hook] | None = None,
        continuous_eval_listener: _ContinuousEvalListener | None = None,
    ) -> None:
        check_type(estimator, EstimatorV1, "estimator")
        check_type(train_spec, TrainSpec, "train_spec")
        self._estimator = estimator
        self._train_spec = train_spec
        self._eval_spec = eval_spec
        self._train_hooks = check_hooks(train_hooks, "train_hooks")
        self._continuous_eval_listener = continuous_eval_listener or _ContinuousEvalListener()
        self._config = estimator.config

    @property
    def estimator(self) -> EstimatorV1:
        """The Estimator that it runs."""
        return self._estimator

    def run(self) -> Outcome | None:
        """Runs this task's part of the job.

        Returns:
            What `train_and_evaluate` returns.

        Raises:
            ValueError: If `TF_CONFIG` gives this task a type that has no part.
        """
        _assert_eval_spec(self._eval_spec)
        config = self._config
        if not config.cluster_spec and config.task_type != TaskType.EVALUATOR:
            return self.run_local()
        by_job = {
            TaskType.CHIEF: self.run_chief,
            TaskType.MASTER: self.run_master,
            TaskType.WORKER: self.run_worker,
            TaskType.PS: self.run_ps,
            TaskType.EVALUATOR: self.run_evaluator,
        }
        if config.task_type not in by_job:
            raise ValueError(
                f"`task.type` in TF_CONFIG must be one of {list(by_job)} for "
                f"`train_and_evaluate`. Received: {config.task_type!r}"
            )
        check_model_dir(self._estimator.model_dir, config)
        cluster.check_cluster(config)
        by_job[config.task_type]()
        return None

    def run_local(self) -> Outcome:
        """Trains in this process, and pauses after checkpoints to evaluate and export.

        Returns:
            The metrics of the last evaluation, and what each exporter returned for it.
        """
        evaluator = self._evaluator()
        self._train(listeners=[EvaluatingListener(evaluator)])
        evaluator.make_missing_final_export()
        return evaluator.metrics, evaluator.exports

    def run_chief(self) -> None:
        """Trains and saves, and tells the other tasks when training is over."""
        self._train_as_chief()

    def run_master(self) -> None:
        """Does the work of the chief, and also evaluates and exports."""
        evaluator = self._evaluator()
        self._train_as_chief([EvaluatingListener(evaluator)])
        evaluator.make_missing_final_export()

    def run_worker(self) -> None:
        """Trains. In a cluster with no chief, worker 0 does the chief's work."""
        config = self._config
        if config.is_chief:
            self._train_as_chief()
        elif cluster.is_synchronous(config):
            self._train()
        elif not self._is_trained():
            end_marker = self._end_marker()
            start_server(config)
            run_worker(config, self._train, end_marker.has_ended)

    def run_ps(self) -> None:
        """Serves variables until training is over.

        Raises:
            SystemExit: Always, with the code 0. In 2.15 this call never returns, so the code that
                follows it in a program is not meant for a parameter server.
        """
        if not self._is_trained():
            end_marker = self._end_marker()
            start_server(self._config)
            is_trained = storage.Poller(self._estimator.model_dir, self._is_trained)
            run_parameter_server(self._config, end_marker.has_ended, is_trained)
        log.info("Training is over, so this parameter server exits.")
        raise SystemExit(0)

    def run_evaluator(self) -> None:
        """Evaluates and exports checkpoints as they appear, until training is over.

        Raises:
            ValueError: If this task's index is not 0.
        """
        if self._config.task_id:
            raise ValueError(
                "`task.index` in TF_CONFIG must be 0 for the evaluator, as a job has only one. "
                f"Received: {self._config.task_id}"
            )
        delay = self._eval_spec.start_delay_secs
        evaluate_continuously(
            self._evaluator(), self._end_marker(), delay, self._continuous_eval_listener
        )

    def _train_as_chief(self, listeners: Sequence[Listener] = ()) -> None:
        config, end_marker = self._config, self._end_marker()
        if not self._is_trained():
            end_marker.remove()
            if cluster.is_asynchronous(config):
                start_server(config)
                run_chief(config, lambda hooks: self._train(hooks, listeners), end_marker.write)
                return
            if config.master and not config.train_distribute:
                start_server(config)
            self._train(listeners=listeners)
        end_marker.write()

    def _train(self, hooks: Sequence[Hook] = (), listeners: Sequence[Listener] = ()) -> None:
        spec = self._train_spec
        self._estimator.train(
            input_fn=spec.input_fn,
            max_steps=spec.max_steps,
            hooks=[*spec.hooks, *self._train_hooks, *hooks],
            saving_listeners=[*spec.saving_listeners, *listeners],
        )

    def _is_trained(self) -> bool:
        last_step = self._train_spec.max_steps
        return last_step is not None and has_reached(self._estimator.model_dir, last_step)

    def _evaluator(self) -> Evaluator:
        return Evaluator(self._estimator, self._eval_spec, self._train_spec.max_steps)

    def _end_marker(self) -> EndMarker:
        return EndMarker(self._config, self._estimator.model_dir, self._train_spec.max_steps)


def _assert_eval_spec(eval_spec: object) -> None:
    check_type(eval_spec, EvalSpec, "eval_spec")


def should_run_distribute_coordinator(config: RunConfig) -> bool:
    """Serves programs that have their own copy of 2.15's `train_and_evaluate`, which calls this.

    Args:
        config: The Estimator's config.

    Returns:
        Whether a strategy spans this task's cluster.
    """
    jobs = whole_cluster(config).jobs
    return bool(config.train_distribute and jobs and TaskType.MASTER not in jobs)


def coordinated_train_and_evaluate(
    estimator: EstimatorV1,
    train_spec: TrainSpec,
    eval_spec: EvalSpec,
    executor_cls: type[_TrainingExecutor],
) -> Outcome | None:
    """What those copies call if `should_run_distribute_coordinator` is true.

    Args:
        estimator: The model.
        train_spec: How to train.
        eval_spec: How to evaluate and export.
        executor_cls: The class that runs one task. It handles strategies by itself.

    Returns:
        What its `run` returns.
    """
    return executor_cls(estimator, train_spec, eval_spec).run()
