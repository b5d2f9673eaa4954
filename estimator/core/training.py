"""Builds the training graph, on one device or under a strategy, and hands it to the loop."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.session import GLOBAL_STEP_READ
from ..checkpoints import choice
from ..config import TaskType
from ..distribute import placement, replicas
from ..loop.fused_training import FusedTrainingLoop
from ..loop.overrides import warn_overridden
from ..loop.runner import Hook
from ..loop.summaries_v2 import V2Summaries
from ..loop.team import Team
from ..loop.training import TrainingLoop
from ..paths import looks_like_glob, readable_dir
from ..spec import EstimatorSpec, ModeKeys, check_all, check_hooks
from . import warm_start
from .inputs import parse_input_fn_result, split_batch
from .model import InputFn, Model

log = tf.get_logger()


@dataclasses.dataclass(frozen=True)
class _Job:
    """One call of `train`."""

    input_fn: InputFn
    hooks: Sequence[Hook]
    listeners: Sequence[v1.train.CheckpointSaverListener]
    steps: int | None
    max_steps: int | None


class Training(Model):
    def train(
        self,
        input_fn: InputFn,
        hooks: Iterable[Hook] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[v1.train.CheckpointSaverListener] | None = None,
    ) -> Any:
        """Trains from the newest checkpoint on, and returns this Estimator.

            model.train(lambda: dataset(), max_steps=10_000)

        Args:
            input_fn: Returns a dataset of batches, or the tensors of one batch. A batch is
                `features` or `(features, labels)`. It may take `mode`, `params`, `config` and,
                under a strategy, `input_context`.
            hooks: `SessionRunHook`s that see every step.
            steps: How many more steps to take. With no limit, training ends with the input.
            max_steps: The global step at which to stop, over all calls.
            saving_listeners: `CheckpointSaverListener`s to call around each save.
        """
        if self._config.task_type in (TaskType.EVALUATOR, TaskType.PS):
            raise ValueError(
                f"TF_CONFIG makes this task a {self._config.task_type!r}, which does not train. "
                "Call `train_and_evaluate`, which gives each task its part."
            )
        if steps is not None and max_steps is not None:
            raise ValueError(
                f"Give `steps` or `max_steps`, not both. Received: {steps}, {max_steps}"
            )
        check_step_count(steps, "steps")
        check_step_count(max_steps, "max_steps")
        listeners = check_all(
            saving_listeners, v1.train.CheckpointSaverListener, "saving_listeners"
        )
        job = _Job(input_fn, check_hooks(hooks), listeners, steps, max_steps)
        self._check_model_dir()
        if max_steps is not None and has_reached(self._model_dir, max_steps):
            log.info("Skipping training: a checkpoint has already reached `max_steps`.")
        else:
            log.info("Loss for final step: %s.", self._train_model(job))
        return self

    def _check_model_dir(self) -> None:
        if self._config.num_ps_replicas and looks_like_glob(self._model_dir):
            raise ValueError(
                f"Parameter servers could not read checkpoints in {self._model_dir!r}, because "
                "TensorFlow takes the name for a glob pattern. Choose one without *, ?, [ or \\."
            )
        readable_dir(self._model_dir)

    def _train_model(self, job: _Job) -> Any:
        joined = placement.training_team(self._config, self._session_config, self._model_dir)
        with joined as team, tf.Graph().as_default():
            summaries = V2Summaries(self._model_dir if team.writes_summaries else None)
            if self._config.train_distribute:
                return self._train_model_distributed(job, team, summaries)
            return self._train_model_default(job, team, summaries)

    def _train_model_default(self, job: _Job, team: Team, summaries: V2Summaries) -> Any:
        with v1.device(placement.device_fn(self._config)):
            with self._building():
                self._create_training_step()
                batch = self._call_input_fn(job.input_fn, ModeKeys.TRAIN)
                features, labels, input_hooks = parse_input_fn_result(batch)
                with summaries.capturing():
                    spec = self._call_model_fn(features, labels, ModeKeys.TRAIN, self.config)
            return self._train_with_estimator_spec(spec, input_hooks, job, team, summaries)

    def _train_model_distributed(self, job: _Job, team: Team, summaries: V2Summaries) -> Any:
        strategy = self._config.train_distribute
        warn_overridden(self._config, "device_fn", "`train_distribute` places the ops")

        def build(batch: Any) -> EstimatorSpec:
            with summaries.capturing():
                return self._call_model_fn(*split_batch(batch), ModeKeys.TRAIN, self.config)

        with self._building(), strategy.scope():
            context = replicas.input_context(strategy, team.index, team.size)
            dataset = self._call_input_fn(job.input_fn, ModeKeys.TRAIN, context)
            feed = placement.feed_for(team, dataset, replicas.local_replicas(strategy))
            self._create_training_step()
            spec = replicas.train_spec(strategy, build, feed.batches)
        with strategy.scope():
            return self._train_with_estimator_spec(spec, [feed], job, team, summaries)

    def _train_with_estimator_spec(
        self,
        spec: EstimatorSpec,
        input_hooks: Sequence[Hook],
        job: _Job,
        team: Team,
        summaries: V2Summaries,
    ) -> Any:
        if self._warm_start_settings:
            warm_start.warm_start(self._warm_start_settings)
        if all(summary.op.name != "loss" for summary in v1.get_collection(v1.GraphKeys.SUMMARIES)):
            v1.summary.scalar("loss", spec.loss)
        v1.add_to_collection(v1.GraphKeys.LOSSES, spec.loss)
        config = self._config.replace(model_dir=self._model_dir)
        fused = config.jit_compile or (config.steps_per_execution or 1) > 1
        kind = FusedTrainingLoop if fused else TrainingLoop
        loop = kind(spec, config, team, summaries, job.steps, job.max_steps)
        return loop.run(input_hooks, job.hooks, job.listeners)

    def _create_training_step(self) -> None:
        """Creates the global step, and the tensor through which TensorFlow's hooks read it."""
        step = self._create_and_assert_global_step(v1.get_default_graph())
        if step is not None:
            with tf.name_scope(f"{step.op.name}/"):
                v1.add_to_collection(GLOBAL_STEP_READ, step.read_value() + 0)


def has_reached(model_dir: str, step: int) -> bool:
    """Whether a sound checkpoint is at or past `step`. With no restore to check it, it is read."""
    return all(choice.saved_step(model_dir, thorough=whole) >= step for whole in (False, True))


def check_step_count(count: int | None, name: str) -> None:
    if count is not None and count <= 0:
        raise ValueError(f"`{name}` must be above 0, or None for no limit. Received: {count}")
