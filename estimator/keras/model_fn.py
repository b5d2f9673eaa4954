"""The `model_fn` that feeds features and labels to a copy of a Keras model."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING

import tensorflow as tf

from ..config import RunConfig
from ..export import ExportOutput, PredictOutput
from ..spec import EstimatorSpec, ModeKeys
from .savers import averages_saver, object_saver
from .source import ModelCopy, Port, SourceModel, TensorNest

if TYPE_CHECKING:
    from ..keras_state.metrics import MetricPair


@dataclasses.dataclass(eq=False)
class KerasModelFn:
    """The `model_fn` of a converted model. Its fields are arguments of `model_to_estimator`."""

    source: SourceModel
    checkpoint_format: str
    metric_names: dict[str, str] | None
    export_outputs: dict[str, type[ExportOutput]]

    def __call__(
        self, features: TensorNest, labels: TensorNest, mode: str, config: RunConfig
    ) -> EstimatorSpec:
        sample_weights = None
        if isinstance(features, Mapping) and {"features", "sample_weights"} <= features.keys():
            features, sample_weights = features["features"], features["sample_weights"]
        if self.source.inputs:
            features = _as_inputs(features, self.source.inputs)
        copy = self.source.copy(features, training=mode == ModeKeys.TRAIN)
        names = _usual_names(copy.output_ports)
        predictions = dict(zip(names, tf.nest.flatten(copy.outputs), strict=True))

        loss = metrics = train_op = None
        if mode != ModeKeys.PREDICT:
            loss, metrics = self._loss_and_metrics(copy, labels, sample_weights)
        if mode == ModeKeys.TRAIN:
            train_op = self.source.minimize(copy, loss)
        return EstimatorSpec(
            mode,
            predictions=predictions,
            loss=loss,
            train_op=train_op,
            eval_metric_ops=self._renamed(metrics or {}) if mode == ModeKeys.EVAL else None,
            export_outputs=self._signatures(predictions),
            scaffold=self._scaffold(copy, config),
        )

    def _loss_and_metrics(
        self, copy: ModelCopy, labels: TensorNest, sample_weights: TensorNest
    ) -> tuple[tf.Tensor, dict[str, MetricPair]]:
        ports, floatx = copy.output_ports, self.source.keras.backend.floatx()
        # A model that was compiled without a loss gets it from its layers, and needs no labels.
        if labels is not None or self.source.model.loss:
            labels = [_as_float(label, floatx) for label in _in_port_order(labels, ports, "labels")]
        weights = _as_sample_weights(sample_weights, ports, floatx)
        return self.source.loss_and_metrics(copy, labels, weights)

    def _scaffold(self, copy: ModelCopy, config: RunConfig) -> tf.compat.v1.train.Scaffold | None:
        saver = object_saver(copy.model, config) if self.checkpoint_format == "checkpoint" else None
        if self.source.averages_weights and not copy.training:
            saver = averages_saver(copy.model, saver)
        return saver and tf.compat.v1.train.Scaffold(saver=saver)

    def _renamed(self, metrics: dict[str, MetricPair]) -> dict[str, MetricPair]:
        if not self.metric_names:
            return metrics
        if self.metric_names.keys() != metrics.keys():
            raise ValueError(
                f"`metric_names_map` must have one key for each of the model's metrics, "
                f"{sorted(metrics)}. Received: {sorted(self.metric_names)}"
            )
        return {self.metric_names[name]: metric for name, metric in metrics.items()}

    def _signatures(self, predictions: dict[str, tf.Tensor]) -> dict[str, ExportOutput]:
        if unknown := self.export_outputs.keys() - predictions.keys():
            raise KeyError(
                f"The keys of `export_outputs` must be among the model's outputs, "
                f"{list(predictions)}. Received: {sorted(unknown)}"
            )
        default = {tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: PredictOutput(predictions)}
        extra = {name: kind(predictions[name]) for name, kind in self.export_outputs.items()}  # type: ignore[call-arg]
        return {**default, **extra}


def _usual_names(ports: list[Port]) -> list[str]:
    return [port.names[0] for port in ports]


def _value_for(port: Port, values: Mapping[str, tf.Tensor]) -> tf.Tensor | None:
    return next((values[name] for name in port.names if name in values), None)


def _in_port_order(values: TensorNest, ports: list[Port], description: str) -> list[tf.Tensor]:
    """One of `values` for each port, found by name or by position."""
    names = _usual_names(ports)
    if isinstance(values, Mapping):
        if missing := [port.names[0] for port in ports if _value_for(port, values) is None]:
            raise KeyError(
                f"The {description} lack {missing}. The Keras model needs {names}. "
                f"Received: {list(values)}"
            )
        return [_value_for(port, values) for port in ports]
    flat = [] if values is None else tf.nest.flatten(values)
    if len(flat) != len(ports):
        raise ValueError(
            f"The {description} must hold a tensor for each of {names}, in that order or in a dict "
            f"by those names. Received: {values!r}"
        )
    return flat


def _as_inputs(features: TensorNest, ports: list[Port]) -> list[tf.Tensor]:
    """The features in the order, types and ranks that the model declares."""
    inputs: list[tf.Tensor] = []
    for value, port in zip(_in_port_order(features, ports, "features"), ports, strict=True):
        if not tf.is_tensor(value):
            value = tf.convert_to_tensor(value)
        if value.dtype != port.dtype and tf.string not in (value.dtype, port.dtype):
            value = tf.cast(value, port.dtype)
        if port.shape[-1:] == (1,) and value.shape.rank == len(port.shape) - 1:
            value = tf.expand_dims(value, -1)
        if any(value is other for other in inputs):  # Keras 2 refuses one tensor for two inputs.
            value = tf.identity(value)
        inputs.append(value)
    return inputs


def _as_sample_weights(
    weights: TensorNest, ports: list[Port], floatx: str
) -> list[tf.Tensor | None] | None:
    """A weight or None for each output. A single tensor applies to all of them."""
    if weights is None:
        return None
    if isinstance(weights, Mapping):
        if unknown := weights.keys() - {name for port in ports for name in port.names}:
            raise KeyError(
                f"The keys of `sample_weights` must be among the model's outputs, "
                f"{_usual_names(ports)}. Received: {sorted(unknown)}"
            )
        flat = [_value_for(port, weights) for port in ports]
    elif tf.nest.is_nested(weights):
        flat = _in_port_order(weights, ports, "sample weights")
    else:
        flat = [weights] * len(ports)
    return [None if weight is None else _as_float(weight, floatx) for weight in flat]


def _as_float(value: tf.Tensor, floatx: str) -> tf.Tensor:
    value = value if tf.is_tensor(value) else tf.convert_to_tensor(value)
    return value if value.dtype == tf.string else tf.cast(value, floatx)
