"""Copies a Keras 2 model into a graph, where Keras's v1 classes build the loss and the metrics."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING

import tensorflow as tf

from .._tf import keras_models as private
from ..keras_state import as_pair, when_graph_is_built
from .source import ModelCopy, Port, SourceModel, TensorNest

if TYPE_CHECKING:
    import tf_keras

    from ..keras_state.metrics import MetricPair


class Keras2Source(SourceModel):
    """A model of `tf_keras`."""

    def __init__(
        self, package: ModuleType, model: tf_keras.Model, custom_objects: dict[str, object]
    ) -> None:
        super().__init__(package, model, custom_objects)
        self._eager = tf.executing_eagerly()
        self._arguments = private.v1_compile_arguments(model)
        if self._has_legacy_equivalent(model.optimizer):
            # Checkpoints will hold the state of a legacy optimizer. The model needs one too, or
            # its `load_weights` would refuse them.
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

    def _has_legacy_equivalent(self, optimizer: tf_keras.optimizers.Optimizer) -> bool:
        optimizers = self.keras.optimizers
        inner = getattr(optimizer, "inner_optimizer", optimizer)
        name = type(inner).__name__
        return (
            type(inner) is getattr(optimizers.experimental, name, None)
            and hasattr(optimizers.legacy, name)
            and not (inner.weight_decay or inner.use_ema)
        )

    def unconnected_copy(self) -> tf_keras.Model:
        inputs = None if self.inputs else self._placeholders()
        return self.copy(inputs, training=False).model

    def _placeholders(self) -> TensorNest:
        """Inputs like those of the model's first call, which created its variables."""
        specs = private.first_input_specs(self.model)
        is_shape = isinstance(specs, tuple | tf.TensorShape) and not any(
            isinstance(item, tf.TypeSpec) for item in specs
        )
        if is_shape:
            specs = tf.TensorSpec(specs, self.keras.backend.floatx())
        return tf.nest.map_structure(
            lambda spec: self.keras.backend.placeholder(
                spec.shape, dtype=spec.dtype, sparse=isinstance(spec, tf.SparseTensorSpec)
            ),
            specs,
        )

    def copy(self, inputs: TensorNest, training: bool) -> ModelCopy:
        if self._eager:
            when_graph_is_built(private.restore_eager_classes)
        private.set_learning_phase(training)
        takes_one_tensor = isinstance(self.model, self.keras.Sequential) and tf.is_tensor(inputs)
        with self.keras.utils.custom_object_scope(self.custom_objects):
            if self.inputs or takes_one_tensor:
                model = self.keras.models.clone_model(self.model, input_tensors=inputs)
            else:
                model = self._copy_subclassed_model(self.model)
                self._copy_trainable_flags(self.model, model)
                private.connect(model, inputs)
        ports = [Port((name,)) for name in model.output_names]
        return ModelCopy(model, inputs, model.outputs, ports, training)

    def loss_and_metrics(
        self,
        copy: ModelCopy,
        labels: list[tf.Tensor] | None,
        sample_weights: list[tf.Tensor | None] | None,
    ) -> tuple[tf.Tensor, dict[str, MetricPair]]:
        model = copy.model
        with self.keras.utils.custom_object_scope(self.custom_objects):
            arguments = self._arguments | {"optimizer": self._new_optimizer()}
            for key in ("metrics", "weighted_metrics"):
                arguments[key] = private.clone_metrics(arguments[key])
            model.compile(target_tensors=labels, **arguments)
        compiled = private.compiled_metrics(model)
        unweighted_counts = [len(metric.updates) for metric in compiled]
        if sample_weights:
            private.apply_sample_weights(model, sample_weights)
        if copy.training:
            return model.total_loss, {}
        metrics = {}
        for metric, count in zip(compiled, unweighted_counts, strict=True):
            # The sample weights gave a weighted metric new updates, which replace its first ones.
            metrics[metric.name] = as_pair(metric, metric.updates[count:] or metric.updates)
        return model.total_loss, metrics

    def _new_optimizer(self) -> tf_keras.optimizers.Optimizer:
        step = tf.compat.v1.train.get_or_create_global_step()
        if self._v1_optimizer:
            return private.wrap_v1_optimizer(self._v1_optimizer, step)
        optimizer = type(self._optimizer).from_config(dict(self._config or {}))
        optimizer.iterations = step
        return optimizer

    def minimize(self, copy: ModelCopy, loss: tf.Tensor) -> tf.Operation:
        model, optimizer, weights = copy.model, copy.model.optimizer, copy.model.trainable_weights
        self._copy_decay_exemptions(model)
        with tf.compat.v1.name_scope("training"):
            if hasattr(optimizer, "get_updates"):  # A legacy or v1 optimizer has this method.
                step = optimizer.get_updates(loss=loss, params=weights)
            else:
                gradients = _gradients(optimizer, loss, weights)
                step = optimizer.apply_gradients(zip(gradients, weights, strict=True))
            return tf.group(step, model.get_updates_for(None), model.get_updates_for(model.inputs))


def _gradients(
    optimizer: tf_keras.optimizers.Optimizer, loss: tf.Tensor, weights: list[tf.Variable]
) -> list[tf.Tensor | tf.IndexedSlices | None]:
    """The gradients of `loss`, by way of the optimizer's loss scale if it has one."""
    if not hasattr(optimizer, "get_scaled_loss"):
        return tf.gradients(loss, weights)
    return optimizer.get_unscaled_gradients(tf.gradients(optimizer.get_scaled_loss(loss), weights))
