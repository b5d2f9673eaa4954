"""What `model_to_estimator` needs of a Keras model, whichever Keras it belongs to."""

import abc
import dataclasses
from typing import Any

import tensorflow as tf

from .._tf import keras_models as private


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or output of a model. Its first name is the usual one."""

    names: tuple[str, ...]
    dtype: tf.DType | None = None
    shape: tuple[int | None, ...] = ()


@dataclasses.dataclass
class Copy:
    """The model, made again in the default graph and called there."""

    model: Any
    inputs: Any
    outputs: Any
    ports: list[Port]  # One for each tensor in `outputs`.
    training: bool


class Source(abc.ABC):
    """The user's model, of which each graph gets a copy."""

    inputs: list[Port] | None  # None if the model takes whatever it is given.

    def __init__(self, keras: Any, model: Any, custom_objects: dict[str, Any]) -> None:
        if getattr(model, "optimizer", None) is None:
            raise ValueError(
                f"The Keras model {model.name!r} has no optimizer. Call its compile(...) first."
            )
        layers = private.all_layers(model)
        for layer in layers:
            if hasattr(layer, "get_vocabulary") and layer.get_config().get("vocabulary") is None:
                raise ValueError(
                    f"The layer {layer.name!r} has a vocabulary that is not in its config, so a "
                    "copy would lack it. Create the layer with vocabulary=adapted.get_vocabulary()."
                )
        if type(model).train_step is not keras.Model.train_step:
            tf.get_logger().warning(
                "An Estimator minimizes the compiled loss. It does not call %s.train_step.",
                type(model).__name__,
            )
        self.keras = keras
        self.model = model
        weights = model.weights if model.built else []
        self._exemptions = private.decay_exemptions(model.optimizer, weights)
        own = {type(layer) for layer in layers if not hasattr(keras.layers, type(layer).__name__)}
        self.custom_objects = {kind.__name__: kind for kind in own} | custom_objects

    def copy_subclass(self, model: Any) -> Any:
        """A model that has only its constructor to go by."""
        try:
            return type(model).from_config(model.get_config())
        except (NotImplementedError, TypeError) as error:
            raise ValueError(
                f"Each graph needs its own copy of {type(model).__name__}, and it cannot be made "
                "from its config. Give the class a get_config that returns the arguments of "
                "its constructor."
            ) from error

    def freeze_alike(self, model: Any, copy: Any) -> None:
        """A subclassed model's config does not say which of its layers were frozen later."""
        for layer, twin in zip(private.all_layers(model), private.all_layers(copy), strict=False):
            if type(layer) is type(twin) and layer.trainable != twin.trainable:
                twin.trainable = layer.trainable

    def exempt_alike(self, optimizer: Any, copy: Any) -> None:
        """An optimizer's config does not say which weights were excluded from its decay."""
        places, names = self._exemptions
        if places or names:
            inner = getattr(optimizer, "inner_optimizer", optimizer)
            inner.exclude_from_weight_decay([copy.weights[i] for i in places], names)

    @abc.abstractmethod
    def unconnected_copy(self) -> Any:
        """A copy with all its variables, made without any input."""

    @abc.abstractmethod
    def copy(self, inputs: Any, training: bool) -> Copy:
        """`inputs` holds a tensor for each of `self.inputs`, or else is the features."""

    @abc.abstractmethod
    def measure(self, copy: Copy, labels: list | None, weights: list | None) -> tuple[Any, dict]:
        """The loss, and `eval_metric_ops` unless training. The lists follow the outputs."""

    @abc.abstractmethod
    def minimize(self, copy: Copy, loss: tf.Tensor) -> Any:
        """An op that trains for one step and advances the global step."""
