"""Copies a Keras 2 model into a graph, where its own v1 classes build the loss and metrics."""

from typing import Any

import tensorflow as tf

from .._tf import keras_models as private
from ..keras_state import as_pair, when_graph_is_built
from .source import Copy, Port, Source


class Keras2Source(Source):
    def __init__(self, keras: Any, model: Any, custom_objects: dict[str, Any]) -> None:
        super().__init__(keras, model, custom_objects)
        self._eager = tf.executing_eagerly()
        self._arguments = private.v1_compile_arguments(model)
        if self._has_legacy_twin(model.optimizer):
            # Checkpoints hold a legacy optimizer's state, which `load_weights` gives to no other.
            model.optimizer = private.to_legacy(model.optimizer)
        self._optimizer = model.optimizer
        self._v1_optimizer = private.wrapped_v1_optimizer(model.optimizer)
        self._config = None if self._v1_optimizer else model.optimizer.get_config()
        self.inputs = None
        if private.is_graph_network(model):
            self.inputs = [
                Port((name,), symbol.dtype, tuple(symbol.shape) if symbol.shape.rank else ())
                for name, symbol in zip(model.input_names, model.inputs, strict=True)
            ]

    def _has_legacy_twin(self, optimizer: Any) -> bool:
        optimizers = self.keras.optimizers
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        name = type(inner).__name__
        return (
            type(inner) is getattr(optimizers.experimental, name, None)
            and hasattr(optimizers.legacy, name)
            and not (inner.weight_decay or inner.use_ema)
        )

    def unconnected_copy(self) -> Any:
        if self.inputs:
            return self.copy(None, training=False).model
        called_with = private.called_with(self.model)
        if isinstance(called_with, tuple | tf.TensorShape) and not any(
            isinstance(item, tf.TypeSpec) for item in called_with
        ):
            called_with = tf.TensorSpec(called_with, self.keras.backend.floatx())
        inputs = tf.nest.map_structure(
            lambda spec: self.keras.backend.placeholder(
                spec.shape, dtype=spec.dtype, sparse=isinstance(spec, tf.SparseTensorSpec)
            ),
            called_with,
        )
        return self.copy(inputs, training=False).model

    def copy(self, inputs: Any, training: bool) -> Copy:
        if self._eager:
            when_graph_is_built(private.restore_eager_classes)
        private.set_learning_phase(training)
        takes_tensor = isinstance(self.model, self.keras.Sequential) and tf.is_tensor(inputs)
        with self.keras.utils.custom_object_scope(self.custom_objects):
            if self.inputs or takes_tensor:
                model = self.keras.models.clone_model(self.model, input_tensors=inputs)
            else:
                model = self.copy_subclass(self.model)
                self.freeze_alike(self.model, model)
                private.call_once(model, inputs)
        ports = [Port((name,)) for name in model.output_names]
        return Copy(model, inputs, model.outputs, ports, training)

    def measure(self, copy: Copy, labels: list | None, weights: list | None) -> tuple[Any, dict]:
        model = copy.model
        with self.keras.utils.custom_object_scope(self.custom_objects):
            arguments = self._arguments | {"optimizer": self._new_optimizer()}
            for key in ("metrics", "weighted_metrics"):
                arguments[key] = private.clone_metrics(arguments[key])
            model.compile(target_tensors=labels, **arguments)
        compiled = private.compiled_metrics(model)
        unweighted = [len(metric.updates) for metric in compiled]
        if weights:
            private.weigh_samples(model, weights)
        metrics = {}
        for metric, count in zip(compiled, unweighted, strict=True):
            if not copy.training:
                # A weighted metric now has a second update, which replaces the first.
                updates = metric.updates[count:] or metric.updates
                metrics[metric.name] = as_pair(metric, updates)
        return model.total_loss, metrics

    def _new_optimizer(self) -> Any:
        step = tf.compat.v1.train.get_or_create_global_step()
        if self._v1_optimizer:
            return private.wrap_v1_optimizer(self._v1_optimizer, step)
        optimizer = type(self._optimizer).from_config(dict(self._config or {}))
        optimizer.iterations = step
        return optimizer

    def minimize(self, copy: Copy, loss: tf.Tensor) -> Any:
        model, optimizer, weights = copy.model, copy.model.optimizer, copy.model.trainable_weights
        self.exempt_alike(optimizer, model)
        with tf.compat.v1.name_scope("training"):
            if hasattr(optimizer, "get_updates"):
                steps = optimizer.get_updates(loss=loss, params=weights)
            else:
                scaled = getattr(optimizer, "get_scaled_loss", tf.identity)(loss)
                gradients = getattr(optimizer, "get_unscaled_gradients", list)(
                    tf.gradients(scaled, weights)
                )
                steps = [optimizer.apply_gradients(zip(gradients, weights, strict=True))]
            return tf.group(steps, model.get_updates_for(None), model.get_updates_for(model.inputs))
