"""Copies a Keras 3 model into a graph, and runs the parts of its train and test steps there."""

from typing import Any

import tensorflow as tf

from .._tf import keras_models as private
from .._tf.keras import stored
from ..keras_state import as_in_fit, as_pair
from .source import Copy, Port, Source

_COMPILED = ("loss", "loss_weights", "metrics", "weighted_metrics")


class Keras3Source(Source):
    def __init__(self, keras: Any, model: Any, custom_objects: dict[str, Any]) -> None:
        super().__init__(keras, model, custom_objects)
        if not tf.executing_eagerly():
            raise ValueError(
                "Keras 3 can read a model's weights only eagerly, and eager execution is off. "
                "Leave it on, or use Keras 2: start the program with `estimator run --legacy`."
            )
        self._arguments = {key: private.compile_arguments(model).get(key) for key in _COMPILED}
        self._optimizer = type(model.optimizer)
        self._config = model.optimizer.get_config()
        del self._config["name"]  # It counts the optimizers that the process has made.
        self.inputs = self._input_ports(model) if self._is_connected(model) else None

    def _is_connected(self, model: Any) -> bool:
        """Whether the model is a known graph of layers."""
        is_graph = isinstance(model, self.keras.Function | self.keras.Sequential)
        return is_graph and bool(getattr(model, "inputs", None))

    def _input_ports(self, model: Any) -> list[Port]:
        aliases = _keys(private.input_structure(model))
        if isinstance(model, self.keras.Sequential):
            aliases = [f"{model.layers[0].name}_input"]  # Its name in Keras 2.
        return [
            Port((private.source_name(x), *aliases[i : i + 1]), tf.as_dtype(x.dtype), x.shape)
            for i, x in enumerate(model.inputs)
        ]

    def unconnected_copy(self) -> Any:
        copies: dict[int, Any] = {}  # So that a layer that two models share stays shared.

        def copy_of(layer: Any) -> Any:
            if id(layer) not in copies:
                copies[id(layer)] = self._copy_layer(layer, copy_of)
            return copies[id(layer)]

        with self.keras.saving.custom_object_scope(self.custom_objects):
            return copy_of(self.model)

    def _copy_layer(self, layer: Any, copy_of: Any) -> Any:
        keras = self.keras
        if type(layer) is keras.layers.Lambda:
            return keras.layers.Lambda(**layer.get_config() | private.lambda_functions(layer))
        if not isinstance(layer, keras.Model):
            return type(layer).from_config(layer.get_config())
        if type(layer) is keras.Sequential or type(layer).__name__ == "Functional":
            return keras.models.clone_model(_uncompiled(layer), clone_function=copy_of)
        copy = self.copy_subclass(layer)
        if layer is self.model and not copy.built and (config := layer.get_build_config()):
            copy.build_from_config(config)
        self.freeze_alike(layer, copy)
        return copy

    def copy(self, inputs: Any, training: bool) -> Copy:
        model = self.unconnected_copy()
        if self.inputs:
            inputs = tf.nest.pack_sequence_as(private.input_structure(model), inputs)
        outputs = model(inputs, training=training)
        # These can be set on a weight itself, and then no config holds them.
        for weight, twin in zip(self.model.weights, model.weights, strict=False):
            if self.model.built and weight.shape == twin.shape:
                twin.trainable = weight.trainable
                twin.regularizer = _rule_like(weight.regularizer, twin.regularizer)
                twin.constraint = _rule_like(weight.constraint, twin.constraint)
        keys, count = _keys(outputs), len(tf.nest.flatten(outputs))
        if self._is_connected(self.model):
            names = [private.source_name(symbol) for symbol in self.model.outputs]
        elif isinstance(model, self.keras.Sequential) and count == 1:
            names = [model.layers[-1].name]
        else:
            names = keys or [f"output_{i + 1}" for i in range(count)]
        if len(set(names)) < count:  # One layer gives several outputs.
            names = keys or [
                f"{n}_{k}" if (k := names[:i].count(n)) else n for i, n in enumerate(names)
            ]
        ports = [Port((name, *keys[i : i + 1])) for i, name in enumerate(names)]
        return Copy(model, inputs, outputs, ports, training)

    def measure(self, copy: Copy, labels: list | None, weights: list | None) -> tuple[Any, dict]:
        model = copy.model
        with self.keras.saving.custom_object_scope(self.custom_objects):
            optimizer = self._optimizer.from_config(dict(self._config)) if copy.training else None
            arguments = self.keras.tree.map_structure(self._fresh, self._arguments)
            model.compile(optimizer=optimizer, jit_compile=False, **arguments)
        batch = {
            "x": copy.inputs,
            "y": labels and tf.nest.pack_sequence_as(copy.outputs, labels),
            "y_pred": copy.outputs,
            "sample_weight": weights and tf.nest.pack_sequence_as(copy.outputs, weights),
        }
        with as_in_fit():
            loss = private.compute_loss(model, copy.training, **batch)
        if copy.training:
            return loss, {}
        model.compute_metrics(**batch)
        metrics: dict[str, tuple] = {}
        for metric in model.metrics:
            if metric.updates and metric not in private.loss_trackers(model):
                value, update = as_pair(metric, metric.updates)
                values = value if isinstance(value, dict) else {metric.name: value}
                metrics |= {name: (tensor, update) for name, tensor in values.items()}
        return loss, metrics

    def _fresh(self, item: Any) -> Any:
        is_metric = isinstance(item, self.keras.Metric)
        return type(item).from_config(item.get_config()) if is_metric else item

    def minimize(self, copy: Copy, loss: tf.Tensor) -> Any:
        optimizer, weights = copy.model.optimizer, copy.model.trainable_weights
        self.exempt_alike(optimizer, copy.model)
        gradients = tf.gradients(optimizer.scale_loss(loss), list(map(stored, weights)))
        step = optimizer.apply_gradients(zip(gradients, weights, strict=True))
        with tf.control_dependencies([step]):
            return tf.compat.v1.assign_add(tf.compat.v1.train.get_or_create_global_step(), 1)


def _rule_like(rule: Any, made: Any) -> Any:
    """`rule` for a copied weight, whose layer gave it `made`. `rule` may hold eager tensors."""
    if type(rule).__module__.startswith("keras."):
        return type(rule).from_config(rule.get_config())
    return rule and (made or rule)


def _uncompiled(model: Any) -> Any:
    """The same layers. A clone of a compiled model would bring a second optimizer's variables."""
    view = object.__new__(type(model))
    vars(view).update(vars(model), compiled=False)
    return view


def _keys(structure: Any) -> list[str]:
    """The keys of a flat dict, in the order of its flattened values."""
    is_flat = isinstance(structure, dict) and not any(map(tf.nest.is_nested, structure.values()))
    return sorted(structure) if is_flat else []
