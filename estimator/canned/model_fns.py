"""Puts networks, a head and optimizers together into the `model_fn` of a ready-made model.

`ModelFnBuilder` has a method for each family of models. Its two subclasses hold what differs
between v1 and v2: the scopes that name the variables, and the kind of optimizer.
"""

import abc
import contextlib
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, TypeAlias

import tensorflow as tf

from ..config import RunConfig
from ..heads import Head, training
from ..heads.types import Features, Labels, TrainOp
from ..heads.v1 import _Head
from ..spec import EstimatorSpec, ModeKeys
from . import networks, optimizers, sdca
from .networks import Dnn, Linear
from .sdca import LinearSDCA
from .types import OptimizerArgument, Partitioner, V1OptimizerArgument
from .weights import ScopedWeights, Weights

ModelFn = Callable[[Features, Labels | None, str, RunConfig | None], EstimatorSpec]
AnyOptimizerArgument: TypeAlias = OptimizerArgument | V1OptimizerArgument | LinearSDCA

# The learning rates of optimizers that are given by name.
_BASELINE_RATE = 0.3
_LINEAR_RATE = 0.2
_V1_DNN_RATE = 0.05
_COMBINED_LINEAR_RATE = 0.005
_COMBINED_DNN_RATE = 0.001

# By default, v1 models split a variable over the parameter servers in parts of at least this size.
_MIN_COLUMN_PART_BYTES = 64 << 20
_MIN_LAYER_PART_BYTES = 256 << 10


class ModelFnArguments(NamedTuple):
    """The arguments of one call of a `model_fn`."""

    features: Features
    labels: Labels | None
    mode: str
    config: RunConfig | None


class BuiltNetwork(NamedTuple):
    """A network that has been built in a graph, and how to train it."""

    logits: tf.Tensor
    weights: Weights
    optimizer: Any  # The model's argument. Its type depends on the version and the family.
    learning_rate: float | None  # It applies only if `optimizer` is a name.


class Architecture(NamedTuple):
    """What a ready-made model consists of. Its `model_fn` has this as `architecture`."""

    head: Head | _Head
    linear: Linear | None = None
    dnn: Dnn | None = None


def _as_model_fn(
    build: Callable[[ModelFnArguments], EstimatorSpec], architecture: Architecture
) -> ModelFn:
    def model_fn(
        features: Features, labels: Labels | None, mode: str, config: RunConfig | None
    ) -> EstimatorSpec:
        return build(ModelFnArguments(features, labels, mode, config))

    model_fn.architecture = architecture  # type: ignore[attr-defined]
    return model_fn


class ModelFnBuilder(abc.ABC):
    """Makes the `model_fn` of each family of models, for one head."""

    _weights: type[Weights]
    _dnn_rate: float | None

    def __init__(self, head: Head | _Head) -> None:
        self._head = head

    def baseline(self, optimizer: AnyOptimizerArgument) -> ModelFn:
        def build(call: ModelFnArguments) -> EstimatorSpec:
            weights = self._weights()
            logits = networks.baseline_logits(call.features, self._head.logits_dimension, weights)
            return self._spec(call, BuiltNetwork(logits, weights, optimizer, _BASELINE_RATE))

        return _as_model_fn(build, Architecture(self._head))

    def dnn(self, network: Dnn, optimizer: AnyOptimizerArgument) -> ModelFn:
        def build(call: ModelFnArguments) -> EstimatorSpec:
            with self._model_scope("dnn", call):
                return self._spec(call, self._dnn(call, network, optimizer, self._dnn_rate))

        return _as_model_fn(build, Architecture(self._head, dnn=network))

    def linear(self, network: Linear, optimizer: AnyOptimizerArgument | None) -> ModelFn:
        if isinstance(optimizer, LinearSDCA):
            sdca.check_can_train(self._head, network.sparse_combiner)

        def build(call: ModelFnArguments) -> EstimatorSpec:
            rate = _LINEAR_RATE if optimizer else _capped_rate(_LINEAR_RATE, network)
            with self._model_scope("linear", call):
                built = self._linear(call, network, optimizer or "Ftrl", rate)
                if isinstance(optimizer, LinearSDCA):
                    return self._sdca_spec(call, network, built)
                return self._spec(call, built)

        return _as_model_fn(build, Architecture(self._head, linear=network))

    def combined(
        self,
        linear: Linear,
        linear_optimizer: AnyOptimizerArgument,
        dnn: Dnn,
        dnn_optimizer: AnyOptimizerArgument,
    ) -> ModelFn:
        if not linear.feature_columns and not dnn.feature_columns:
            raise ValueError("Give linear_feature_columns, dnn_feature_columns or both.")

        def build(call: ModelFnArguments) -> EstimatorSpec:
            built = []
            if dnn.feature_columns:
                if not dnn.hidden_units:
                    raise ValueError("With dnn_feature_columns, give dnn_hidden_units too.")
                with self._model_scope("dnn", call):
                    built.append(self._dnn(call, dnn, dnn_optimizer, _COMBINED_DNN_RATE))
            if linear.feature_columns:
                rate = _capped_rate(_COMBINED_LINEAR_RATE, linear)
                with self._model_scope("linear", call) as scope:
                    built.append(self._linear(call, linear, linear_optimizer, rate))
                    networks.summarize_layer(built[-1].logits, scope.name if scope else "linear")
            logits = tf.add_n([network.logits for network in built])
            return self._head_spec(call, logits, train_op_fn=lambda loss: self._step(loss, built))

        architecture = Architecture(
            self._head,
            linear if linear.feature_columns else None,
            dnn if dnn.feature_columns else None,
        )
        return _as_model_fn(build, architecture)

    def _dnn(
        self,
        call: ModelFnArguments,
        network: Dnn,
        optimizer: AnyOptimizerArgument,
        learning_rate: float | None,
    ) -> BuiltNetwork:
        weights, units = self._weights(), self._head.logits_dimension
        is_training = call.mode == ModeKeys.TRAIN
        with self._network_scope("dnn"):
            logits = network.logits(
                call.features, units, weights, is_training, self._input_partitioner(call)
            )
        return BuiltNetwork(logits, weights, optimizer, learning_rate)

    def _linear(
        self,
        call: ModelFnArguments,
        network: Linear,
        optimizer: AnyOptimizerArgument,
        learning_rate: float,
    ) -> BuiltNetwork:
        weights = self._weights()
        with self._network_scope("linear"):
            logits = network.logits(call.features, self._head.logits_dimension, weights)
        networks.summarize_linear(weights)
        return BuiltNetwork(logits, weights, optimizer, learning_rate)

    def _head_spec(
        self, call: ModelFnArguments, logits: tf.Tensor, **training_arguments: Any
    ) -> EstimatorSpec:
        return self._head.create_estimator_spec(
            features=call.features,
            mode=call.mode,
            labels=call.labels,
            logits=logits,
            **training_arguments,
        )

    def _sdca_spec(
        self, call: ModelFnArguments, network: Linear, built: BuiltNetwork
    ) -> EstimatorSpec:
        if call.mode != ModeKeys.TRAIN:
            return self._head_spec(call, built.logits)
        assert isinstance(built.optimizer, LinearSDCA)
        train_op = sdca.create_train_op(
            built.optimizer,
            self._head,
            network,
            built.weights,
            call.features,
            built.logits,
            call.labels,
            is_chief=call.config is None or call.config.is_chief,
        )
        return self._head_spec(call, built.logits, train_op_fn=lambda _: train_op)

    def _model_scope(self, name: str, call: ModelFnArguments) -> AbstractContextManager:
        """The scope of a network and its summaries. In a model of one network, of the head too."""
        return contextlib.nullcontext()

    def _network_scope(self, name: str) -> AbstractContextManager:
        """The scope of a network alone."""
        return contextlib.nullcontext()

    def _input_partitioner(self, call: ModelFnArguments) -> Partitioner | None:
        """Returns what splits the variables of the feature columns, if anything does."""
        return None

    @abc.abstractmethod
    def _spec(self, call: ModelFnArguments, built: BuiltNetwork) -> EstimatorSpec:
        """Returns the spec of a model that has one network."""

    @abc.abstractmethod
    def _step(self, loss: tf.Tensor, built: list[BuiltNetwork]) -> TrainOp:
        """Returns an op that runs each network's optimizer once, and adds 1 to the global step."""


class V2ModelFnBuilder(ModelFnBuilder):
    """Names variables by name scope, and trains with Keras optimizers.

    Args:
        head: The model's head.
        replica_reduction: Whether a combined model averages or sums the gradients of several
            replicas. As on TensorFlow 2.15, it does not take this from the head.
    """

    _weights = Weights
    _dnn_rate = None  # The optimizer's own default applies.

    def __init__(self, head: Head, replica_reduction: str = training.SUM_OVER_BATCH_SIZE) -> None:
        super().__init__(head)
        self._over_replicas = replica_reduction

    def _network_scope(self, name: str) -> AbstractContextManager:
        # An ensemble calls the model inside a scope of its own. In the checkpoints of 2.15, that
        # scope then appears twice in the names of a DNN's variables.
        outer = tf.get_current_name_scope() if name == "dnn" else ""
        return tf.name_scope(f"{name}/{outer}" if outer else name)

    def _spec(self, call: ModelFnArguments, built: BuiltNetwork) -> EstimatorSpec:
        if call.mode != ModeKeys.TRAIN:
            return self._head_spec(call, built.logits)
        return self._head_spec(
            call,
            built.logits,
            optimizer=optimizers.for_current_graph(built.optimizer, built.learning_rate),
            trainable_variables=built.weights.trainable,
            update_ops=built.weights.updates or None,
        )

    def _step(self, loss: tf.Tensor, built: list[BuiltNetwork]) -> TrainOp:
        loss = training.scale_for_replicas(loss, self._over_replicas)
        ops = []
        for network in built:
            optimizer = optimizers.for_current_graph(
                network.optimizer, network.learning_rate, advances_step=network is built[0]
            )
            ops.append(training.minimize(optimizer, loss, network.weights.trainable))
            ops.extend(network.weights.updates)
        return tf.group(ops)


class V1ModelFnBuilder(ModelFnBuilder):
    """Names and partitions variables by variable scope, and trains with v1 optimizers.

    Args:
        head: The model's head.
        partitioner: Splits the variables of the feature columns.
    """

    _weights = ScopedWeights
    _dnn_rate = _V1_DNN_RATE

    def __init__(self, head: _Head, partitioner: Partitioner | None = None) -> None:
        super().__init__(head)
        self._partitioner = partitioner

    def _model_scope(self, name: str, call: ModelFnArguments) -> AbstractContextManager:
        if name == "dnn":
            partitioner = _over_parameter_servers(call.config, _MIN_LAYER_PART_BYTES)
        else:
            partitioner = self._input_partitioner(call)
        return tf.compat.v1.variable_scope(name, partitioner=partitioner)

    def _input_partitioner(self, call: ModelFnArguments) -> Partitioner:
        return self._partitioner or _over_parameter_servers(call.config, _MIN_COLUMN_PART_BYTES)

    def _spec(self, call: ModelFnArguments, built: BuiltNetwork) -> EstimatorSpec:
        optimizer = optimizers.get_optimizer_instance(built.optimizer, built.learning_rate)
        return self._head_spec(call, built.logits, optimizer=optimizer)

    def _step(self, loss: tf.Tensor, built: list[BuiltNetwork]) -> TrainOp:
        ops = []
        for network in built:
            optimizer = optimizers.get_optimizer_instance(network.optimizer, network.learning_rate)
            if isinstance(optimizer, tf.compat.v1.train.SyncReplicasOptimizer):
                raise ValueError(
                    "linear_optimizer and dnn_optimizer cannot be a SyncReplicasOptimizer, which "
                    "must be a model's only optimizer. Use a DNN or linear model, or a "
                    "distribution strategy."
                )
            ops.append(optimizer.minimize(loss, var_list=network.weights.trainable_in_scope()))
        with tf.control_dependencies([tf.group(ops)]):
            return tf.group(tf.compat.v1.train.get_or_create_global_step().assign_add(1))


def _capped_rate(learning_rate: float, network: Linear) -> float:
    """Lowers the learning rate of a linear model that has many columns."""
    return min(learning_rate, 1 / math.sqrt(len(network.inputs)))


def _over_parameter_servers(config: RunConfig | None, min_part_bytes: int) -> Partitioner:
    servers = config.num_ps_replicas if config else 0
    return tf.compat.v1.min_max_variable_partitioner(servers, min_slice_size=min_part_bytes)


# The names of these classes in pickles of format version 1.
Call, Part, V1, V2 = ModelFnArguments, BuiltNetwork, V1ModelFnBuilder, V2ModelFnBuilder
