"""Private names behind a `host_call`."""

from tensorflow.python.ops import summary_ops_v2

# The ops that open the default graph's `tf.summary` writers. A `host_call` makes its own writer
# and hands back only the writes, and the public `summary.initialize` adds ops to the graph.
summary_writer_initializers = summary_ops_v2.summary_writer_initializer_op
