"""Makes Keras 3's optimizers, and Keras 2's non-legacy ones, return an op that trains."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from .._tf import keras as private
from .losses import replica_share
from .ordering import ProgramOrder, across_replicas, ancestors, new_ops, writes_among
from .patching import Build, intercept

if TYPE_CHECKING:
    from ..spec import EstimatorSpec


@dataclasses.dataclass
class Step:
    """One application of gradients, on all replicas."""

    done: tf.Operation
    first_write: dict[tf.Operation, tf.Operation]  # By the variable's handle.
    returned: bool  # Whether the caller got an op with which to run it.


def patch_keras_3(keras: SimpleNamespace) -> None:
    intercept(keras.Optimizer, "__init__", _init)
    intercept(keras.Optimizer, "learning_rate", _set_learning_rate)
    intercept(keras.Optimizer, "get_config", _read_eagerly)
    intercept(keras.Optimizer, "apply_gradients", _apply_gradients)
    for owner in (keras.Optimizer, keras.public.optimizers.LossScaleOptimizer):
        intercept(owner, "apply", _apply)
        if "iterations" in vars(owner):
            intercept(owner, "iterations", _set_iterations)


def patch_keras_2() -> None:
    base, *appliers = private.keras_2_optimizers()
    intercept(base, "minimize", _minimize)
    for name in ("__init__", private.BUILD_LEARNING_RATE, "add_variable_from_reference"):
        intercept(base, name, _create_keras_2_state)
    intercept(base, private.READ_HYPERPARAMETER, _read_eagerly)
    for owner in appliers:
        intercept(owner, "apply_gradients", _create_keras_2_state)
        intercept(owner, "apply_gradients", _apply_gradients)


def _as_schedule(rate: Any) -> Any:
    """Keras 3 would refuse a tensor, such as `exponential_decay` returns, or not assign it."""
    return (lambda: rate) if tf.is_tensor(rate) else rate


def _init(
    build: Build, original: Callable, optimizer: Any, learning_rate: Any, *args: Any, **kwargs: Any
) -> None:
    original(optimizer, _as_schedule(learning_rate), *args, **kwargs)
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    if build.thread.mode == "train" and optimizer.gradient_accumulation_steps and replicas > 1:
        raise ValueError(
            "Keras 3 cannot combine gradient_accumulation_steps with several replicas. Remove it, "
            "or use estimator.recipes.accumulate with an optimizer from tf.compat.v1.train."
        )


def _set_learning_rate(build: Build, original: Callable, optimizer: Any, rate: Any) -> None:
    _require_own(build, optimizer)
    original(optimizer, _as_schedule(rate))


def _set_iterations(build: Build, original: Callable, optimizer: Any, step: tf.Variable) -> None:
    _require_own(build, optimizer)
    private.set_step_counter(optimizer, step)


def _read_eagerly(build: Build, original: Callable, optimizer: Any, *args: Any) -> Any:
    """Lets a `model_fn` copy an optimizer that was made outside it."""
    if private.graph_of(private.step_counter(optimizer)):
        return original(optimizer, *args)
    with private.eager_mode():
        return original(optimizer, *args)


def _require_own(build: Build, optimizer: Any) -> None:
    if private.graph_of(private.step_counter(optimizer)) is not build.graph:
        raise ValueError(
            f"The Keras optimizer {optimizer.name!r} was created outside this model_fn call, so "
            "its variables are not in the graph. Create it in the model_fn, or copy it there with "
            "type(optimizer).from_config(optimizer.get_config())."
        )


def _create_keras_2_state(build: Build, original: Callable, *args: Any, **kwargs: Any) -> Any:
    """Has a Keras 2 optimizer make variables that a session can initialize and restore."""

    def create(next_creator: Callable, initial_value: Any, **options: Any) -> tf.Variable:
        if isinstance(initial_value, tf.Variable):
            raise ValueError(
                "A Keras 2 optimizer copies a weight before a session has initialized it. In place "
                "of use_ema=True, use tf.train.ExponentialMovingAverage or a Keras 3 optimizer."
            )
        if options["name"] == "current_learning_rate":  # Each step sets it before using it.
            initial_value = tf.zeros_like(initial_value)
        whole = next_creator(initial_value=initial_value, **options)
        # `tf.Variable` lists each replica's copy too, and a checkpoint would need them all.
        copies = {id(copy) for copy in private.copies(whole) if copy is not whole}
        listed = build.graph.get_collection_ref(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        listed[:] = [variable for variable in listed if id(variable) not in copies]
        return whole

    with tf.variable_creator_scope(create):
        return original(*args, **kwargs)


def _minimize(
    build: Build, original: Callable, optimizer: Any, loss: Any, var_list: Any, tape: Any = None
) -> tf.Tensor:
    return optimizer.apply_gradients(optimizer.compute_gradients(loss, var_list, tape))


def _apply_gradients(
    build: Build,
    original: Callable,
    optimizer: Any,
    grads_and_vars: Iterable,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Returns the count of steps, as a tensor that runs this one."""
    if build.applying:
        return original(optimizer, grads_and_vars, *args, **kwargs)
    pairs = [(replica_share(build, gradient), variable) for gradient, variable in grads_and_vars]
    gradients = [gradient for gradient, _ in pairs]
    step = _step(build, optimizer, gradients, lambda: original(optimizer, pairs, *args, **kwargs))
    step.returned = True
    with tf.control_dependencies([step.done]):
        return tf.identity(private.stored(private.step_counter(optimizer)))


def _apply(
    build: Build, original: Callable, optimizer: Any, grads: Any, trainable_variables: Any = None
) -> None:
    if build.applying:
        original(optimizer, grads, trainable_variables)
    else:
        grads = [replica_share(build, gradient) for gradient in grads]
        _step(build, optimizer, grads, lambda: original(optimizer, grads, trainable_variables))


def _step(build: Build, optimizer: Any, gradients: Iterable, apply: Callable[[], Any]) -> Step:
    """Calls `apply` and orders what it adds. The replicas meet before and after, to share that."""
    _require_own(build, optimizer)
    ops: list[tf.Operation] = []
    gates = ()

    def begin(strategy: tf.distribute.Strategy, ready: Any) -> None:
        nonlocal ops, gates
        build.applying = True
        stack.callback(setattr, build, "applying", False)
        ops, gates = stack.enter_context(new_ops()), strategy.experimental_local_results(ready)

    def end(strategy: tf.distribute.Strategy) -> Step:
        stack.close()
        order = ProgramOrder()
        order.add(ops, gates)
        return Step(tf.group(writes_among(ops)), order.first_write, returned=False)

    with contextlib.ExitStack() as stack:  # Only the first replica's `begin` and `end` run.
        across_replicas(begin, tf.group([g for g in gradients if tf.is_tensor(g)]))
        apply()
        step = across_replicas(end)
    if (
        build.thread.steps is not None
        and step.done.graph is build.graph
        and not private.v1_branch()
    ):
        build.thread.steps.append(step)
    return step


def complete_train_op(spec: "EstimatorSpec", steps: list[Step]) -> Any:
    """The spec's `train_op`, with the optimizer steps that nothing else would run."""
    if spec.loss is not None:
        _read_before_writing(ancestors(spec.loss.op), steps)
    train_op = tf.group(private.stored(spec.train_op))
    reached = ancestors(train_op)
    missed = [step for step in steps if step.done not in reached]
    # A program that uses one step's op may have meant to drop another's, or to run it in a hook.
    hooks = (*spec.training_hooks, *spec.training_chief_hooks)
    own_hooks = any(not type(hook).__module__.startswith("tensorflow.") for hook in hooks)
    deliberate = own_hooks or len(missed) < len(steps)
    added = [step.done for step in missed if not (step.returned and deliberate)]
    if len(added) < len(missed):
        tf.get_logger().warning(
            "The train_op does not depend on what a Keras optimizer's apply_gradients returned. "
            "That step runs only if a hook runs it. Otherwise add it to the train_op with tf.group."
        )
    if not added:
        return spec.train_op
    for done, op in itertools.product(added, reached):
        if not private.v1_branch(op):  # What the program wrote after the step runs after it.
            private.run_after(op, done)
    return tf.group(train_op, added)


def _read_before_writing(ops: Iterable[tf.Operation], steps: list[Step]) -> None:
    """Keeps the reported loss that of the old weights, even those that no gradient needs."""
    for op in ops:
        if op.type == "ReadVariableOp" and not op.control_inputs:
            for step in steps:
                if write := step.first_write.get(op.inputs[0].op):
                    private.run_after(write, op)
