"""State that is saved with a model, but that a checkpoint need not have.

Such state belongs to a feature that can be turned on in the middle of a run, like early stopping.
"""

import tensorflow as tf

# The collection holds names, because distributed variables cannot be written to a `.meta` file.
_COLLECTION = "estimator_optional_state"


def mark_optional(variable: tf.Variable) -> tf.Variable:
    """Has a global variable initialized whenever the checkpoint being restored lacks it."""
    tf.compat.v1.add_to_collection(_COLLECTION, variable.name)
    return variable


def optional_variables(graph: tf.Graph) -> dict[str, tf.Variable]:
    """The marked variables by the names of their ops, in the order of their creation."""
    marked = set(graph.get_collection(_COLLECTION))
    variables = graph.get_collection(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
    return {v.name.rpartition(":")[0]: v for v in variables if v.name in marked}
