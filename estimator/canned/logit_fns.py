"""The networks of the v1 models as functions, for use in a `model_fn` of one's own."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..calling import call_with
from ..spec import ModeKeys
from .columns import ScopedWeights
from .networks import Activation, Dnn, Linear, summarize_linear


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Sequence[int],
    feature_columns: Any,
    activation_fn: Activation,
    dropout: float | None,
    input_layer_partitioner: Callable | None,
    batch_norm: bool,
) -> Callable[[Any, str], tf.Tensor]:
    """Returns a function from `features` and `mode` to the `units` logits of a DNN.

        logit_fn = dnn_logit_fn_builder(3, [64], columns, tf.nn.relu, None, None, False)
        logits = logit_fn(features, mode)

    Its variables belong to the variable scope in which it is called.
    """
    if not isinstance(units, numbers.Integral):
        raise ValueError(f"units must be an int: the number of logits. Got {units!r}.")
    network = Dnn(hidden_units, feature_columns, activation_fn, dropout, batch_norm)

    def dnn_logit_fn(features: Any, mode: str) -> tf.Tensor:
        training = mode == ModeKeys.TRAIN
        return network.logits(features, units, ScopedWeights(), training, input_layer_partitioner)

    return dnn_logit_fn


def linear_logit_fn_builder(
    units: int, feature_columns: Any, sparse_combiner: str = "sum"
) -> Callable[[Any], tf.Tensor]:
    """Returns a function from `features` to the `units` logits of a linear model.

        logits = linear_logit_fn_builder(3, columns)(features)

    Its variables belong to the variable scope in which it is called.
    """
    network = Linear(feature_columns, sparse_combiner)

    def linear_logit_fn(features: Any) -> tf.Tensor:
        weights = ScopedWeights()
        logits = network.logits(features, units, weights)
        summarize_linear(weights)
        return logits

    return linear_logit_fn


def call_logit_fn(logit_fn: Callable, features: Any, mode: str, params: Any, config: Any) -> Any:
    """Calls `logit_fn` with `features`, and with those of the other arguments that it names.

        logits = call_logit_fn(lambda features: features["x"] * 2, features, mode, params, config)

    It must return a tensor, or a dict of tensors by name.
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
