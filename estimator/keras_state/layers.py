"""Keras 3 layers and seeds in a graph."""

import functools
import random
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tensorflow as tf

from .._tf import keras as private
from .ordering import after, new_ops, tensors_in
from .patching import Build, current_build, diverted, intercept

# Sets the replicas' seeds apart by more than a program's own small seeds are.
_REPLICA_STRIDE = 1_000_003
_OR_KERAS_2 = "Or keep the program as it is, and get Keras 2 with `estimator run --legacy`."


def patch_keras_3(keras: SimpleNamespace) -> None:
    intercept(keras.public.Layer, "__init__", _init_layer)
    intercept(keras.public.layers.InputLayer, "__init__", _init_input)
    intercept(keras.public.Layer, "set_weights", _build_layer)
    intercept(keras.Operation, "__call__", _call_layer)
    intercept(keras.seeds.SeedGenerator, "next", _next_seed)
    intercept(keras.IndexLookup, "vocabulary_size", _vocabulary_size)
    keras.seeds.python_random = _SeedSource()


def patch_equality() -> None:
    for name, compare in (("__eq__", tf.equal), ("__ne__", tf.not_equal)):
        intercept(private.SymbolicTensor, name, functools.partial(_compare, compare))


def _compare(compare: Callable, build: Build, original: Callable, tensor: Any, other: Any) -> Any:
    """In a graph `==` asks whether two tensors are one object. Keras 3 code means their values."""
    caller = sys._getframe(2).f_globals.get("__name__", "").partition(".")[0]
    in_keras = caller == "keras" or build.thread.doing or build.thread.by_value or build.applying
    if not in_keras or other is None or caller in ("tensorflow", *sys.stdlib_module_names):
        return original(tensor, other)
    return compare(tensor, other)


def _init_layer(build: Build, original: Callable, layer: Any, *args: Any, **kwargs: Any) -> None:
    original(layer, *args, **kwargs)
    vars(layer)["build"] = diverted(layer.build, _build_layer)


def _init_input(build: Build, original: Callable, *args: Any, **kwargs: Any) -> None:
    if isinstance(tensor := kwargs.get("input_tensor"), tf.Tensor):
        raise ValueError(
            f"Keras 3 cannot make an Input of a tensor. Received: {tensor!r}. Give the Input a "
            f"shape, and call the model on the tensor. {_OR_KERAS_2}"
        )
    original(*args, **kwargs)


def _build_layer(build: Build, original: Callable, *args: Any, **kwargs: Any) -> Any:
    """What this assigns is a variable's initial value."""
    with build.at(doing="build"), new_ops() as ops:
        result = original(*args, **kwargs)
    build.setup_ops.update(ops)
    return result


def _call_layer(build: Build, original: Callable, *args: Any, **kwargs: Any) -> Any:
    """To use a layer's output is to run its writes, such as those to moving statistics."""
    inputs = tensors_in((args, kwargs)) if build.thread.mode == "train" else []
    with build.calling([tensor.op for tensor in inputs]) as writes:
        try:
            outputs = original(*args, **kwargs)
        except tf.errors.OperatorNotAllowedInGraphError as error:
            if not tf.is_tensor(kwargs.get("training")):
                raise
            raise ValueError(
                "Keras 3 needs `training` as a bool, such as `mode == ModeKeys.TRAIN`. "
                f"Received: {kwargs['training']!r}. {_OR_KERAS_2}"
            ) from error
    if writes and private.in_v1_loop():
        raise ValueError(
            "A Keras layer writes to a variable, such as the seed of its dropout, in a v1 loop, "
            "whose iterations overlap. Call tf.compat.v1.enable_control_flow_v2() first."
        )
    private.finish_before_next_iteration(writes)
    return after(writes, outputs)


def _next_seed(build: Build, original: Callable, *args: Any, **kwargs: Any) -> Any:
    """To use a seed is to advance its generator. Each replica gets a different one."""
    with tf.name_scope("next_seed"):
        seed = _call_layer(build, original, *args, **kwargs)
        replica = tf.distribute.get_replica_context()
        if replica and replica.num_replicas_in_sync > 1 and tf.is_tensor(seed):
            index = tf.cast(replica.replica_id_in_sync_group, seed.dtype)
            seed += index * tf.constant([_REPLICA_STRIDE, 0], seed.dtype)
    return seed


def _vocabulary_size(build: Build, original: Callable, lookup: Any) -> Any:
    """A number, as it is eagerly, since it gives other layers their shapes."""
    return private.listed_vocabulary_size(lookup) or original(lookup)


class _SeedSource:
    """Stands in for `random` where Keras 3 picks the seed of an initializer or a generator."""

    def __getattr__(self, name: str) -> Any:
        build = current_build()
        if build is None or build.graph.seed is None:
            return getattr(random, name)
        thread = build.thread
        thread.seeds_drawn += 1
        return getattr(
            random.Random(f"{build.graph.seed} {thread.stage} {thread.seeds_drawn}"), name
        )
