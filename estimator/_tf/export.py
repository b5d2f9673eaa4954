"""The export classes and helpers that TensorFlow still ships, though under no public name."""

import tensorflow as tf
from tensorflow.python.saved_model import loader_impl
from tensorflow.python.saved_model.model_utils import export_output, export_utils, mode_keys

ModeKeys = mode_keys.EstimatorModeKeys

ExportOutput = export_output.ExportOutput
ClassificationOutput = export_output.ClassificationOutput
RegressionOutput = export_output.RegressionOutput
PredictOutput = export_output.PredictOutput
EvalOutput = export_output.EvalOutput
TrainOutput = export_output.TrainOutput

TAGS_BY_MODE = export_utils.EXPORT_TAG_MAP
build_all_signature_defs = export_utils.build_all_signature_defs
export_outputs_for_mode = export_utils.export_outputs_for_mode
get_export_outputs = export_utils.get_export_outputs
get_timestamped_export_dir = export_utils.get_timestamped_export_dir

# Reads the graph of a SavedModel without building it, which would need its custom ops.
parse_saved_model = loader_impl.parse_saved_model


def add_train_op(builder: tf.compat.v1.saved_model.Builder, train_op: object) -> None:
    """Records the default graph's train op. The v1 builder has no argument for it."""
    builder._add_train_op(train_op)
