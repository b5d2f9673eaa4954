"""A hook that evaluates without checkpoints, and one that has workers wait for the last one."""

import time
from collections.abc import Iterable

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import Saveable, SaveSpec, saveables_of
from .._tf.session import reopened, user_init_fn
from ..checkpoints import choice
from ..checkpoints.weight_source import WeightSource
from ..core import EstimatorV1
from ..core.arguments import InputFn, check_step_count
from ..core.evaluation import strategy_scope
from ..distribute.cluster import evaluation_strategy, is_synchronous
from ..loop.evaluation import EvaluationLoop
from ..loop.events import write_evaluation
from ..loop.hooks.base import Hook
from ..loop.session import SessionTarget
from ..spec import check_hooks


class InMemoryEvaluatorHook(Hook):
    """Evaluates the weights of the training session, with no checkpoint in between.

        model.train(input_fn, hooks=[InMemoryEvaluatorHook(model, held_out, every_n_iter=500)])

    It evaluates before the first step, at the given interval, and at the end. The results go to the
    log and to the event files in `estimator.eval_dir(name)`. It copies what a checkpoint would
    hold, such as variables and mutable tables, into a second graph.

    Args:
        estimator: The Estimator that trains.
        input_fn: Returns a dataset of batches, as for `Estimator.evaluate`.
        steps: How many batches each evaluation reads. With None, it reads to the end of the input.
        hooks: `SessionRunHook`s that see every step of each evaluation.
        name: Keeps these results apart from others, in the folder `model_dir/eval_NAME`.
        every_n_iter: The number of training steps between two evaluations.

    Raises:
        ValueError: If `every_n_iter` or `steps` is 0 or less, or the job has several machines.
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
        """Builds the evaluation's graph.

        Raises:
            ValueError: If its scaffold has a `saver` or an `init_fn`, or if it has saved state,
                other than variables, that the training graph lacks.
        """
        self._runs = 0
        strategy = evaluation_strategy(self._estimator.config)
        with tf.Graph().as_default() as self._graph:
            self._evaluation = self._estimator._build_evaluation(self._input_fn, strategy)
        scaffold = self._evaluation.spec.scaffold
        if scaffold.saver or user_init_fn(scaffold):
            raise ValueError(
                "InMemoryEvaluatorHook copies weights by name, so it would ignore the `saver` or "
                "`init_fn` of the evaluation's scaffold. Use `train_and_evaluate` instead."
            )
        self._weights = _CopiedWeights(v1.get_default_graph(), self._graph)

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._evaluate(session)

    def after_run(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        self._runs += 1
        if self._runs % self._every_n_iter == 0:
            self._evaluate(run_context.session)

    def end(self, session: v1.Session) -> None:
        self._evaluate(session)

    def _evaluate(self, training_session: v1.Session) -> None:
        evaluation, spec = self._evaluation, self._evaluation.spec
        hooks = [*evaluation.input_hooks, *self._hooks, *spec.evaluation_hooks]
        target = SessionTarget(self._estimator._session_config)
        self._weights.training_session = training_session
        with reopened(self._graph), strategy_scope(self._estimator.config):
            loop = EvaluationLoop(evaluation.update_op, spec.loss, evaluation.values, self._steps)
            results = loop.run(hooks, spec.scaffold, self._weights, target, progress=False)
            write_evaluation(self._estimator.eval_dir(self._name), results, None)


class _CopiedWeights(WeightSource):
    """Gives an evaluation the state of a training session, as saving and restoring it would.

    Attributes:
        training_session: The session to copy from.
    """

    def __init__(self, training_graph: tf.Graph, evaluation_graph: tf.Graph) -> None:
        super().__init__(directory="")
        self.training_session: v1.Session | None = None
        # The tensor in the training graph that fills each placeholder in the evaluation graph.
        self._sources: dict[tf.Tensor, tf.Tensor] = {}
        self._restore_ops = []

        with training_graph.as_default():
            trained = {_key(spec): spec for state in _saved_state() for spec in state.specs}
        with evaluation_graph.as_default():
            variables = {state.name for state in saveables_of(v1.global_variables())}
            for state in _saved_state():
                if all(_key(spec) in trained for spec in state.specs):
                    feeds = [v1.placeholder(spec.dtype.base_dtype) for spec in state.specs]
                    self._restore_ops.append(tf.group(state.restore(feeds, None)))
                    with training_graph.as_default():
                        for feed, spec in zip(feeds, state.specs, strict=True):
                            self._sources[feed] = trained[_key(spec)].tensor
                elif state.name not in variables:
                    raise ValueError(
                        f"The training graph has no saved state called {state.name!r} for "
                        "InMemoryEvaluatorHook to copy. Have `model_fn` create it in both modes."
                    )

    def initialize(self, session: v1.Session, scaffold: v1.train.Scaffold) -> None:
        assert self.training_session is not None
        values = self.training_session.run(list(self._sources.values()))
        # A variable that only the evaluation has keeps its initial value.
        session.run(scaffold.init_op, scaffold.init_feed_dict)
        session.run(self._restore_ops, dict(zip(self._sources, values, strict=True)))


def _saved_state() -> list[Saveable]:
    """What a checkpoint of the default graph would hold, less the positions of iterators."""
    objects = [*v1.global_variables(), *v1.get_collection(v1.GraphKeys.SAVEABLE_OBJECTS)]
    return [
        state
        for state in saveables_of(objects)
        if all(spec.dtype != tf.variant for spec in state.specs)
    ]


def _key(spec: SaveSpec) -> tuple[str, str]:
    """The name and the slice under which a checkpoint would store a tensor."""
    return spec.name, spec.slice_spec


def make_stop_at_checkpoint_step_hook(
    estimator: EstimatorV1, last_step: int, wait_after_file_check_secs: float = 30
) -> Hook:
    """Returns a hook that stops the chief at a step, and other workers once it has saved that step.

    Args:
        estimator: The Estimator that trains.
        last_step: The global step at which to stop.
        wait_after_file_check_secs: How long a worker that has reached `last_step` pauses when the
            checkpoint is not there yet. It then takes another step, and looks again.

    Returns:
        A hook to pass to `TrainSpec` or `Estimator.train`, on every worker.

    Raises:
        ValueError: If `last_step` is None.
    """
    if last_step is None:
        raise ValueError("`last_step` must be the global step at which to stop. Received: None")
    if estimator.config.is_chief or is_synchronous(estimator.config):
        return v1.train.StopAtStepHook(last_step=last_step)
    return _StopAtCheckpointStepHook(estimator.model_dir, last_step, wait_after_file_check_secs)


class _StopAtCheckpointStepHook(Hook):
    """Stops an asynchronous worker once the chief has saved `last_step`."""

    def __init__(
        self, model_dir: str, last_step: int, wait_after_file_check_secs: float = 30
    ) -> None:
        self._model_dir = model_dir
        self._last_step = last_step
        self._pause_secs = wait_after_file_check_secs

    def begin(self) -> None:
        self._global_step = v1.train.get_global_step().read_value()

    def before_run(self, run_context: v1.train.SessionRunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._global_step)

    def after_run(
        self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues
    ) -> None:
        # The fetched step may be from before this run's update.
        if run_values.results + 1 < self._last_step:
            return
        if choice.saved_step(self._model_dir) >= self._last_step:
            run_context.request_stop()
        else:
            time.sleep(self._pause_secs)


# Stored pickles know the hook by this name.
_StopAtCheckpoint = _StopAtCheckpointStepHook
