"""Hooks that evaluate without checkpoints, and that stop workers by one."""

import time
from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import reopened, user_init_fn
from ..checkpoints import choice
from ..checkpoints.weight_source import WeightSource
from ..core import EstimatorV1
from ..core.arguments import InputFn, check_step_count
from ..distribute.cluster import is_synchronous
from ..loop.evaluation import EvaluationLoop
from ..loop.events import write_evaluation
from ..loop.hooks.base import Hook
from ..loop.session import SessionTarget
from ..spec import check_hooks


class InMemoryEvaluatorHook(Hook):
    """Evaluates the weights of the training session, with no checkpoint in between.

        model.train(input_fn, hooks=[InMemoryEvaluatorHook(model, held_out, every_n_iter=500)])

    It evaluates before the first step, after every `every_n_iter` and at the end, on one machine
    only. The other arguments are those of `Estimator.evaluate`.
    """

    def __init__(
        self,
        estimator: EstimatorV1,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        name: str | None = None,
        every_n_iter: int = 100,
    ) -> None:
        if every_n_iter is None or every_n_iter <= 0:
            raise ValueError(f"`every_n_iter` must be above 0. Received: {every_n_iter}")
        if estimator.config.num_ps_replicas or estimator.config.num_worker_replicas > 1:
            raise ValueError(
                "InMemoryEvaluatorHook works on one machine only. In a cluster, use "
                "`train_and_evaluate` with an evaluator task."
            )
        check_step_count(steps, "steps")
        self._estimator = estimator
        self._input_fn = input_fn
        self._steps = steps
        self._hooks = check_hooks(hooks)
        self._name = name
        self._every_n_iter = every_n_iter

    def begin(self) -> None:
        self._runs = 0
        trained = {variable.name: variable for variable in v1.global_variables()}
        with tf.Graph().as_default() as self._graph:
            self._built = self._estimator._build_evaluation(self._input_fn)
            shared = [variable for variable in v1.global_variables() if variable.name in trained]
        scaffold = self._built.spec.scaffold
        if scaffold.saver or user_init_fn(scaffold):
            raise ValueError(
                "InMemoryEvaluatorHook copies weights by name, so it would ignore the `saver` or "
                "`init_fn` of the evaluation's scaffold. Use `train_and_evaluate` instead."
            )
        self._reads = {v.initializer.inputs[1]: tf.identity(trained[v.name]) for v in shared}

    def after_create_session(self, session: v1.Session, coord: object) -> None:
        self._evaluate(session)

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: object) -> None:
        self._runs += 1
        if self._runs % self._every_n_iter == 0:
            self._evaluate(run_context.session)

    def end(self, session: v1.Session) -> None:
        self._evaluate(session)

    def _evaluate(self, session: v1.Session) -> None:
        estimator, built = self._estimator, self._built
        values = dict(zip(self._reads, session.run(list(self._reads.values())), strict=True))
        with reopened(self._graph):
            results = EvaluationLoop(
                built.update_op, built.spec.loss, built.values, self._steps
            ).run(
                [*built.input_hooks, *self._hooks, *built.spec.evaluation_hooks],
                built.spec.scaffold,
                _FromValues(values),
                SessionTarget(estimator._session_config),
                progress=False,
            )
            write_evaluation(estimator.eval_dir(self._name), results, None)


class _FromValues(WeightSource):
    """Initializes the variables, with `values` fed in place of their initial ones."""

    def __init__(self, values: dict[tf.Tensor, Any]) -> None:
        super().__init__("")
        self._values = values

    def initialize(self, session: v1.Session, scaffold: v1.train.Scaffold) -> None:
        session.run(scaffold.init_op, {**(scaffold.init_feed_dict or {}), **self._values})


def make_stop_at_checkpoint_step_hook(
    estimator: EstimatorV1, last_step: int, wait_after_file_check_secs: float = 30
) -> Hook:
    """A hook that stops the chief at `last_step`, and other workers once it has saved that step.

    Until then they pause for `wait_after_file_check_secs` after each further step.
    """
    if last_step is None:
        raise ValueError("`last_step` must be the global step at which to stop. Received: None")
    if estimator.config.is_chief or is_synchronous(estimator.config):
        return v1.train.StopAtStepHook(last_step=last_step)
    return _StopAtCheckpoint(estimator.model_dir, last_step, wait_after_file_check_secs)


class _StopAtCheckpoint(Hook):
    def __init__(self, model_dir: str, last_step: int, pause_secs: float) -> None:
        self._model_dir = model_dir
        self._last_step = last_step
        self._pause_secs = pause_secs

    def begin(self) -> None:
        self._step = v1.train.get_global_step().read_value()

    def before_run(self, run_context: object) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._step)

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: Any) -> None:
        if run_values.results + 1 < self._last_step:
            return
        if choice.saved_step(self._model_dir) >= self._last_step:
            run_context.request_stop()
        else:
            time.sleep(self._pause_secs)
