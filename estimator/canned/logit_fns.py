"""The networks of the v1 models as functions, for use in a `model_fn` of one's own."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..calling import call_with
from ..config import RunConfig
from ..heads.types import Features, Logits
from ..spec import ModeKeys
from .networks import Dnn, Linear, summarize_linear
from .types import Activation, FeatureColumns, Partitioner
from .weights import ScopedWeights


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Sequence[int],
    feature_columns: FeatureColumns,
    activation_fn: Activation,
    dropout: float | None,
    input_layer_partitioner: Partitioner | None,
    batch_norm: bool,
) -> Callable[[Features, str], tf.Tensor]:
    """Returns the network of a v1 DNN model, as a function for a `model_fn` of your own.

    Args:
        units: The number of logits.
        hidden_units: The width of each hidden layer, such as `[64, 32]`.
        feature_columns: Dense columns of `tf.feature_column`.
        activation_fn: The activation of the hidden layers, or None for none.
        dropout: The share of each hidden layer's outputs to drop in training, or None.
        input_layer_partitioner: Splits the variables of the feature columns, or None.
        batch_norm: Whether to apply batch normalization after each hidden layer. Its updates go
            into the `UPDATE_OPS` collection.

    Returns:
        A function of `features` and `mode` that returns logits of shape `[batch, units]`. Its
        variables belong to the variable scope in which it is called.

    Raises:
        ValueError: `units` is not an integer.

    Example:
        logit_fn = dnn_logit_fn_builder(3, [64], columns, tf.nn.relu, None, None, False)
        logits = logit_fn(features, mode)
    """
    if not isinstance(units, numbers.Integral):
        raise ValueError(f"units must be an int: the number of logits. Got {units!r}.")
    network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)

    def dnn_logit_fn(features: Features, mode: str) -> tf.Tensor:
        training = mode == ModeKeys.TRAIN
        return network.logits(features, units, ScopedWeights(), training, input_layer_partitioner)

    return dnn_logit_fn


def linear_logit_fn_builder(
    units: int, feature_columns: FeatureColumns, sparse_combiner: str = "sum"
) -> Callable[[Features], tf.Tensor]:
    """Returns the network of a v1 linear model, as a function for a `model_fn` of your own.

    Args:
        units: The number of logits.
        feature_columns: Columns of `tf.feature_column`, dense or categorical.
        sparse_combiner: How to combine the weights of an example that has several ids in one
            categorical column: `"sum"`, `"mean"` or `"sqrtn"`.

    Returns:
        A function of `features` that returns logits of shape `[batch, units]`. Its variables belong
        to the variable scope in which it is called.

    Example:
        logits = linear_logit_fn_builder(3, columns)(features)
    """
    network = Linear(feature_columns, sparse_combiner)

    def linear_logit_fn(features: Features) -> tf.Tensor:
        weights = ScopedWeights()
        logits = network.logits(features, units, weights)
        summarize_linear(weights)
        return logits

    return linear_logit_fn


def call_logit_fn(
    logit_fn: Callable[..., Logits],
    features: Features,
    mode: str,
    params: Any,
    config: RunConfig | None,
) -> Logits:
    """Calls a function that computes logits, with the arguments that it asks for.

    Args:
        logit_fn: A function that takes `features`, and any of `mode`, `params` and `config`.
        features: The features of a batch.
        mode: One of `ModeKeys`.
        params: The Estimator's parameters.
        config: The Estimator's `RunConfig`.

    Returns:
        What `logit_fn` returned: a tensor, or a dict of tensors by name.

    Raises:
        ValueError: `logit_fn` returned anything else.

    Example:
        logits = call_logit_fn(lambda features: features["x"] * 2, features, mode, params, config)
    """
    logits = call_with(
        functools.partial(logit_fn, features=features), mode=mode, params=params, config=config
    )
    named = logits if isinstance(logits, dict) else {"logits": logits}
    if not all(isinstance(k, str) and isinstance(v, tf.Tensor) for k, v in named.items()):
        raise ValueError(
            f"logit_fn must return a Tensor or a dict of them by name. Got {logits!r}."
        )
    return logits
