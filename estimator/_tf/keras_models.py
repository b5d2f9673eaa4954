"""The private names of TensorFlow, Keras 3 and Keras 2 behind `model_to_estimator`."""

import importlib
from typing import Any

import tensorflow as tf
from tensorflow.python.checkpoint import graph_view, save_util_v1, util
from tensorflow.python.trackable.base import TrackableReference

from .keras import copies, stored


def object_saveables(
    model: Any, attached: dict[str, tf.Variable], variables: list[tf.Variable]
) -> dict[str, Any]:
    """What makes a v1 `Saver`, which a session needs, write an object-based checkpoint.

    It holds exactly `variables`. Those that neither the model nor `attached` has go by name.
    """
    wanted = set(map(id, variables))

    class View(graph_view.ObjectGraphView):
        def list_children(self, obj: Any, *args: Any, **kwargs: Any) -> list[TrackableReference]:
            children = dict(map(tuple, super().list_children(obj, *args, **kwargs)))
            if hasattr(obj, "stateless_apply"):
                # Through a Keras 3 optimizer, the weights would get other keys in training.
                children.pop("_trainable_variables", None)
            children = {name: stored(child) for name, child in children.items()}
            return [
                TrackableReference(name, child)
                for name, child in (children | (attached if obj is model else {})).items()
                if id(child) in wanted or not isinstance(child, tf.Variable)
            ]

    reached = set(map(id, util.list_objects(View(model))))
    # Keras 2 lists each replica's copy of a variable too.
    reached |= {id(copy) for whole in variables for copy in copies(whole) if copy is not whole}
    rest = (variable for variable in variables if id(variable) not in reached)
    attached = attached | {variable.name.rpartition(":")[0]: variable for variable in rest}
    saveables = save_util_v1.frozen_saveables_and_savers(View(model))[0]
    return {saveable.specs[0].name: saveable for saveable in saveables}


def all_layers(model: Any) -> list[Any]:
    """The model and its layers at any depth. `layers` stops at one that is no model."""
    return list(model._flatten_layers())


def decay_exemptions(optimizer: Any, weights: list) -> tuple[list[int], list[str]]:
    """What `exclude_from_weight_decay` was given, as places in `weights` and as patterns."""
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    keys = getattr(inner, "_exclude_from_weight_decay", ())
    names = getattr(inner, "_exclude_from_weight_decay_names", [])
    if compiled := getattr(inner, "_exclude_from_weight_decay_pattern", None):
        names = [compiled.pattern]
    return [i for i, weight in enumerate(weights) if keys and inner._var_key(weight) in keys], names


# Keras 3


def source_name(symbol: Any) -> str:
    """The name of the layer behind an input or output. A Sequential has no `output_names`."""
    return symbol._keras_history.operation.name


def input_structure(model: Any) -> Any:
    """The nest of symbols that a functional model was made from. `inputs` is flat."""
    return getattr(model, "_inputs_struct", None)


def compile_arguments(model: Any) -> dict[str, Any]:
    """What `compile` was given. `get_compile_config` would need functions to be registered."""
    return model._compile_config.config


def loss_trackers(model: Any) -> list[Any]:
    """The entries of `model.metrics` that only follow a loss."""
    return [model._loss_tracker, *getattr(model._compile_loss, "metrics", ())]


def lambda_functions(layer: Any) -> dict[str, Any]:
    """The live functions of a Lambda. Its config holds byte code, cut off from their globals."""
    return {"function": layer.function, "output_shape": layer._output_shape, "mask": layer.mask}


def compute_loss(model: Any, training: bool, **arguments: Any) -> tf.Tensor:
    """Passes `training` only to a `compute_loss` that takes it."""
    return model._compute_loss(training=training, **arguments)


# Keras 2. In a graph it swaps in its v1 classes, whose `compile` builds the loss and the metrics.


def _keras_2(name: str) -> Any:
    return importlib.import_module(f"tf_keras.src.{name}")


def is_graph_network(model: Any) -> bool:
    """Whether the model knows its inputs: a Sequential may or may not."""
    return model._is_graph_network


def called_with(model: Any) -> Any:
    """The `TensorSpec`s of a subclassed model's first input, or None."""
    return getattr(model, "_saved_model_inputs_spec", None) or getattr(
        model, "_build_input_shape", None
    )


def call_once(model: Any, inputs: Any) -> None:
    """Gives a subclassed model the `inputs` and `outputs` that `compile` needs."""
    model._set_inputs(inputs)


def set_learning_phase(training: bool) -> None:
    """Holds for the default graph. The public function warns that it is deprecated."""
    _keras_2("backend").deprecated_internal_set_learning_phase(training)


def v1_compile_arguments(model: Any) -> dict[str, Any]:
    return dict(model._get_compile_args())


def clone_metrics(metrics: Any) -> Any:
    return _keras_2("metrics").clone_metrics(metrics)


def compiled_metrics(model: Any) -> list[Any]:
    """`model.metrics`, less those of `add_metric`."""
    return model._compile_metric_functions


def weigh_samples(model: Any, weights: list[tf.Tensor | None]) -> None:
    """Builds the loss and the weighted metrics again. `compile` takes no tensors for this."""
    model._compile_weights_loss_and_weighted_metrics(weights)


def wrapped_v1_optimizer(optimizer: Any) -> Any:
    """The `tf.compat.v1.train` optimizer that `compile` wrapped, if it was given one."""
    is_wrapper = isinstance(optimizer, _keras_2("optimizers.optimizer_v1").TFOptimizer)
    return optimizer.optimizer if is_wrapper else None


def wrap_v1_optimizer(optimizer: Any, step: tf.Variable) -> Any:
    return _keras_2("optimizers.optimizer_v1").TFOptimizer(optimizer, step)


def to_legacy(optimizer: Any) -> Any:
    return _keras_2("optimizers").convert_to_legacy_optimizer(optimizer)


def restore_eager_classes() -> None:
    """Undoes the swap, which is process-wide and leaves an eager model unusable."""
    swap = _keras_2("utils.version_utils").swap_class
    for module, name in (("engine.base_layer", "Layer"), ("engine.training", "Model")):
        eager, v1 = getattr(_keras_2(module), name), getattr(_keras_2(f"{module}_v1"), name)
        for subclass in v1.__subclasses__():
            swap(subclass, eager, v1, use_v2=True)
