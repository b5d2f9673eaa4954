"""Every name of `tf.contrib` that is provided, and where it comes from.

A row is a module, in the format of `dropin/table.py`, with two additions. A source can be another
module of contrib (`contrib.layers`). `*` stands for all the other public names that the row's
module has in 1.15, less those written as `-name`. From a module of contrib, it takes the names that
are provided there. From any other module, it also passes on private names.

An inner module such as `layers.python.layers.layers` needs no row for the names that it shares with
its top-level package: `catalog.py` knows which those are.
"""

from ..._tf import contrib as private
from ...dropin.name_groups import EARLY_STOPPING, LIFECYCLE_HOOKS, LOGIT_FNS, Row
from .sequence_table import ROWS as SEQUENCE_ROWS

_V1 = "tf.compat.v1"
_HERE = ".tf1.contrib"

_LAYERS: dict[str, Row] = {
    "layers": {
        f"{_HERE}.column_layers": """create_feature_spec_for_parsing input_from_feature_columns
            weighted_sum_from_feature_columns""",
        f"{_HERE}.feature_columns": """embedding_column real_valued_column
            sparse_column_with_hash_bucket sparse_column_with_integerized_feature
            sparse_column_with_keys""",
        f"{_HERE}.embeddings": """embed_sequence embedding_lookup_unique
            safe_embedding_lookup_sparse""",
        "tf_slim.layers.initializers": """variance_scaling_initializer xavier_initializer
            xavier_initializer_conv2d""",
        "tf_slim.layers.layers": """GDN avg_pool2d avg_pool3d batch_norm bias_add conv1d conv2d
            conv2d_in_plane conv2d_transpose conv3d conv3d_transpose convolution convolution1d
            convolution2d convolution2d_in_plane convolution2d_transpose convolution3d
            convolution3d_transpose dense_to_sparse dropout elu flatten fully_connected gdn
            images_to_sequence layer_norm legacy_fully_connected legacy_linear legacy_relu linear
            max_pool2d max_pool3d maxout one_hot_encoding relu relu6 repeat scale_gradient
            separable_conv2d separable_convolution2d sequence_to_images softmax spatial_softmax
            stack unit_norm""",
        "tf_slim.layers.normalization": "group_norm instance_norm",
        "tf_slim.layers.optimizers": "OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES optimize_loss",
        "tf_slim.layers.regularizers": """apply_regularization l1_l2_regularizer l1_regularizer
            l2_regularizer sum_regularizer""",
        "tf_slim.layers.rev_block_lib": "RevBlock recompute_grad rev_block",
        "tf_slim.layers.summaries": """summarize_activation summarize_activations
            summarize_collection summarize_tensor summarize_tensors""",
    },
    "layers.python.layers": {
        "contrib.layers.python.layers.layers": "*",
        "contrib.layers.python.layers.optimizers": "*",
        "contrib.layers.python.layers.summaries": "*",
    },
    **{
        f"layers.python.layers.{name}": {f"tf_slim.layers.{name}": "*"}
        for name in ("layers", "normalization", "optimizers", "summaries", "utils")
    },
}

_FRAMEWORK: dict[str, Row] = {
    "framework": {
        _V1: """TensorSpec argsort assert_same_float_dtype assert_scalar
            convert_to_tensor_or_sparse_tensor is_tensor sort""",
        f"{_V1}.train": "assert_global_step",
        f"{_HERE}.checkpoint_reading": """init_from_checkpoint list_variables load_checkpoint
            load_variable""",
        "tf_slim.ops.arg_scope": """add_arg_scope arg_scope arg_scoped_arguments current_arg_scope
            has_arg_scope""",
        "tf_slim.ops.variables": """VariableDeviceChooser add_model_variable
            assert_or_get_global_step assign_from_checkpoint assign_from_checkpoint_fn
            assign_from_values assign_from_values_fn create_global_step filter_variables
            get_global_step get_local_variables get_model_variables get_or_create_global_step
            get_trainable_variables get_unique_variable get_variable_full_name get_variables
            get_variables_by_name get_variables_by_suffix get_variables_to_restore global_variable
            local_variable model_variable variable""",
        **private.FRAMEWORK,
    },
    "framework.python.ops": {"tf_slim.ops.arg_scope": "arg_scope_func_key"},
    "framework.python.ops.arg_scope": {"tf_slim.ops.arg_scope": "arg_scope_func_key"},
}

_NETS = """alexnet inception inception_v1 inception_v2 inception_v3 overfeat resnet_utils resnet_v1
    resnet_v2 vgg"""
_SLIM_DATA = """data_decoder data_provider dataset dataset_data_provider parallel_reader
    prefetch_queue tfexample_decoder"""
_SLIM_MODULES = [
    *(f"nets.{name}" for name in _NETS.split()),
    *(f"data.{name}" for name in _SLIM_DATA.split()),
    *("evaluation", "learning", "model_analyzer", "queues", "summaries"),
]
_SLIM: dict[str, Row] = {
    "slim": {"contrib.layers.python.layers": "*", "contrib.framework.python.ops": "*"},
    **{f"slim.python.slim.{name}": {f"tf_slim.{name}": "*"} for name in _SLIM_MODULES},
    "slim.nets": {},
    "losses": {"tf_slim.losses.loss_ops": "*"},
    "losses.python.metric_learning": {"tf_slim.losses.metric_learning": "*"},
}

_TPU: dict[str, Row] = {
    "tpu": {
        "v1.tpu": "InputPipelineConfig RunConfig TPUConfig TPUEstimator TPUEstimatorSpec",
        f"{_V1}.tpu": """CrossShardOptimizer batch_parallel bfloat16_scope core cross_replica_sum
            initialize_system outside_compilation replicate rewrite shard shutdown_system""",
        f"{_V1}.tpu.experimental": "DeviceAssignment Topology",
        ".loop.hooks.async_saver": "AsyncCheckpointSaverHook",
        **private.TPU,
    },
    **private.TPU_ROWS,
    "tpu.python.tpu.async_checkpoint": {".loop.hooks.async_saver": "AsyncCheckpointSaverHook"},
    "tpu.python.tpu.tpu_config": {"old.tpu.tpu_config": "* -estimator_export"},
    "tpu.python.tpu.error_handling": {"old.tpu.error_handling": "ErrorRendezvous"},
    "tpu.python.tpu.tpu_context": {"old.tpu.tpu_context": "TPUContext _get_tpu_context"},
    "tpu.python.tpu.util": {"old.tpu.util": "check_positive_integer"},
    # Copies of TPUEstimator import this module at their top, and use it only on a TPU.
    "tpu.python.tpu.session_support": {},
    "tpu.python.tpu.tpu_estimator": {".tpu.tpu_estimator": "ExportSavedModelApiVersion"},
    "cluster_resolver": {
        f"{_V1}.distribute.cluster_resolver": """ClusterResolver GCEClusterResolver
            KubernetesClusterResolver SimpleClusterResolver SlurmClusterResolver
            TFConfigClusterResolver TPUClusterResolver UnionClusterResolver=UnionResolver"""
    },
}

_LEARN: dict[str, Row] = {
    "learn": {
        f"{_HERE}.learn.classifiers": """DNNClassifier LinearClassifier
            infer_real_valued_columns_from_input""",
        f"{_HERE}.learn.config": "RunConfig",
        f"{_HERE}.learn.estimator": "Estimator",
        f"{_HERE}.learn.experiment": "Experiment",
        f"{_HERE}.learn.exporting": "ExportStrategy make_export_strategy",
        f"{_HERE}.learn.keys": "ModeKeys PredictionKey ProblemType",
        f"{_HERE}.learn.specs": "InputFnOps MetricSpec ModelFnOps",
        ".config": "TaskType",
        "v1": "NanLossDuringTrainingError",
    },
    "learn.datasets.base": {f"{_HERE}.learn.datasets": "Dataset Datasets maybe_download"},
    "learn.learn_runner": {f"{_HERE}.learn.experiment": "run"},
    "learn.monitors": {f"{_HERE}.learn.monitors": "ValidationMonitor replace_monitors_with_hooks"},
    "learn.python.learn.learn_runner": {f"{_HERE}.learn.experiment": "run"},
}

_KERAS = "activations constraints initializers layers losses models regularizers"

ROWS: dict[str, Row] = {
    **_LAYERS,
    **_FRAMEWORK,
    **_LEARN,
    **_SLIM,
    **_TPU,
    **SEQUENCE_ROWS,
    "data": {
        f"{_V1}.data.experimental": """AUTOTUNE Counter CsvDataset Optional RandomDataset Reducer
            SqlDataset TFRecordWriter bucket_by_sequence_length choose_from_datasets copy_to_device
            dense_to_sparse_batch enumerate_dataset get_next_as_optional get_single_element
            group_by_reducer group_by_window ignore_errors make_batched_features_dataset
            make_csv_dataset make_saveable_from_iterator map_and_batch parallel_interleave
            parse_example_dataset prefetch_to_device rejection_resample sample_from_datasets scan
            shuffle_and_repeat unbatch unique""",
        f"{_HERE}.datasets": """batch_and_drop_remainder padded_batch_and_drop_remainder
            sloppy_interleave""",
        "data": "CheckpointInputPipelineHook",
    },
    "": {_V1: "lite"},
    "compiler.jit": {f"{_V1}.xla.experimental": "experimental_jit_scope=jit_scope"},
    "compiler.xla": {f"{_V1}.xla.experimental": "compile"},
    "distribute": {
        f"{_V1}.distribute": """CrossDeviceOps DistributionStrategy=Strategy OneDeviceStrategy
            ReplicaContext get_distribution_strategy=get_strategy get_loss_reduction
            get_replica_context get_strategy has_distribution_strategy=has_strategy has_strategy
            in_cross_replica_context""",
        f"{_V1}.tpu.experimental": "initialize_tpu_system",
        f"{_HERE}.strategies": """AllReduceCrossDeviceOps CollectiveAllReduceStrategy
            DistributeConfig MirroredStrategy ParameterServerStrategy""",
    },
    "eager": {
        _V1: """GradientTape TensorSpec custom_gradient enable_eager_execution executing_eagerly
            function in_eager_mode=executing_eagerly py_func=py_function""",
        f"{_V1}.train": "Checkpoint",
        **private.EAGER,
    },
    "eager.python.tfe": {"contrib.eager": "*"},
    "estimator": {
        "v1": "add_metrics",
        # The hooks had left contrib by 1.15, but programs written for earlier releases use them.
        "v1.experimental": f"""build_raw_supervised_input_receiver_fn call_logit_fn {LOGIT_FNS}
            {EARLY_STOPPING} {LIFECYCLE_HOOKS}""",
        ".lifecycle.early_stopping": "read_eval_metrics",
        f"{_HERE}.estimator_extras": """binary_classification_head forward_features
            multi_class_head regression_head replicate_model_fn""",
        f"{_HERE}.wrapping_optimizers": "TowerOptimizer clip_gradients_by_norm",
    },
    "image": {
        f"{_HERE}.image": """angles_to_projective_transforms compose_transforms
            flat_transforms_to_matrices matrices_to_flat_transforms rotate transform translate
            translations_to_projective_transforms"""
    },
    **{f"keras.api.keras.{name}": {f"{_V1}.keras.{name}": "*"} for name in _KERAS.split()},
    "keras": {},
    "metrics": {
        "tf_slim.metrics": "*",
        _V1: "confusion_matrix",
        f"{_V1}.sets": "set_difference set_intersection set_size set_union",
    },
    "nn": private.NN,
    "predictor": {f"{_HERE}.predictor": "from_estimator from_saved_model"},
    "signal": {
        f"{_V1}.signal": """frame hamming_window hann_window inverse_stft inverse_stft_window_fn
            linear_to_mel_weight_matrix mfccs_from_log_mel_spectrograms overlap_and_add stft"""
    },
    "stateless": {
        f"{_V1}.random": """stateless_multinomial stateless_random_normal=stateless_normal
            stateless_random_uniform=stateless_uniform stateless_truncated_normal"""
    },
    "summary": {
        f"{_V1}.summary": "all_summary_ops=all_v2_summary_ops initialize",
        **private.SUMMARY,
    },
    "tensorboard.plugins.projector": {
        "tensorboard.plugins.projector": """EmbeddingInfo ProjectorConfig SpriteMetadata
            visualize_embeddings"""
    },
    "lookup": {
        **private.LOOKUP,
        f"{_HERE}.lookup": """HashTable index_table_from_tensor index_to_string
            index_to_string_table_from_tensor string_to_index string_to_index_table_from_file
            string_to_index_table_from_tensor""",
        f"{_V1}.lookup": "KeyValueTensorInitializer TextFileIndex TextFileInitializer",
    },
    "opt": {
        ".recipes.optimizers": "LazyAdamOptimizer",
        f"{_HERE}.lars": "LARSOptimizer",
        f"{_HERE}.nadam": "NadamOptimizer",
        f"{_HERE}.wrapping_optimizers": "MovingAverageOptimizer",
        f"{_HERE}.weight_decay": """AdamWOptimizer DecoupledWeightDecayExtension MomentumWOptimizer
            extend_with_decoupled_weight_decay""",
    },
    "training": {
        f"{_HERE}.bucketing": "bucket bucket_by_sequence_length",
        f"{_HERE}.hparams": "HParams parse_values",
        "tf_slim.training.training": """add_gradients_summaries clip_gradient_norms
            clip_gradient_norms_fn create_train_op multiply_gradients train""",
        "tf_slim.training.evaluation": """StopAfterNEvalsHook SummaryAtEndHook evaluate_once
            evaluate_repeatedly get_or_create_eval_step wait_for_new_checkpoint""",
        f"{_V1}.train": "checkpoints_iterator",
    },
    "util": {
        _V1: "constant_value=get_static_value make_ndarray make_tensor_proto",
    },
}
