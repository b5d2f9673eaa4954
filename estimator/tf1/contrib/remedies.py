"""What to use in place of the parts of `tf.contrib` that are not provided.

A key is a module, or a top-level package followed by a name anywhere inside it.
"""

_COLUMNS = "Use tf.feature_column."
_TPU = "It needs a TPU, and TPUEstimator runs here on CPUs and GPUs."
_OLD_COLUMNS = """bucketized_column crossed_column one_hot_column scattered_embedding_column
    shared_embedding_columns sparse_column_with_vocabulary_file weighted_sparse_column"""

REMEDIES = {
    "bayesflow": "Use the package tensorflow-probability.",
    "cloud": "Use the package tensorflow-io.",
    "cudnn_rnn": "Use tf.keras.layers.LSTM or GRU, which run on cuDNN. CudnnCompatibleLSTMCell and "
    "CudnnCompatibleGRUCell read its checkpoints.",
    "data": "See tf.data.experimental.",
    "distribute.TPUStrategy": _TPU,
    "distributions": "Use tf.distributions, or the package tensorflow-probability.",
    "estimator.multi_head": "Use tf.estimator.MultiHead.",
    "estimator.multi_label_head": "Use tf.estimator.MultiLabelHead.",
    "factorization.KMeansClustering": "Use tf.estimator.experimental.KMeans.",
    "keras": "Use tf.keras.",
    **{f"layers.{name}": _COLUMNS for name in _OLD_COLUMNS.split()},
    "learn": "Use tf.estimator, which replaced it.",
    "linear_optimizer": "Use tf.estimator.experimental.LinearSDCA.",
    "memory_stats": "Use tf.config.experimental.get_memory_info.",
    "mixed_precision": "Use tf.train.experimental.MixedPrecisionLossScaleOptimizer.",
    "model_pruning": "Use the package tensorflow-model-optimization.",
    "quantize": "Use estimator.recipes.quantization_scope, or tensorflow-model-optimization.",
    "rnn.LSTMBlockWrapper": "Use LSTMBlockFusedCell.",
    "tensorrt": "Convert the exported model with NVIDIA's TensorRT tools.",
    "tfprof": "Use tf.profiler, or tf.train.ProfilerHook.",
    "tpu": _TPU,
    "tpu.keras_to_tpu_model": "Train the Keras model as it is, or use model_to_estimator.",
}
