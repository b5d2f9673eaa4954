"""The private names of TensorFlow and Keras 2 behind contrib's cells and decoders."""

from tensorflow.python.ops.rnn import _best_effort_input_batch_size as best_effort_input_batch_size
from tensorflow.python.ops.rnn import _transpose_batch_time as transpose_batch_time
from tensorflow.python.ops.rnn_cell_impl import _zero_state_tensors as zero_state_tensors
from tf_keras.src.layers.rnn.legacy_cells import LayerRNNCell

# Importing it keeps AutoGraph, which Keras applies to each layer's `call`, away from our cells.
from . import autograph  # noqa: F401

# Contrib made the first three public, and programs import the last from its inner modules.
__all__ = [
    "LayerRNNCell",
    "best_effort_input_batch_size",
    "transpose_batch_time",
    "zero_state_tensors",
]
