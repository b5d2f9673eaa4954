"""The private method through which a legacy Keras 2 optimizer sets its hyperparameters."""

from typing import Any

import tensorflow as tf


def forward_later_settings(optimizer: Any, copy: Any) -> None:
    """Has `optimizer.learning_rate = ...` set that of `copy` once the default graph is done with.

    Training turns the hyperparameters into variables of that graph, which cannot be set outside it.
    """
    graph, set_in_graph = tf.compat.v1.get_default_graph(), optimizer._set_hyper

    def set_hyperparameter(name: str, value: Any) -> None:
        if not tf.executing_eagerly() and tf.compat.v1.get_default_graph() is graph:
            set_in_graph(name, value)
        else:
            copy._set_hyper(name, value)
            optimizer._hyper[name] = value

    optimizer._set_hyper = set_hyperparameter
