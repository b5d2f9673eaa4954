"""The private names under which `tf.compat.v1.nn.moments` is called."""

# `tf.nn.moments` looks it up in the first module, and tf-slim's layers in the second.
MOMENTS = ("tensorflow.python.ops.nn_impl:moments", "tensorflow.python.ops.nn:moments")
