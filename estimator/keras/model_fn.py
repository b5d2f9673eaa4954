"""The `model_fn` that feeds features and labels to a copy of a Keras model."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..export import PredictOutput
from ..spec import EstimatorSpec, ModeKeys
from .checkpoints import object_saver
from .source import Port, Source


@dataclasses.dataclass(eq=False)
class KerasModelFn:
    source: Source
    checkpoint_format: str
    metric_names: dict[str, str] | None
    export_outputs: dict[str, Any]

    def __call__(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        source, weights = self.source, None
        if isinstance(features, Mapping) and {"features", "sample_weights"} <= features.keys():
            features, weights = features["features"], features["sample_weights"]
        if source.inputs:
            features = _inputs(features, source.inputs)
        copy = source.copy(features, training=mode == ModeKeys.TRAIN)
        names = [port.names[0] for port in copy.ports]
        predictions = dict(zip(names, tf.nest.flatten(copy.outputs), strict=True))
        loss = metrics = train_op = scaffold = None
        if mode != ModeKeys.PREDICT:
            floatx = source.keras.backend.floatx()
            if labels is not None or source.model.loss:  # Else its layers add all the losses.
                labels = [_as_float(y, floatx) for y in _in_order(labels, copy.ports, "labels")]
            loss, metrics = source.measure(copy, labels, _weights(weights, copy.ports, floatx))
        if mode == ModeKeys.TRAIN:
            train_op = source.minimize(copy, loss)
        if self.checkpoint_format == "checkpoint":
            scaffold = tf.compat.v1.train.Scaffold(saver=object_saver(copy.model, config))
        return EstimatorSpec(
            mode,
            predictions=predictions,
            loss=loss,
            train_op=train_op,
            eval_metric_ops=self._renamed(metrics or {}) if mode == ModeKeys.EVAL else None,
            export_outputs=self._signatures(predictions),
            scaffold=scaffold,
        )

    def _renamed(self, metrics: dict[str, Any]) -> dict[str, Any]:
        if not self.metric_names:
            return metrics
        if self.metric_names.keys() != metrics.keys():
            raise ValueError(
                f"`metric_names_map` must have one key for each of the model's metrics, "
                f"{sorted(metrics)}. Received: {sorted(self.metric_names)}"
            )
        return {self.metric_names[name]: metric for name, metric in metrics.items()}

    def _signatures(self, predictions: dict[str, Any]) -> dict[str, Any]:
        if unknown := self.export_outputs.keys() - predictions.keys():
            raise KeyError(
                f"The keys of `export_outputs` must be among the model's outputs, "
                f"{list(predictions)}. Received: {sorted(unknown)}"
            )
        extra = {name: kind(predictions[name]) for name, kind in self.export_outputs.items()}
        return {
            tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY: PredictOutput(predictions)
        } | extra


def _lookup(values: Mapping, port: Port) -> Any:
    return next((values[name] for name in port.names if name in values), None)


def _in_order(values: Any, ports: list[Port], what: str) -> list:
    """One of `values` for each port, by name or by position."""
    names = [port.names[0] for port in ports]
    if isinstance(values, Mapping):
        if missing := [port.names[0] for port in ports if _lookup(values, port) is None]:
            raise KeyError(
                f"The {what} lack {missing}. The Keras model needs {names}. "
                f"Received: {list(values)}"
            )
        return [_lookup(values, port) for port in ports]
    flat = [] if values is None else tf.nest.flatten(values)
    if len(flat) != len(ports):
        raise ValueError(
            f"The {what} must hold a tensor for each of {names}, in that order or in a dict by "
            f"those names. Received: {values!r}"
        )
    return flat


def _inputs(features: Any, ports: list[Port]) -> list:
    """The features in the order, types and ranks that the model declares."""
    inputs: list = []
    for value, port in zip(_in_order(features, ports, "features"), ports, strict=True):
        if not tf.is_tensor(value):
            value = tf.convert_to_tensor(value)
        if value.dtype != port.dtype and tf.string not in (value.dtype, port.dtype):
            value = tf.cast(value, port.dtype)
        if port.shape[-1:] == (1,) and value.shape.rank == len(port.shape) - 1:
            value = tf.expand_dims(value, -1)
        # Keras 2 refuses one tensor for two inputs.
        inputs.append(tf.identity(value) if any(value is other for other in inputs) else value)
    return inputs


def _weights(weights: Any, ports: list[Port], floatx: str) -> list | None:
    """A weight or None for each output. A single tensor weighs them all."""
    if weights is None:
        return None
    if isinstance(weights, Mapping):
        if unknown := weights.keys() - {name for port in ports for name in port.names}:
            raise KeyError(
                f"The keys of `sample_weights` must be among the model's outputs, "
                f"{[port.names[0] for port in ports]}. Received: {sorted(unknown)}"
            )
        flat = [_lookup(weights, port) for port in ports]
    elif tf.nest.is_nested(weights):
        flat = _in_order(weights, ports, "sample weights")
    else:
        flat = [weights] * len(ports)
    return [None if weight is None else _as_float(weight, floatx) for weight in flat]


def _as_float(value: Any, floatx: str) -> Any:
    value = value if tf.is_tensor(value) else tf.convert_to_tensor(value)
    return value if value.dtype == tf.string else tf.cast(value, floatx)
