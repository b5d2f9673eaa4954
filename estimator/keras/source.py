"""What `model_to_estimator` needs of a Keras model, whichever Keras it belongs to."""

from __future__ import annotations

import abc
import dataclasses
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import tensorflow as tf

from .._tf import keras_models as private

if TYPE_CHECKING:
    import keras

    from ..keras_state.metrics import MetricPair

# A tensor, or lists, tuples and dicts of tensors at any depth.
TensorNest: TypeAlias = Any


@dataclasses.dataclass(frozen=True)
class Port:
    """One input or output of a model.

    Attributes:
        names: The keys that may stand for it in a dict of features or labels, the usual one first.
        dtype: The type that an input declares.
        shape: The shape that an input declares, with the batch dimension.
    """

    names: tuple[str, ...]
    dtype: tf.DType | None = None
    shape: tuple[int | None, ...] = ()


@dataclasses.dataclass
class ModelCopy:
    """A copy of the user's model that has been called in the default graph.

    Attributes:
        model: The copy.
        inputs: What it was called with.
        outputs: What it returned.
        output_ports: One for each tensor in `outputs`.
        training: Whether it was called for training.
    """

    model: keras.Model
    inputs: TensorNest
    outputs: TensorNest
    output_ports: list[Port]
    training: bool


class SourceModel(abc.ABC):
    """The user's model, of which each graph gets a copy. There is a subclass for each Keras.

    Attributes:
        keras: The package that the model belongs to.
        model: The user's model.
        custom_objects: The classes and functions that its config may name.
        inputs: Its inputs, or None if it takes the features as they are.
    """

    inputs: list[Port] | None

    def __init__(
        self, package: ModuleType, model: keras.Model, custom_objects: dict[str, object]
    ) -> None:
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
        if type(model).train_step is not package.Model.train_step:
            tf.get_logger().warning(
                "An Estimator minimizes the compiled loss. It does not call %s.train_step.",
                type(model).__name__,
            )
        self.keras = package
        self.model = model
        weights = model.weights if model.built else []
        self._exemptions = private.decay_exemptions(model.optimizer, weights)
        classes = {type(layer).__name__: type(layer) for layer in layers}
        own = {name: kind for name, kind in classes.items() if not hasattr(package.layers, name)}
        self.custom_objects: dict[str, object] = {**own, **custom_objects}

    @property
    def averages_weights(self) -> bool:
        """Whether the optimizer keeps averages of the weights, for the other modes to use."""
        return False

    @abc.abstractmethod
    def unconnected_copy(self) -> keras.Model:
        """Returns a copy with all its variables, without calling it on any input."""

    @abc.abstractmethod
    def copy(self, inputs: TensorNest, training: bool) -> ModelCopy:
        """Makes a copy and calls it, on a tensor for each of `self.inputs` or on the features."""

    @abc.abstractmethod
    def loss_and_metrics(
        self,
        copy: ModelCopy,
        labels: list[tf.Tensor] | None,
        sample_weights: list[tf.Tensor | None] | None,
    ) -> tuple[tf.Tensor, dict[str, MetricPair]]:
        """Compiles the copy. The lists have an entry for each output. Training has no metrics."""

    @abc.abstractmethod
    def minimize(self, copy: ModelCopy, loss: tf.Tensor) -> tf.Operation | tf.Tensor:
        """Returns an op that trains for one step and advances the global step."""

    def _copy_subclassed_model(self, model: keras.Model) -> keras.Model:
        """Calls the model's constructor again, since its layers cannot be cloned one by one."""
        try:
            return type(model).from_config(model.get_config())
        except (NotImplementedError, TypeError) as error:
            raise ValueError(
                f"Each graph needs its own copy of {type(model).__name__}, and it cannot be made "
                "from its config. Give the class a get_config that returns the arguments of "
                "its constructor."
            ) from error

    def _copy_trainable_flags(self, model: keras.Model, copy: keras.Model) -> None:
        """Freezes the same layers in `copy`. A subclassed model's config does not list them."""
        for layer, twin in zip(private.all_layers(model), private.all_layers(copy), strict=False):
            if type(layer) is type(twin) and layer.trainable != twin.trainable:
                twin.trainable = layer.trainable

    def _copy_decay_exemptions(self, copy: keras.Model) -> None:
        """Excludes the same weights from decay. An optimizer's config does not list them."""
        positions, patterns = self._exemptions
        if positions or patterns:
            inner = getattr(copy.optimizer, "inner_optimizer", copy.optimizer)
            inner.exclude_from_weight_decay([copy.weights[index] for index in positions], patterns)
