"""Makes Keras layers, metrics and optimizers work inside the graphs that an Estimator builds.

Keras 3, and the non-legacy optimizers of Keras 2, expect every write to a variable to happen, in
program order, as it does eagerly or in a `tf.function`. A session runs only the ops that its
fetches depend on, so those writes would be lost. While a graph is being built, this package
therefore patches some Keras methods to make their results depend on their writes.

Where to start reading:

- `scope.py` has the two functions that the Estimator calls.
- `patches.py` is the table of all patches, with the reason for each.
- `patching.py` installs that table when a build starts, and removes it when the last one ends.
- `build.py` holds what the patches share about the graph being built.

The other modules hold the patches' handlers, one module for each part of Keras.
"""

from .losses import as_in_fit
from .metrics import as_pair
from .optimizers import gradients_as_given, silence_ema_warning
from .ordering import across_replicas
from .scope import call_model_fn, ensure_graph_scope, graph_scope, when_graph_is_built
from .variables import depends_on_run_time_values, set_initial_value

__all__ = [
    "across_replicas",
    "as_in_fit",
    "as_pair",
    "call_model_fn",
    "depends_on_run_time_values",
    "ensure_graph_scope",
    "gradients_as_given",
    "graph_scope",
    "set_initial_value",
    "silence_ema_warning",
    "when_graph_is_built",
]
