"""What to use in place of the parts of `tf.contrib` that are not provided.

A key is a module, or a top-level package followed by a name anywhere inside it.
"""

_PROBABILITY = "Use the package tensorflow-probability."
_OPTIMIZATION = "Use the package tensorflow-model-optimization."

REMEDIES = {
    "bayesflow": _PROBABILITY,
    "distributions": _PROBABILITY,
    "learn": "Use tf.estimator, which replaced it.",
    "model_pruning": _OPTIMIZATION,
    "quantize": _OPTIMIZATION,
}
