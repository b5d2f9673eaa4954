"""Applies gradients that are already reduced, with each kind of optimizer."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

from .._tf import recipes as private
from .._tf.keras import copies, stored
from ..keras_state import (
    depends_on_run_time_values,
    ensure_graph_scope,
    gradients_as_given,
    set_initial_value,
)
from .gradient_math import Gradients, scaled
from .graphs import run_if
from .variables import format_names, name_of

if TYPE_CHECKING:
    import keras
    import tf_keras

Optimizer: TypeAlias = (
    "v1.train.Optimizer | keras.Optimizer | tf_keras.optimizers.Optimizer"
    " | tf_keras.optimizers.legacy.Optimizer"
)


def _is_modern_keras(optimizer: Optimizer) -> bool:
    """Whether this is an optimizer of Keras 3, or one of Keras 2 that is not a legacy one."""
    return hasattr(optimizer, "add_variable_from_reference")


def check_optimizer(optimizer: Optimizer) -> None:
    """Raises an error unless `minimize` can train with `optimizer` and get its usual result."""
    name = type(optimizer).__name__
    if isinstance(optimizer, v1.train.SyncReplicasOptimizer):
        raise TypeError(
            "SyncReplicasOptimizer reduces gradients and advances the global step by itself, "
            "so it cannot be a piece. Use its own minimize, or MultiWorkerMirroredStrategy."
        )
    is_optimizer = hasattr(optimizer, "get_slot_names") or _is_modern_keras(optimizer)
    if isinstance(optimizer, type) or not is_optimizer:
        raise TypeError(
            "Expected a piece such as clip_by_global_norm(1.0), or an instance of an optimizer of "
            f"tf.compat.v1.train or of Keras. Got {optimizer!r}."
        )
    if _computes_its_own_gradients(optimizer):
        raise TypeError(
            f"{name} computes gradients in a way of its own, which minimize would bypass. "
            "Pass a plain optimizer, after pieces such as dynamic_loss_scale()."
        )
    if getattr(optimizer, "gradient_accumulation_steps", None):
        raise ValueError(
            f"{name} has gradient_accumulation_steps, so the global step would count batches and "
            "not updates. Remove it, and put accumulate(...) before the optimizer."
        )


def _computes_its_own_gradients(optimizer: Optimizer) -> bool:
    """Whether it scales the loss, or overrides the `compute_gradients` of its base class."""
    if hasattr(optimizer, "inner_optimizer") or hasattr(optimizer, "get_scaled_loss"):
        return True
    if getattr(optimizer, "loss_scale_factor", None):
        return True
    definers = [base for base in type(optimizer).__mro__ if "compute_gradients" in vars(base)]
    return len(definers) > 1


def apply_if(
    condition: tf.Tensor | None, optimizer: Optimizer, gradients: Gradients
) -> tf.Operation:
    """Returns an op that applies `gradients` if `condition` is true or None."""
    _check_variables(condition, optimizer, gradients)
    train_ops = v1.get_collection_ref(v1.GraphKeys.TRAIN_OP)
    count = len(train_ops)
    if _is_modern_keras(optimizer):
        with ensure_graph_scope():  # A loop without an Estimator has none open.
            _create_slots(optimizer, [variable for _, variable in gradients])
            applied = run_if(condition, lambda: _apply_with_modern_keras(optimizer, gradients))
        _prepare_learning_rate(optimizer)
    else:
        applied = run_if(condition, lambda: _apply_with_v1_or_legacy(optimizer, gradients))
    # The optimizer lists its op as a train op. Inside a branch, no saved graph could name it.
    del train_ops[count:]
    # Under a strategy a Keras optimizer also lists each slot's copies, which no saver accepts.
    saved = v1.get_collection_ref(v1.GraphKeys.GLOBAL_VARIABLES)
    inner = {id(copy) for whole in saved for copy in copies(whole) if copy is not whole}
    saved[:] = [variable for variable in saved if id(variable) not in inner]
    if getattr(optimizer, "iterations", None) is v1.train.get_global_step():
        raise ValueError(
            f"{type(optimizer).__name__}.iterations is the global step, which would advance twice. "
            "Remove that assignment: recipes.minimize advances the global step itself."
        )
    return applied


def _check_variables(
    condition: tf.Tensor | None, optimizer: Optimizer, gradients: Gradients
) -> None:
    references = [name_of(v) for _, v in gradients if v.op.type == "VariableV2"]
    if references and _is_modern_keras(optimizer):
        raise ValueError(
            f"A Keras optimizer cannot update {format_names(references)}, which are reference "
            "variables. Create them with use_resource=True."
        )
    if references and condition is not None and v1.control_flow_v2_enabled():
        raise ValueError(
            f"Accumulation and loss scaling cannot update {format_names(references)}, which are "
            "reference variables. Create them with use_resource=True, or call "
            "tf.compat.v1.disable_control_flow_v2()."
        )


def _apply_with_v1_or_legacy(optimizer: Optimizer, gradients: Gradients) -> object:
    strategy = tf.distribute.get_strategy()
    replicas = strategy.num_replicas_in_sync
    if replicas == 1:
        return strategy.run(lambda: optimizer.apply_gradients(list(gradients)))
    if type(optimizer).apply_gradients is v1.train.Optimizer.apply_gradients:
        return private.apply_reduced(optimizer, gradients)
    # This optimizer will add up what the replicas give it, so each gives an equal share.
    return strategy.run(
        lambda: optimizer.apply_gradients([(scaled(g, 1 / replicas), v) for g, v in gradients])
    )


def _create_slots(optimizer: Optimizer, variables: list[tf.Variable]) -> None:
    """Keras would create them in the first step, but inside a branch they are not mirrored."""
    if not hasattr(optimizer, "built"):  # Keras 2 has no such flag, and opens no scope itself.
        with tf.name_scope(optimizer.name):
            optimizer.build(variables)
    elif not optimizer.built:
        optimizer.build(variables)


def _apply_with_modern_keras(optimizer: Optimizer, gradients: Gradients) -> object:
    strategy = tf.distribute.get_strategy()

    def apply_in_replica() -> tf.Tensor:
        pairs = gradients
        if strategy.num_replicas_in_sync > 1:
            # The optimizer adds up what the replicas give it, but Keras 3 clips each part first.
            # So the first replica gives the whole gradient, and the others give zeros.
            is_first = tf.equal(tf.distribute.get_replica_context().replica_id_in_sync_group, 0)
            pairs = [(scaled(g, tf.cast(is_first, tf.float32)), v) for g, v in gradients]
        with gradients_as_given():
            return optimizer.apply_gradients(pairs)

    return strategy.run(apply_in_replica)


def _prepare_learning_rate(optimizer: Optimizer) -> None:
    """Deals with a Keras 2 optimizer that was created with no `graph_scope` open to patch it."""
    rate = stored(optimizer.learning_rate)
    if not isinstance(rate, tf.Variable):
        return
    if "current_learning_rate" in rate.name:
        # Its initializer reads the step counter, which may not be initialized by then. Each step
        # sets it from the schedule before using it.
        with tf.init_scope():
            set_initial_value(rate, tf.zeros(rate.shape, rate.dtype))
    elif depends_on_run_time_values(copies(rate)[0].initial_value):
        raise ValueError(
            f"The learning_rate of {type(optimizer).__name__} is a tensor, which Keras 2 would "
            "read only once. Outside a model_fn, give it a LearningRateSchedule."
        )
