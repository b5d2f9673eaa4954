"""Copies a Keras 3 model into a graph, and builds the parts of its train and test steps there."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING

import tensorflow as tf

from .._tf import keras_models as private
from .._tf.keras import stored
from ..keras_state import as_in_fit, as_pair, silence_ema_warning
from .source import ModelCopy, Port, SourceModel, TensorNest

if TYPE_CHECKING:
    import keras

    from ..keras_state.metrics import MetricPair

_COMPILE_ARGUMENTS = ("loss", "loss_weights", "metrics", "weighted_metrics")


class Keras3Source(SourceModel):
    """A model of Keras 3."""

    def __init__(
        self, package: ModuleType, model: keras.Model, custom_objects: dict[str, object]
    ) -> None:
        super().__init__(package, model, custom_objects)
        if not tf.executing_eagerly():
            raise ValueError(
                "Keras 3 can read a model's weights only eagerly, and eager execution is off. "
                "Leave it on, or use Keras 2: start the program with `estimator run --legacy`."
            )
        given = private.compile_arguments(model)
        self._arguments = {key: given.get(key) for key in _COMPILE_ARGUMENTS}
        self._optimizer = type(model.optimizer)
        self._config = model.optimizer.get_config()
        # An automatic name counts the optimizers in the process, and would get into checkpoints.
        del self._config["name"]
        self.inputs = self._input_ports() if self._has_known_inputs() else None

    @property
    def averages_weights(self) -> bool:
        config = self._config.get("inner_optimizer", {}).get("config", self._config)
        return bool(config.get("use_ema"))

    def _has_known_inputs(self) -> bool:
        """Whether the model is functional, or a Sequential that knows the shape of its input."""
        is_graph = isinstance(self.model, self.keras.Function | self.keras.Sequential)
        return is_graph and bool(getattr(self.model, "inputs", None))

    def _input_ports(self) -> list[Port]:
        aliases = _dict_keys(private.input_structure(self.model))
        if isinstance(self.model, self.keras.Sequential):
            aliases = [f"{self.model.layers[0].name}_input"]  # Keras 2 gives the input this name.
        ports = []
        for index, symbol in enumerate(self.model.inputs):
            names = (private.source_name(symbol), *aliases[index : index + 1])
            ports.append(Port(names, tf.as_dtype(symbol.dtype), symbol.shape))
        return ports

    def unconnected_copy(self) -> keras.Model:
        copies: dict[int, keras.Layer] = {}  # A layer that two models share must stay shared.

        def copy_of(layer: keras.Layer) -> keras.Layer:
            if id(layer) not in copies:
                copies[id(layer)] = self._copy_layer(layer, copy_of)
            return copies[id(layer)]

        with self.keras.saving.custom_object_scope(self.custom_objects):
            return copy_of(self.model)

    def _copy_layer(
        self, layer: keras.Layer, copy_of: Callable[[keras.Layer], keras.Layer]
    ) -> keras.Layer:
        if type(layer) is self.keras.layers.Lambda:
            return self.keras.layers.Lambda(**layer.get_config() | private.lambda_functions(layer))
        if not isinstance(layer, self.keras.Model):
            return type(layer).from_config(layer.get_config())
        if type(layer) is self.keras.Sequential or type(layer).__name__ == "Functional":
            return self.keras.models.clone_model(_uncompiled(layer), clone_function=copy_of)
        copy = self._copy_subclassed_model(layer)
        if layer is self.model and not copy.built and (config := layer.get_build_config()):
            copy.build_from_config(config)
        self._copy_trainable_flags(layer, copy)
        return copy

    def copy(self, inputs: TensorNest, training: bool) -> ModelCopy:
        model = self.unconnected_copy()
        if self.inputs:
            inputs = tf.nest.pack_sequence_as(private.input_structure(model), inputs)
        outputs = model(inputs, training=training)
        self._copy_weight_settings(model)
        keys = _dict_keys(outputs)
        ports = [
            Port((name, *keys[index : index + 1]))
            for index, name in enumerate(self._output_names(model, outputs))
        ]
        return ModelCopy(model, inputs, outputs, ports, training)

    def _copy_weight_settings(self, copy: keras.Model) -> None:
        """Copies what can be set on a weight itself, where no layer's config records it."""
        for weight, twin in zip(self.model.weights, copy.weights, strict=False):
            if self.model.built and weight.shape == twin.shape:
                twin.trainable = weight.trainable
                twin.regularizer = _copy_of_function(weight.regularizer, twin.regularizer)
                twin.constraint = _copy_of_function(weight.constraint, twin.constraint)

    def _output_names(self, copy: keras.Model, outputs: TensorNest) -> list[str]:
        """A distinct name for each tensor in `outputs`, as Keras 2 would choose it."""
        keys, count = _dict_keys(outputs), len(tf.nest.flatten(outputs))
        if self._has_known_inputs():
            names = [private.source_name(symbol) for symbol in self.model.outputs]
        elif isinstance(copy, self.keras.Sequential) and count == 1:
            names = [copy.layers[-1].name]
        else:
            names = keys or [f"output_{index + 1}" for index in range(count)]
        if len(set(names)) == count:
            return names
        return keys or _numbered(names)  # One layer gives several outputs.

    def loss_and_metrics(
        self,
        copy: ModelCopy,
        labels: list[tf.Tensor] | None,
        sample_weights: list[tf.Tensor | None] | None,
    ) -> tuple[tf.Tensor, dict[str, MetricPair]]:
        model = copy.model
        with self.keras.saving.custom_object_scope(self.custom_objects):
            optimizer = self._optimizer.from_config(dict(self._config)) if copy.training else None
            arguments = self.keras.tree.map_structure(self._copy_if_metric, self._arguments)
            model.compile(optimizer=optimizer, jit_compile=False, **arguments)
        batch = {
            "x": copy.inputs,
            "y": labels and tf.nest.pack_sequence_as(copy.outputs, labels),
            "y_pred": copy.outputs,
            "sample_weight": sample_weights
            and tf.nest.pack_sequence_as(copy.outputs, sample_weights),
        }
        with as_in_fit():
            loss = private.compute_loss(model, copy.training, **batch)
        if copy.training:
            return loss, {}
        model.compute_metrics(**batch)
        metrics: dict[str, MetricPair] = {}
        for metric in model.metrics:
            if metric.updates and metric not in private.loss_trackers(model):
                value, update = as_pair(metric, metric.updates)
                values = value if isinstance(value, dict) else {metric.name: value}
                metrics |= {name: (tensor, update) for name, tensor in values.items()}
        return loss, metrics

    def _copy_if_metric(self, item: object) -> object:
        if isinstance(item, self.keras.Metric):
            return type(item).from_config(item.get_config())
        return item

    def minimize(self, copy: ModelCopy, loss: tf.Tensor) -> tf.Tensor:
        optimizer, weights = copy.model.optimizer, copy.model.trainable_weights
        self._copy_decay_exemptions(copy.model)
        gradients = tf.gradients(optimizer.scale_loss(loss), list(map(stored, weights)))
        with silence_ema_warning():  # The other modes restore the averages.
            step = optimizer.apply_gradients(zip(gradients, weights, strict=True))
        with tf.control_dependencies([step]):
            return tf.compat.v1.assign_add(tf.compat.v1.train.get_or_create_global_step(), 1)


def _copy_of_function(original: keras.Regularizer, from_layer: Callable | None) -> Callable | None:
    """The regularizer or constraint for a copied weight, whose layer gave it `from_layer`.

    The original is the last resort, because it may hold eager tensors.
    """
    if original is None:
        return None
    if type(original).__module__.startswith("keras."):
        return type(original).from_config(original.get_config())
    return from_layer or original


def _uncompiled(model: keras.Model) -> keras.Model:
    """A view of the same layers. Cloning a compiled model would create a second optimizer."""
    view = object.__new__(type(model))
    vars(view).update(vars(model), compiled=False)
    return view


def _dict_keys(structure: TensorNest) -> list[str]:
    """The keys of a flat dict, in the order of `tf.nest.flatten`. Any other nest has none."""
    is_flat = isinstance(structure, dict) and not any(map(tf.nest.is_nested, structure.values()))
    return sorted(structure) if is_flat else []


def _numbered(names: list[str]) -> list[str]:
    """Turns `["a", "a", "b"]` into `["a", "a_1", "b"]`."""
    repeats = [names[:index].count(name) for index, name in enumerate(names)]
    return [f"{name}_{n}" if n else name for name, n in zip(names, repeats, strict=True)]
