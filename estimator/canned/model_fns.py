"""The model functions of the ready-made models: networks, a head and optimizers, put together.

`V2` and `V1` hold the little that differs: the scopes, and the way that a head is told to train.
"""

import abc
import contextlib
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from ..config import RunConfig
from ..heads import BinaryClassHead, RegressionHead, training
from ..heads import v1 as v1_heads
from ..spec import EstimatorSpec, ModeKeys
from . import columns, networks, optimizers
from .networks import Dnn, Linear
from .sdca import LinearSDCA

ModelDir = str | os.PathLike | None
ModelFn = Callable[[Any, Any, str, RunConfig], EstimatorSpec]


class Call(NamedTuple):
    """The arguments of one `model_fn` call."""

    features: Any
    labels: Any
    mode: str
    config: RunConfig


class Part(NamedTuple):
    """A network as built in one graph, and its optimizer with the learning rate for a name."""

    logits: tf.Tensor
    weights: columns.Weights
    optimizer: Any
    rate: float | None


def _model_fn(build: Callable[[Call], EstimatorSpec]) -> ModelFn:
    def model_fn(features: Any, labels: Any, mode: str, config: RunConfig) -> EstimatorSpec:
        return build(Call(features, labels, mode, config))

    return model_fn


class Models(abc.ABC):
    """Makes the model function of each family, for one head."""

    _weights: type[columns.Weights]
    _dnn_rate: float | None

    def __init__(self, head: Any) -> None:
        self._head = head

    def baseline(self, optimizer: Any) -> ModelFn:
        def build(call: Call) -> EstimatorSpec:
            weights = self._weights()
            logits = networks.baseline_logits(call.features, self._head.logits_dimension, weights)
            return self._spec(call, Part(logits, weights, optimizer, 0.3))

        return _model_fn(build)

    def dnn(self, network: Dnn, optimizer: Any) -> ModelFn:
        def build(call: Call) -> EstimatorSpec:
            with self._model_scope("dnn", call):
                return self._spec(call, self._dnn(call, network, optimizer, self._dnn_rate))

        return _model_fn(build)

    def linear(self, network: Linear, optimizer: Any) -> ModelFn:
        if isinstance(optimizer, LinearSDCA):
            self._sdca_loss(network)

        def build(call: Call) -> EstimatorSpec:
            rate = 0.2 if optimizer else min(0.2, 1 / math.sqrt(len(network.inputs)))
            with self._model_scope("linear", call):
                part = self._linear(call, network, optimizer or "Ftrl", rate)
                if isinstance(optimizer, LinearSDCA):
                    return self._sdca_spec(call, network, part)
                return self._spec(call, part)

        return _model_fn(build)

    def combined(
        self, linear: Linear, linear_optimizer: Any, dnn: Dnn, dnn_optimizer: Any
    ) -> ModelFn:
        if not linear.feature_columns and not dnn.feature_columns:
            raise ValueError("Give linear_feature_columns, dnn_feature_columns or both.")

        def build(call: Call) -> EstimatorSpec:
            parts = []
            if dnn.feature_columns:
                if not dnn.hidden_units:
                    raise ValueError("With dnn_feature_columns, give dnn_hidden_units too.")
                with self._model_scope("dnn", call):
                    parts.append(self._dnn(call, dnn, dnn_optimizer, 0.001))
            if linear.feature_columns:
                rate = min(0.005, 1 / math.sqrt(len(linear.inputs)))
                with self._model_scope("linear", call) as scope:
                    parts.append(self._linear(call, linear, linear_optimizer, rate))
                    networks.summarize_layer(parts[-1].logits, scope.name if scope else "linear")
            logits = tf.add_n([part.logits for part in parts])
            return self._head_spec(call, logits, train_op_fn=lambda loss: self._step(loss, parts))

        return _model_fn(build)

    def _dnn(self, call: Call, network: Dnn, optimizer: Any, rate: float | None) -> Part:
        weights, units = self._weights(), self._head.logits_dimension
        is_training = call.mode == ModeKeys.TRAIN
        with self._network_scope("dnn"):
            logits = network.logits(
                call.features, units, weights, is_training, self._input_partitioner(call)
            )
        return Part(logits, weights, optimizer, rate)

    def _linear(self, call: Call, network: Linear, optimizer: Any, rate: float) -> Part:
        weights = self._weights()
        with self._network_scope("linear"):
            logits = network.logits(call.features, self._head.logits_dimension, weights)
        networks.summarize_linear(weights)
        return Part(logits, weights, optimizer, rate)

    def _head_spec(self, call: Call, logits: tf.Tensor, **how: Any) -> EstimatorSpec:
        return self._head.create_estimator_spec(
            features=call.features, mode=call.mode, labels=call.labels, logits=logits, **how
        )

    def _sdca_loss(self, network: Linear) -> str:
        """The kernel's name for the head's loss, if the kernel can train this model."""
        head = v1_heads.unwrapped(self._head)
        if not isinstance(head, BinaryClassHead | RegressionHead) or head.logits_dimension != 1:
            raise ValueError(
                "LinearSDCA trains a binary classifier or a regressor with one label. Got a "
                f"{type(head).__name__} with {head.logits_dimension} logits. Use another optimizer."
            )
        if network.sparse_combiner != "sum":
            raise ValueError(
                f"LinearSDCA needs sparse_combiner='sum'. Got {network.sparse_combiner!r}."
            )
        return "logistic_loss" if isinstance(head, BinaryClassHead) else "squared_loss"

    def _sdca_spec(self, call: Call, network: Linear, part: Part) -> EstimatorSpec:
        if call.mode != ModeKeys.TRAIN:
            return self._head_spec(call, part.logits)
        if (replicas := tf.distribute.get_strategy().num_replicas_in_sync) > 1:
            raise RuntimeError(
                f"LinearSDCA cannot train {replicas} synchronous replicas. Remove "
                "train_distribute, or use another optimizer."
            )
        head = v1_heads.unwrapped(self._head)
        # Running first, the logits give a loss that this step's update has not touched.
        with tf.control_dependencies([part.logits]):
            targets = tf.identity(head._labels(call.labels, part.logits))
        solution, step = part.optimizer.get_train_step(
            part.weights,
            head._weight_column,
            self._sdca_loss(network),
            network.inputs,
            call.features,
            targets,
            part.weights.trainable[-1],
            tf.compat.v1.train.get_or_create_global_step(),
        )
        if call.config is None or call.config.is_chief:
            step = solution.update_weights(step)
        return self._head_spec(call, part.logits, train_op_fn=lambda _: step)

    def _model_scope(self, name: str, call: Call) -> Any:
        """Surrounds a network, its summaries and, in a model of one network, the head."""
        return contextlib.nullcontext()

    def _network_scope(self, name: str) -> Any:
        """Surrounds a network alone."""
        return contextlib.nullcontext()

    def _input_partitioner(self, call: Call) -> Callable | None:
        return None

    @abc.abstractmethod
    def _spec(self, call: Call, part: Part) -> EstimatorSpec:
        """The spec of a model of one network."""

    @abc.abstractmethod
    def _step(self, loss: tf.Tensor, parts: list[Part]) -> Any:
        """One step of each part's optimizer, which advances the global step by one."""


class V2(Models):
    _weights = columns.Weights
    _dnn_rate = None

    def __init__(self, head: Any, over_replicas: str = training.SUM_OVER_BATCH_SIZE) -> None:
        """`over_replicas` is how a combined model joins their gradients, whatever its head says."""
        super().__init__(head)
        self._over_replicas = over_replicas

    def _network_scope(self, name: str) -> Any:
        # Called inside a scope, as by an ensemble, a DNN has that scope twice in its names.
        outer = tf.get_current_name_scope() if name == "dnn" else ""
        return tf.name_scope(f"{name}/{outer}" if outer else name)

    def _spec(self, call: Call, part: Part) -> EstimatorSpec:
        if call.mode != ModeKeys.TRAIN:
            return self._head_spec(call, part.logits)
        return self._head_spec(
            call,
            part.logits,
            optimizer=optimizers.for_graph(part.optimizer, part.rate),
            trainable_variables=part.weights.trainable,
            update_ops=part.weights.updates or None,
        )

    def _step(self, loss: tf.Tensor, parts: list[Part]) -> Any:
        loss, steps = training.replica_share(loss, self._over_replicas), []
        for part in parts:
            optimizer = optimizers.for_graph(part.optimizer, part.rate, counts=part is parts[0])
            steps += [
                training.minimize(optimizer, loss, part.weights.trainable),
                *part.weights.updates,
            ]
        return tf.group(steps)


class V1(Models):
    _weights = columns.ScopedWeights
    _dnn_rate = 0.05

    def __init__(self, head: Any, partitioner: Callable | None = None) -> None:
        super().__init__(head)
        self._partitioner = partitioner

    def _model_scope(self, name: str, call: Call) -> Any:
        partitioner = _spread(call, 256 << 10) if name == "dnn" else self._input_partitioner(call)
        return tf.compat.v1.variable_scope(name, partitioner=partitioner)

    def _input_partitioner(self, call: Call) -> Callable:
        return self._partitioner or _spread(call, 64 << 20)

    def _spec(self, call: Call, part: Part) -> EstimatorSpec:
        optimizer = optimizers.get_optimizer_instance(part.optimizer, part.rate)
        return self._head_spec(call, part.logits, optimizer=optimizer)

    def _step(self, loss: tf.Tensor, parts: list[Part]) -> Any:
        steps = []
        for part in parts:
            optimizer = optimizers.get_optimizer_instance(part.optimizer, part.rate)
            if isinstance(optimizer, tf.compat.v1.train.SyncReplicasOptimizer):
                raise ValueError(
                    "A combined model has two optimizers, and SyncReplicasOptimizer must be the "
                    "only one. Use a DNN or linear model, or a distribution strategy."
                )
            steps.append(optimizer.minimize(loss, var_list=part.weights.in_scope()))
        with tf.control_dependencies([tf.group(steps)]):
            return tf.group(tf.compat.v1.train.get_or_create_global_step().assign_add(1))


def _spread(call: Call, smallest_part: int) -> Callable:
    """Splits large variables over the parameter servers, in parts of at least this many bytes."""
    servers = call.config.num_ps_replicas if call.config else 0
    return tf.compat.v1.min_max_variable_partitioner(servers, min_slice_size=smallest_part)
