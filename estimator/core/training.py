"""Completes a training graph, and runs the training loop on it."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .. import graphs
from .._tf.session import GLOBAL_STEP_READ
from ..checkpoints import choice
from ..config import RunConfig
from ..distribute import roles
from ..loop.fused.training import FusedTrainingLoop
from ..loop.hooks.base import Hook
from ..loop.hooks.v2_summaries import V2SummariesHook
from ..loop.profiling.loop import ProfiledFusedLoop, ProfiledLoop
from ..loop.profiling.profile import profiled
from ..loop.training import TrainingLoop
from ..spec import EstimatorSpec


def has_reached(model_dir: str, step: int) -> bool:
    """Whether there is an undamaged checkpoint at or past `step`.

    Training is skipped if there is, so no restore would reveal damage. Hence the thorough check.
    """
    return choice.saved_step(model_dir, thorough=True) >= step


def add_global_step_read(global_step: tf.Variable | None) -> None:
    """Creates the tensor through which TensorFlow's hooks read the global step."""
    if global_step is not None:
        with tf.name_scope(f"{global_step.op.name}/"):
            v1.add_to_collection(GLOBAL_STEP_READ, global_step.read_value() + 0)


def add_v2_summary_writer(config: RunConfig) -> V2SummariesHook:
    """Gives the default graph a writer for `tf.summary` calls, which the loop will open."""
    hook = V2SummariesHook(config.model_dir if roles.writes_training_summaries(config) else None)
    graphs.attach(hook)
    return hook


def add_loss_summary(loss: tf.Tensor) -> None:
    """Summarizes the loss unless the model has, and adds it to the collection of losses."""
    if all(summary.op.name != "loss" for summary in v1.get_collection(v1.GraphKeys.SUMMARIES)):
        v1.summary.scalar("loss", loss)
    v1.add_to_collection(v1.GraphKeys.LOSSES, loss)


def run_loop(
    spec: EstimatorSpec,
    config: RunConfig,
    input_hooks: Sequence[Hook],
    hooks: Sequence[Hook],
    listeners: Sequence[v1.train.CheckpointSaverListener],
) -> np.floating | None:
    """Trains the default graph's model, and returns the last loss, or None if there was no step."""
    fused = config.jit_compile or (config.steps_per_execution or 1) > 1
    with profiled(config) as profile:
        role = roles.training_role(config)
        loop: TrainingLoop
        if profile:
            loop = (ProfiledFusedLoop if fused else ProfiledLoop)(spec, config, role, profile)
        else:
            loop = (FusedTrainingLoop if fused else TrainingLoop)(spec, config, role)
        return loop.run(input_hooks, hooks, listeners)
