"""Turns feature columns into tensors, and owns the variables that this takes."""

import collections
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from .._tf import feature_columns as fc
from ..calling import fn_args


def saved_once(value: Callable[[], Any], **options: Any) -> tf.Variable:
    """A variable with one entry in checkpoints. A `tf.Variable` has one for each replica."""
    return tf.compat.v1.Variable(value, use_resource=True, **options)


class Weights(fc.StateManager):
    """Makes the variables of one v2 model, and remembers those to train.

    Variables are named after the name scope. Feature columns keep their own state here too.

        weights = Weights()
        with weights.scope("model"):
            inputs = dense_input(features, checked_columns(columns), weights)
    """

    def __init__(self) -> None:
        self.trainable: list[tf.Variable] = []
        self.updates: list[Any] = []
        self._state: dict[tuple[Any, str], Any] = {}

    def scope(self, name: str, partitioner: Callable | None = None) -> Any:
        """A context in which variables and ops have `name` as a prefix. Only v1 partitions."""
        return tf.name_scope(name)

    def tag(self, layer: str) -> str:
        """The name of a layer in summaries."""
        return layer

    def add_update(self, update: Any) -> None:
        """Notes an op that must run with each training step."""
        self.updates.append(update)

    def new(
        self, name: str, shape: Any, initializer: Callable, trainable: bool = True, **options: Any
    ) -> tf.Variable:
        """Makes a variable. `options` are `dtype`, `synchronization` and `aggregation`."""
        options = {"dtype": tf.float32} | options
        initializer = initializer() if isinstance(initializer, type) else initializer
        variable = self._make(name, tf.TensorShape(shape), initializer, trainable, options)
        if trainable:
            self.trainable.append(variable)
        return variable

    def _make(
        self, name: str, shape: Any, initializer: Callable, trainable: bool, options: dict[str, Any]
    ) -> tf.Variable:
        return saved_once(
            lambda: initializer(shape.as_list(), dtype=options["dtype"]),
            trainable=trainable,
            name=name,
            **options,
        )

    def create_variable(
        self,
        feature_column: Any,
        name: str,
        shape: Any,
        dtype: tf.DType | None = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Callable | None = None,
    ) -> tf.Variable:
        initializer = initializer or tf.compat.v1.glorot_uniform_initializer()
        variable = self.new(name, shape, initializer, trainable, dtype=dtype or tf.float32)
        self.add_resource(feature_column, name, variable)
        return variable

    def add_resource(self, feature_column: Any, name: str, resource: Any) -> None:
        self._state[feature_column, name] = resource

    def has_resource(self, feature_column: Any, name: str) -> bool:
        return (feature_column, name) in self._state

    def get_resource(self, feature_column: Any, name: str) -> Any:
        if not self.has_resource(feature_column, name):
            raise ValueError(f"The column {feature_column.name!r} has made no {name!r}.")
        return self._state[feature_column, name]

    get_variable = get_resource


class ScopedWeights(Weights):
    """`Weights` for v1 models, where variable scopes name, partition and share the variables."""

    def __init__(self) -> None:
        super().__init__()
        self._root = tf.compat.v1.get_variable_scope().name

    def in_scope(self) -> list[tf.Variable]:
        """Every trainable variable under the scope in which this was made, whoever made it."""
        return tf.compat.v1.trainable_variables(re.escape(f"{self._root}/"))

    def add_update(self, update: Any) -> None:
        tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.UPDATE_OPS, update)

    def scope(self, name: str, partitioner: Callable | None = None) -> Any:
        return tf.compat.v1.variable_scope(name, partitioner=partitioner)

    def tag(self, layer: str) -> str:
        return f"{tf.compat.v1.get_variable_scope().name or 'dnn'}/{layer}"

    def _make(
        self, name: str, shape: Any, initializer: Callable, trainable: bool, options: dict[str, Any]
    ) -> tf.Variable:
        scope = tf.compat.v1.get_variable_scope()
        with tf.compat.v1.variable_scope(scope, auxiliary_name_scope=False) as inner:
            if "synchronization" in options:  # State kept by each replica is never partitioned.
                inner.set_partitioner(None)
            return tf.compat.v1.get_variable(
                name, shape, initializer=initializer, trainable=trainable, **options
            )


def checked_columns(columns: Any) -> list[Any]:
    """Returns one column, or an iterable of them, as a list in the order of their names."""
    if isinstance(columns, Mapping):
        raise ValueError("feature_columns must be a list of columns. Got a dict: pass its values.")
    columns = [columns] if isinstance(columns, fc.ALL_COLUMNS) else list(columns or ())
    if not columns:
        raise ValueError("feature_columns must not be empty.")
    if strays := [column for column in columns if not isinstance(column, fc.ALL_COLUMNS)]:
        raise ValueError(f"feature_columns must come from tf.feature_column. Got {strays}.")
    counts = collections.Counter(column.name for column in columns)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ValueError(f"Several feature columns are called {repeated}. Names must be unique.")
    return sorted(columns, key=lambda column: column.name)


def reusable(columns: Any) -> Any:
    """Lists an iterator of columns, which would be empty the second time that a graph is built."""
    return list(columns) if isinstance(columns, Iterator) else columns


def checked_features(features: Any) -> dict[Any, Any]:
    if not isinstance(features, Mapping):
        raise ValueError(
            f"features must be a dict of tensors, keyed as the feature columns are. Got a "
            f"{type(features).__name__}. Check what the input_fn returns."
        )
    return dict(features)


def feature_cache(features: Any) -> Any:
    """What columns read their features from."""
    return fc.FeatureTransformationCache(checked_features(features))


def needs_v1_layers(columns: Iterable[Any], weights: Weights) -> bool:
    """Whether a v1 model has columns that only `tf.compat.v1.feature_column` can read."""
    return isinstance(weights, ScopedWeights) and not all(map(fc.is_v2, columns))


def create_state(
    columns: Iterable[Any], weights: Weights, more: Callable[[Any], Any] | None = None
) -> None:
    """Makes the variables of each column, and whatever `more(column)` makes, under its name."""
    for column in columns:
        if not fc.is_v2(column):
            raise ValueError(
                f"{column.name!r} is a v1 feature column. Use tf.feature_column.shared_embeddings "
                "and the other v2 columns, or a model from tf.compat.v1.estimator."
            )
        if isinstance(column, fc.SharedEmbeddingColumn) and type(weights) is Weights:
            tf.get_logger().warning(
                "As in TensorFlow 2.15, v2 ready-made models do not train the shared embedding of "
                "%r. Those of tf.compat.v1.estimator do.",
                column.name,
            )
        with weights.scope(fc.scope_name(column)):
            column.create_state(weights)
            if more:
                more(column)


def flat_values(column: Any, cache: Any, weights: Weights, training: bool = False) -> tf.Tensor:
    """The values of a dense column, as `[batch, size]`."""
    extra = {"training": training} if "training" in fn_args(column.get_dense_tensor) else {}
    with tf.name_scope(fc.scope_name(column)):
        values = column.get_dense_tensor(cache, weights, **extra)
        return tf.reshape(values, [tf.shape(values)[0], column.variable_shape.num_elements()])


def dense_input(
    features: Any, columns: list[Any], weights: Weights, training: bool = False
) -> tf.Tensor:
    """Joins the values of `checked_columns` into one `[batch, size]` tensor."""
    if needs_v1_layers(columns, weights):
        return tf.compat.v1.feature_column.input_layer(checked_features(features), columns)
    cache = feature_cache(features)
    with weights.scope("input_layer"):
        create_state(columns, weights)
    if sparse := [column.name for column in columns if not isinstance(column, fc.DenseColumn)]:
        raise ValueError(
            f"The columns {sparse} are not dense. Wrap each in an embedding_column or an "
            "indicator_column."
        )
    return tf.concat([flat_values(column, cache, weights, training) for column in columns], -1)
