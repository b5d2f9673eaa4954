"""Creates the variables of a ready-made model, under the names that TensorFlow 2.15 gave them."""

import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import tensorflow as tf

from .._tf import feature_columns as fc
from ..heads.types import FeatureColumn, TrainOp
from .types import Initializer, Partitioner


def new_variable(initial_value: Callable[[], tf.Tensor], **options: Any) -> tf.Variable:
    """Creates a variable that has one entry in checkpoints, also when it is mirrored.

    A `tf.Variable` would be saved once for each replica.
    """
    return tf.compat.v1.Variable(initial_value, use_resource=True, **options)


class Weights(fc.StateManager):
    """Creates and tracks the variables of one network of a v2 model.

    Variables are named after the current name scope. This is also the `StateManager` in which
    feature columns keep their embeddings and lookup tables.

    Attributes:
        trainable: The variables to train, in the order of their creation.
        updates: The ops that must run with each training step.

    Example:
        weights = Weights()
        with weights.scope("model"):
            inputs = dense_input(features, checked_columns(columns), weights)
    """

    def __init__(self) -> None:
        self.trainable: list[tf.Variable] = []
        self.updates: list[TrainOp] = []
        self._column_state: dict[tuple[FeatureColumn, str], Any] = {}

    def scope(self, name: str, partitioner: Partitioner | None = None) -> AbstractContextManager:
        """Returns a context that prefixes variables and ops with `name`. Only v1 partitions."""
        return tf.name_scope(name)

    def summary_tag(self, layer_name: str) -> str:
        """Returns the name of a layer in summaries."""
        return layer_name

    def add_update(self, update: TrainOp) -> None:
        """Registers an op that must run with each training step."""
        self.updates.append(update)

    def add(
        self,
        name: str,
        shape: Sequence[int],
        initializer: Initializer,
        trainable: bool = True,
        **options: Any,
    ) -> tf.Variable:
        """Creates a variable. The `options` are `dtype`, `synchronization` and `aggregation`."""
        options = {"dtype": tf.float32} | options
        initializer = initializer() if isinstance(initializer, type) else initializer
        variable = self._create(name, tf.TensorShape(shape), initializer, trainable, **options)
        if trainable:
            self.trainable.append(variable)
        return variable

    def _create(
        self,
        name: str,
        shape: tf.TensorShape,
        initializer: Initializer,
        trainable: bool,
        **options: Any,
    ) -> tf.Variable:
        return new_variable(
            lambda: initializer(shape.as_list(), dtype=options["dtype"]),
            trainable=trainable,
            name=name,
            **options,
        )

    # The methods below are the `StateManager` interface, which feature columns call.

    def create_variable(
        self,
        feature_column: FeatureColumn,
        name: str,
        shape: Sequence[int],
        dtype: tf.DType | None = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Initializer | None = None,
    ) -> tf.Variable:
        initializer = initializer or tf.compat.v1.glorot_uniform_initializer()
        variable = self.add(name, shape, initializer, trainable, dtype=dtype or tf.float32)
        self.add_resource(feature_column, name, variable)
        return variable

    def add_resource(self, feature_column: FeatureColumn, name: str, resource: object) -> None:
        self._column_state[feature_column, name] = resource

    def has_resource(self, feature_column: FeatureColumn, name: str) -> bool:
        return (feature_column, name) in self._column_state

    def get_resource(self, feature_column: FeatureColumn, name: str) -> Any:
        if not self.has_resource(feature_column, name):
            raise ValueError(f"The column {feature_column.name!r} has not created {name!r}.")
        return self._column_state[feature_column, name]

    get_variable = get_resource


class ScopedWeights(Weights):
    """`Weights` for v1 models, where variable scopes name, partition and share the variables."""

    def __init__(self) -> None:
        super().__init__()
        self._root_scope = tf.compat.v1.get_variable_scope().name

    def trainable_in_scope(self) -> list[tf.Variable]:
        """Returns all trainable variables under the scope in which this object was created.

        Unlike `trainable`, they include those that a shared embedding column creates for itself.
        """
        return tf.compat.v1.trainable_variables(re.escape(f"{self._root_scope}/"))

    def scope(self, name: str, partitioner: Partitioner | None = None) -> AbstractContextManager:
        return tf.compat.v1.variable_scope(name, partitioner=partitioner)

    def summary_tag(self, layer_name: str) -> str:
        return f"{tf.compat.v1.get_variable_scope().name or 'dnn'}/{layer_name}"

    def add_update(self, update: TrainOp) -> None:
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.UPDATE_OPS, update)

    def _create(
        self,
        name: str,
        shape: tf.TensorShape,
        initializer: Initializer,
        trainable: bool,
        **options: Any,
    ) -> tf.Variable:
        scope = tf.compat.v1.get_variable_scope()
        with tf.compat.v1.variable_scope(scope, auxiliary_name_scope=False) as inner:
            if "synchronization" in options:  # State that each replica keeps is never partitioned.
                inner.set_partitioner(None)
            return tf.compat.v1.get_variable(
                name, shape, initializer=initializer, trainable=trainable, **options
            )
