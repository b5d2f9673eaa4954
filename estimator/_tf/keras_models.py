"""The private names of TensorFlow, Keras 3 and Keras 2 behind `model_to_estimator`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python.checkpoint import graph_view, save_util_v1, util
from tensorflow.python.trackable.base import TrackableReference

from . import keras_lookup
from .keras import copies, stored

if TYPE_CHECKING:
    import keras
    import tf_keras
    from tensorflow.python.training.saving.saveable_object import SaveableObject

# `TrackableObjectGraph` is the message in which an object-based checkpoint describes its objects.
__all__ = ["TrackableObjectGraph"]


def _get(owner: object, name: str) -> Any:
    return keras_lookup.attribute(owner, name, "model_to_estimator")


def object_saveables(
    model: keras.Model, attached: dict[str, tf.Variable], variables: list[tf.Variable]
) -> dict[str, SaveableObject]:
    """Returns what a v1 `Saver`, which a session needs, takes to write an object-based checkpoint.

    Args:
        model: The root object.
        attached: Variables to save as if they were attributes of `model`.
        variables: All the variables to save. Any that are not reachable are attached by name.
    """
    wanted = set(map(id, variables))

    class View(graph_view.ObjectGraphView):
        def list_children(self, obj: object, *args: Any, **kwargs: Any) -> list[TrackableReference]:
            children = dict(map(tuple, super().list_children(obj, *args, **kwargs)))
            if hasattr(obj, "stateless_apply"):
                # This is a Keras 3 optimizer. Reached through it, the weights would have other
                # keys in training than in the other modes.
                children.pop("_trainable_variables", None)
            children = {name: stored(child) for name, child in children.items()}
            return [
                TrackableReference(name, child)
                for name, child in (children | (attached if obj is model else {})).items()
                if id(child) in wanted or not isinstance(child, tf.Variable)
            ]

    reached = set(map(id, util.list_objects(View(model))))
    # Keras 2 also puts each replica's copy of a variable in the collection.
    reached |= {id(copy) for whole in variables for copy in copies(whole) if copy is not whole}
    rest = (variable for variable in variables if id(variable) not in reached)
    attached = attached | {variable.name.rpartition(":")[0]: variable for variable in rest}
    saveables = save_util_v1.frozen_saveables_and_savers(View(model))[0]
    return {saveable.specs[0].name: saveable for saveable in saveables}


def all_layers(model: keras.Model) -> list[keras.Layer]:
    """The model and its layers at any depth. The public `layers` looks only inside models."""
    return list(_get(model, "_flatten_layers")())


def decay_exemptions(
    optimizer: keras.Optimizer, weights: Sequence[keras.Variable]
) -> tuple[list[int], list[str]]:
    """What `exclude_from_weight_decay` was given: positions in `weights`, and name patterns."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    keys = getattr(inner, "_exclude_from_weight_decay", ())
    patterns = getattr(inner, "_exclude_from_weight_decay_names", [])
    if compiled := getattr(inner, "_exclude_from_weight_decay_pattern", None):
        patterns = [compiled.pattern]
    if not keys:
        return [], patterns
    key_of = _get(inner, "_var_key")
    return [index for index, weight in enumerate(weights) if key_of(weight) in keys], patterns


# Keras 3


def source_name(symbol: keras.KerasTensor) -> str:
    """The name of the layer behind an input or output. A Sequential has no `output_names`."""
    return _get(symbol, "_keras_history").operation.name


def input_structure(model: keras.Model) -> Any:
    """The nest of symbols that a functional model was made from. The public `inputs` is flat."""
    return getattr(model, "_inputs_struct", None)


def compile_arguments(model: keras.Model) -> dict[str, Any]:
    """What `compile` was given. `get_compile_config` would need functions to be registered."""
    return _get(model, "_compile_config").config


def loss_trackers(model: keras.Model) -> list[keras.Metric]:
    """The entries of `model.metrics` that only follow a loss."""
    return [_get(model, "_loss_tracker"), *getattr(_get(model, "_compile_loss"), "metrics", ())]


def lambda_functions(layer: keras.layers.Lambda) -> dict[str, Callable | None]:
    """The functions of a Lambda. Its config holds only their byte code, without their globals."""
    output_shape = _get(layer, "_output_shape")
    return {"function": layer.function, "output_shape": output_shape, "mask": layer.mask}


def compute_loss(model: keras.Model, training: bool, **arguments: object) -> tf.Tensor:
    """Calls `compute_loss`, with `training` only if the model's own version takes it."""
    return _get(model, "_compute_loss")(training=training, **arguments)


# Keras 2. In a graph it swaps in its v1 classes, whose `compile` builds the loss and the metrics.


def _keras_2(name: str) -> Any:
    return keras_lookup.resolve(f"tf_keras.src.{name}", "model_to_estimator")


def is_graph_network(model: tf_keras.Model) -> bool:
    """Whether the model knows its inputs. A Sequential may or may not."""
    return _get(model, "_is_graph_network")


def first_input_specs(model: tf_keras.Model) -> Any:
    """The `TensorSpec`s or the shape that a subclassed model was first called with, or None."""
    specs = getattr(model, "_saved_model_inputs_spec", None)
    return specs or getattr(model, "_build_input_shape", None)


def connect(model: tf_keras.Model, inputs: object) -> None:
    """Calls a subclassed model, and gives it the `inputs` and `outputs` that `compile` needs."""
    _get(model, "_set_inputs")(inputs)


def set_learning_phase(training: bool) -> None:
    """Sets it for the default graph. The public function warns that it is deprecated."""
    _keras_2("backend:deprecated_internal_set_learning_phase")(training)


def v1_compile_arguments(model: tf_keras.Model) -> dict[str, Any]:
    """What `compile` was given."""
    return dict(_get(model, "_get_compile_args")())


def clone_metrics(metrics: object) -> Any:
    """A copy of the `metrics` argument of `compile`, with new metric objects."""
    return _keras_2("metrics:clone_metrics")(metrics)


def compiled_metrics(model: tf_keras.Model) -> list[tf_keras.metrics.Metric]:
    """`model.metrics`, without those of `add_metric`."""
    return _get(model, "_compile_metric_functions")


def apply_sample_weights(model: tf_keras.Model, weights: list[tf.Tensor | None]) -> None:
    """Builds the loss and the weighted metrics again. `compile` takes no tensors as weights."""
    _get(model, "_compile_weights_loss_and_weighted_metrics")(weights)


def wrapped_v1_optimizer(optimizer: Any) -> tf.compat.v1.train.Optimizer | None:
    """The `tf.compat.v1.train` optimizer that `compile` wrapped, if it was given one."""
    is_wrapper = isinstance(optimizer, _keras_2("optimizers.optimizer_v1:TFOptimizer"))
    return optimizer.optimizer if is_wrapper else None


def wrap_v1_optimizer(optimizer: tf.compat.v1.train.Optimizer, step: tf.Variable) -> Any:
    """Wraps it as `compile` would, but so that it counts its steps in `step`."""
    return _keras_2("optimizers.optimizer_v1:TFOptimizer")(optimizer, step)


def to_legacy(optimizer: tf_keras.optimizers.Optimizer) -> tf_keras.optimizers.legacy.Optimizer:
    """The legacy optimizer of the same name and settings."""
    return _keras_2("optimizers:convert_to_legacy_optimizer")(optimizer)


def restore_eager_classes() -> None:
    """Undoes the swap to the v1 classes, which is process-wide and breaks eager models."""
    swap = _keras_2("utils.version_utils:swap_class")
    for module, name in (("engine.base_layer", "Layer"), ("engine.training", "Model")):
        eager, v1 = _keras_2(f"{module}:{name}"), _keras_2(f"{module}_v1:{name}")
        for subclass in v1.__subclasses__():
            swap(subclass, eager, v1, use_v2=True)
