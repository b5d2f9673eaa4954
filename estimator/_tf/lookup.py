"""Private names behind `tf.contrib.lookup`: TensorFlow 2 exports none of these table builders."""

from tensorflow.python.ops import lookup_ops

FAST_HASH = lookup_ops.FastHashSpec
HasherSpec = lookup_ops.HasherSpec
LookupTable = lookup_ops.LookupInterface
index_table_from_file = lookup_ops.index_table_from_file
index_table_from_tensor = lookup_ops.index_table_from_tensor
index_to_string_table_from_tensor = lookup_ops.index_to_string_table_from_tensor
