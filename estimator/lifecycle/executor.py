"""`train_and_evaluate`: gives each task of a job its part."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from ..config import RunConfig, TaskType
from ..core import EstimatorV1
from ..core.training import has_reached
from ..distribute import asynchronous, placement
from ..loop.runner import Hook
from ..spec import check_hooks
from .ending import Ending
from .evaluator import EvaluatingListener, Evaluator, _ContinuousEvalListener, follow
from .specs import EvalSpec, TrainSpec, check_type

log = tf.get_logger()


def train_and_evaluate(estimator: EstimatorV1, train_spec: TrainSpec, eval_spec: EvalSpec) -> Any:
    """Trains, evaluates checkpoints as they appear, and exports, on one machine or in a cluster.

        metrics, exports = train_and_evaluate(
            model, TrainSpec(training_data, max_steps=10_000), EvalSpec(held_out)
        )

    In a cluster, every task makes this same call, and `TF_CONFIG` decides what it does. All tasks
    end when training does; a parameter server ends by raising `SystemExit(0)`.

    Returns:
        The last evaluation's metrics and the list of what each exporter returned for it, or
        `(None, None)` if `max_steps` had been reached before and no `FinalExporter` lacks its
        export. In a cluster, None.
    """
    return _TrainingExecutor(estimator, train_spec, eval_spec).run()


class _TrainingExecutor:
    """Runs one task. Programs build it themselves to pass the last two arguments."""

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
        return self._estimator

    def run(self) -> Any:
        _assert_eval_spec(self._eval_spec)
        config = self._config
        if not config.cluster_spec and config.task_type != TaskType.EVALUATOR:
            return self.run_local()
        parts = [self.run_chief, self.run_master, self.run_worker, self.run_ps, self.run_evaluator]
        by_job = dict(zip(("chief", "master", "worker", "ps", "evaluator"), parts, strict=True))
        if config.task_type not in by_job:
            raise ValueError(
                f"`task.type` in TF_CONFIG must be one of {list(by_job)} for "
                f"`train_and_evaluate`. Received: {config.task_type!r}"
            )
        self._estimator._check_model_dir()
        placement.check_cluster(config)
        by_job[config.task_type]()
        return None

    def run_local(self) -> tuple[Any, Any]:
        evaluator = self._evaluator()
        self._train(listeners=[EvaluatingListener(evaluator)])
        evaluator.catch_up()
        return evaluator.metrics, evaluator.exports

    def run_chief(self) -> None:
        self._lead()

    def run_master(self) -> None:
        evaluator = self._evaluator()
        self._lead([EvaluatingListener(evaluator)])
        evaluator.catch_up()

    def run_worker(self) -> None:
        config = self._config
        if config.is_chief:
            self._lead()
        elif placement.is_synchronous(config):
            self._train()
        elif not self._is_trained():
            ending = self._ending()
            placement.start_server(config)
            asynchronous.work(config, self._train, ending.has_come)

    def run_ps(self) -> None:
        if not self._is_trained():
            ending = self._ending()
            placement.start_server(self._config)
            asynchronous.serve(self._config, ending.has_come, self._is_trained)
        log.info("Training is over, so this parameter server exits.")
        raise SystemExit(0)

    def run_evaluator(self) -> None:
        if self._config.task_id:
            raise ValueError(
                "`task.index` in TF_CONFIG must be 0 for the evaluator, as a job has only one. "
                f"Received: {self._config.task_id}"
            )
        delay = self._eval_spec.start_delay_secs
        follow(self._evaluator(), self._ending(), delay, self._continuous_eval_listener)

    def _lead(self, listeners: Sequence[Any] = ()) -> None:
        config, ending = self._config, self._ending()
        if not self._is_trained():
            ending.withdraw()
            if placement.is_asynchronous(config):
                placement.start_server(config)
                asynchronous.lead(
                    config, lambda hooks: self._train(hooks, listeners), ending.announce
                )
                return
            if config.master and not config.train_distribute:
                placement.start_server(config)
            self._train(listeners=listeners)
        ending.announce()

    def _train(self, hooks: Sequence[Hook] = (), listeners: Sequence[Any] = ()) -> None:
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

    def _ending(self) -> Ending:
        return Ending(self._config, self._estimator.model_dir, self._train_spec.max_steps)


def _assert_eval_spec(eval_spec: Any) -> None:
    check_type(eval_spec, EvalSpec, "eval_spec")


def should_run_distribute_coordinator(config: RunConfig) -> bool:
    """Whether a strategy spans this task's cluster. Forks of `train_and_evaluate` ask it."""
    return bool(config.train_distribute and config._jobs and TaskType.MASTER not in config._jobs)


def coordinated_train_and_evaluate(
    estimator: EstimatorV1, train_spec: TrainSpec, eval_spec: EvalSpec, executor_cls: Any
) -> Any:
    """What those forks call next. The executor needs no help with strategies."""
    return executor_cls(estimator, train_spec, eval_spec).run()
