"""The handlers for the optimizers of Keras 3, and for the non-legacy optimizers of Keras 2.

Both kinds make the ops of a step and drop them. The handlers collect those ops, put them in order
and return a tensor that runs them.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import tensorflow as tf

from .._tf import keras as private
from ..graphs import reachable
from .build import GraphBuild, OptimizerStep, with_thread_state
from .ordering import ProgramOrder, across_replicas, new_ops, writes_among
from .variables import depends_on_run_time_values

if TYPE_CHECKING:
    import keras
    import tf_keras

    Optimizer: TypeAlias = keras.Optimizer | tf_keras.optimizers.Optimizer
    Variable: TypeAlias = keras.Variable | tf.Variable

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices | None
LearningRate: TypeAlias = float | tf.Tensor | Callable[..., tf.Tensor]

# Steps, in both versions of Keras


def apply_gradients(
    build: GraphBuild,
    original: Callable,
    optimizer: Optimizer,
    grads_and_vars: Iterable[tuple[Gradient, Variable]],
    *args: Any,
    **kwargs: Any,
) -> tf.Tensor:
    """Returns the number of steps so far, as a tensor that runs this step first."""
    if build.in_optimizer_step:  # A wrapper is calling its inner optimizer.
        return original(optimizer, grads_and_vars, *args, **kwargs)
    pairs = [(_replica_share(build, gradient), variable) for gradient, variable in grads_and_vars]
    gradients = [gradient for gradient, _ in pairs]
    step = _record_step(
        build, optimizer, gradients, lambda: original(optimizer, pairs, *args, **kwargs)
    )
    step.was_returned = True
    with tf.control_dependencies([step.done]):
        return tf.identity(private.stored(private.step_counter(optimizer)))


def gradients_as_given() -> contextlib.AbstractContextManager[None]:
    """Surrounds a step whose gradients must not be divided by the number of replicas."""
    return with_thread_state(gradients_are_final=True)


def _replica_share(build: GraphBuild, gradient: Gradient) -> Gradient:
    """What one replica hands to a Keras optimizer, which adds up the gradients of all replicas."""
    if gradient is None or not tf.distribute.has_strategy():
        return gradient
    divides = not build.thread.gradients_are_final

    def share(component: tf.Tensor | None) -> tf.Tensor | None:
        if component is None:
            return None
        if build.minimizes_mean_loss and divides and component.dtype.is_floating:
            private.declare_loss(mean=True)
            component /= tf.distribute.get_strategy().num_replicas_in_sync
        # In a graph, `all_reduce` refuses a value that it can trace to another replica's weights.
        return tf.stop_gradient(component)

    return tf.nest.map_structure(share, gradient, expand_composites=True)


def _record_step(
    build: GraphBuild,
    optimizer: Optimizer,
    gradients: Iterable[Gradient],
    make_ops: Callable[[], object],
) -> OptimizerStep:
    """Calls `make_ops` on every replica, and gathers the ops of all into one ordered step."""
    _check_created_in_graph(build, optimizer)
    ops: list[tf.Operation] = []
    prerequisites: Sequence[tf.Operation] = ()
    uses_averages = build.thread.uses_averages

    # `start` and `finish` run once for all replicas, in the strategy's own thread.
    def start(strategy: tf.distribute.Strategy, gradients_ready: tf.Operation) -> None:
        nonlocal ops, prerequisites
        build.in_optimizer_step = True
        recording.callback(setattr, build, "in_optimizer_step", False)
        ops = recording.enter_context(new_ops())
        prerequisites = strategy.experimental_local_results(gradients_ready)

    def finish(strategy: tf.distribute.Strategy) -> OptimizerStep:
        recording.close()
        if not uses_averages:
            _warn_of_unused_averages(optimizer)
        order = ProgramOrder()
        order.add(ops, prerequisites)
        step = OptimizerStep(tf.group(writes_among(ops)), order.first_write)
        # A learning rate may have read the global step before this step's ops were made.
        step.write_after_reads(reachable([step.done]) - reachable(prerequisites) - set(ops))
        return step

    with contextlib.ExitStack() as recording:
        across_replicas(start, tf.group([each for each in gradients if tf.is_tensor(each)]))
        make_ops()
        step = across_replicas(finish)

    # A step inside a branch or a loop is conditional, so it is never added to the `train_op`.
    is_conditional = step.done.graph is not build.graph or private.v1_branch()
    if build.thread.optimizer_steps is not None and not is_conditional:
        build.thread.optimizer_steps.append(step)
    return step


def _check_created_in_graph(build: GraphBuild, optimizer: Optimizer) -> None:
    if private.graph_of(private.step_counter(optimizer)) is not build.graph:
        raise ValueError(
            f"The Keras optimizer {optimizer.name!r} was created outside this model_fn call, so "
            "its variables are not in the graph. Create it in the model_fn, or copy it there with "
            "type(optimizer).from_config(optimizer.get_config())."
        )


def silence_ema_warning() -> contextlib.AbstractContextManager[None]:
    """Surrounds the step of an optimizer whose averaged weights the caller does use."""
    return with_thread_state(uses_averages=True)


def _warn_of_unused_averages(optimizer: Optimizer) -> None:
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    if inner.use_ema and not inner.ema_overwrite_frequency:
        tf.get_logger().warning(
            "The Keras optimizer %r has use_ema=True, but its averaged weights are not used: "
            "evaluation, prediction and export get the plain weights. To use averages, set "
            "ema_overwrite_frequency, or use estimator.recipes.MovingAverage or "
            "model_to_estimator.",
            inner.name,
        )


def read_eagerly(build: GraphBuild, original: Callable, optimizer: Optimizer, *args: Any) -> Any:
    """Reads the settings of an eager optimizer eagerly, so that a `model_fn` can copy it."""
    if private.graph_of(private.step_counter(optimizer)):
        return original(optimizer, *args)
    with private.eager_mode():
        return original(optimizer, *args)


# Keras 3


def apply(
    build: GraphBuild,
    original: Callable,
    optimizer: keras.Optimizer,
    grads: Sequence[Gradient],
    trainable_variables: Sequence[Variable] | None = None,
) -> None:
    """Records a step, which `call_model_fn` then adds to the `train_op`."""
    if build.in_optimizer_step:  # `apply_gradients` or a wrapper is recording it already.
        original(optimizer, grads, trainable_variables)
        return
    shares = [_replica_share(build, gradient) for gradient in grads]
    _record_step(build, optimizer, shares, lambda: original(optimizer, shares, trainable_variables))


def init(
    build: GraphBuild,
    original: Callable,
    optimizer: keras.Optimizer,
    learning_rate: LearningRate,
    *args: Any,
    **kwargs: Any,
) -> None:
    """Accepts a tensor as the learning rate, and refuses accumulation on several replicas."""
    original(optimizer, _as_callable_if_tensor(learning_rate), *args, **kwargs)
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    if build.thread.mode == "train" and optimizer.gradient_accumulation_steps and replicas > 1:
        raise ValueError(
            "Keras 3 cannot combine gradient_accumulation_steps with several replicas. Remove it, "
            "and pass the optimizer to estimator.recipes.minimize after recipes.accumulate."
        )


def set_learning_rate(
    build: GraphBuild, original: Callable, optimizer: keras.Optimizer, rate: LearningRate
) -> None:
    """Accepts a tensor as the learning rate."""
    _check_created_in_graph(build, optimizer)
    original(optimizer, _as_callable_if_tensor(rate))


def _as_callable_if_tensor(rate: LearningRate) -> LearningRate:
    """Keras 3 calls a callable rate in each step, which is how a tensor should behave."""
    return (lambda: rate) if tf.is_tensor(rate) else rate


def set_iterations(
    build: GraphBuild, original: Callable, optimizer: keras.Optimizer, step: tf.Variable
) -> None:
    """Makes the optimizer count its steps in `step`."""
    _check_created_in_graph(build, optimizer)
    private.set_step_counter(optimizer, step)


# Keras 2


def apply_keras_2_gradients(
    build: GraphBuild,
    original: Callable,
    optimizer: tf_keras.optimizers.Optimizer,
    *args: Any,
    **kwargs: Any,
) -> tf.Tensor:
    """As `apply_gradients`. The first call also creates the optimizer's slots."""
    private.unaggregate_scheduled_rate(optimizer)
    creating = functools.partial(create_keras_2_variables, build, original)
    return apply_gradients(build, creating, optimizer, *args, **kwargs)


def minimize(
    build: GraphBuild,
    original: Callable,
    optimizer: tf_keras.optimizers.Optimizer,
    loss: tf.Tensor | Callable[[], tf.Tensor],
    var_list: Sequence[tf.Variable],
    tape: tf.GradientTape | None = None,
) -> tf.Tensor:
    """Returns what `apply_gradients` returns."""
    return optimizer.apply_gradients(optimizer.compute_gradients(loss, var_list, tape))


def build_keras_2_learning_rate(
    build: GraphBuild,
    original: Callable,
    optimizer: tf_keras.optimizers.Optimizer,
    learning_rate: LearningRate,
) -> tf.Variable | tf_keras.optimizers.schedules.LearningRateSchedule:
    """Turns a tensor that can change into a schedule, so that each step computes it anew."""
    if tf.is_tensor(learning_rate) and depends_on_run_time_values(learning_rate):
        learning_rate = _keras_2_schedule(learning_rate)
    return create_keras_2_variables(build, original, optimizer, learning_rate)


def _keras_2_schedule(rate: tf.Tensor) -> tf_keras.optimizers.schedules.LearningRateSchedule:
    from tf_keras.optimizers.schedules import LearningRateSchedule  # Keras 2 is optional.

    class TensorSchedule(LearningRateSchedule):
        def __call__(self, step: tf.Tensor) -> tf.Tensor:
            return tf.convert_to_tensor(rate)

    return TensorSchedule()


def create_keras_2_variables(
    build: GraphBuild, original: Callable, *args: Any, **kwargs: Any
) -> Any:
    """Calls a method of an optimizer so that a session can initialize and restore its variables."""

    def create(next_creator: Callable, initial_value: object, **options: Any) -> tf.Variable:
        if isinstance(initial_value, tf.Variable):
            raise ValueError(
                "A Keras 2 optimizer copies a weight before a session has initialized it. In place "
                "of use_ema=True, use tf.train.ExponentialMovingAverage or a Keras 3 optimizer."
            )
        if options["name"] == "current_learning_rate":
            # Keras computes this from the step counter, which may not be initialized yet. Each
            # step sets it before using it, so any initial value will do.
            initial_value = tf.zeros_like(initial_value)
        variable = next_creator(initial_value=initial_value, **options)
        # `tf.Variable` also lists each replica's copy, and a checkpoint would then need them all.
        copies = {id(copy) for copy in private.copies(variable) if copy is not variable}
        listed = build.graph.get_collection_ref(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        listed[:] = [other for other in listed if id(other) not in copies]
        return variable

    with tf.variable_creator_scope(create):
        return original(*args, **kwargs)
