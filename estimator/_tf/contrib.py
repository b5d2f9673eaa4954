"""Private names that `tf.contrib` made public. TensorFlow 2 has them, but does not export them.

These are parts of the rows in `tf1/contrib/table.py`, so nothing is imported until it is used.
"""

_PYTHON = "tensorflow.python"

EAGER = {
    f"{_PYTHON}.eager.backprop": """gradients_function implicit_gradients=implicit_grad
        implicit_value_and_gradients=implicit_val_and_grad
        value_and_gradients_function=val_and_grad_function""",
    f"{_PYTHON}.eager.context": "num_gpus",
    f"{_PYTHON}.framework.test_util": """
        run_test_in_graph_and_eager_modes=run_in_graph_and_eager_modes
        run_all_tests_in_graph_and_eager_modes=run_all_in_graph_and_eager_modes""",
    f"{_PYTHON}.ops.resource_variable_ops": "Variable=ResourceVariable",
    f"{_PYTHON}.ops.variable_scope": "EagerVariableStore",
}
FRAMEWORK = {
    f"{_PYTHON}.framework.ops": "get_name_scope prepend_name_scope strip_name_scope",
    f"{_PYTHON}.framework.smart_cond": "smart_case smart_cond smart_constant_value",
    f"{_PYTHON}.framework.tensor_spec": "BoundedTensorSpec",
    f"{_PYTHON}.util": "nest",
    f"{_PYTHON}.util.deprecation": "deprecated deprecated_arg_values deprecated_args",
}
LOOKUP = {
    f"{_PYTHON}.ops.lookup_ops": """FastHashSpec HasherSpec
        IdTableWithHashBuckets InitializableLookupTableBase LookupInterface MutableHashTable
        StrongHashSpec TableInitializerBase TextFileIdTableInitializer
        TextFileStringTableInitializer index_table_from_file index_to_string_table_from_file"""
}
NN = {f"{_PYTHON}.ops.nn_ops": "nth_element"}
SUMMARY = {
    f"{_PYTHON}.ops.summary_ops_v2": """SummaryWriter always_record_summaries audio
        create_file_writer create_summary_file_writer=create_file_writer eval_dir
        flush=legacy_raw_flush generic graph=graph_v1 histogram image import_event
        never_record_summaries record_summaries_every_n_global_steps scalar should_record_summaries
        summary_writer_initializer_op"""
}
TPU = {
    f"{_PYTHON}.tpu.device_assignment": "device_assignment",
    f"{_PYTHON}.tpu.ops.tpu_ops": """infeed_dequeue infeed_dequeue_tuple infeed_enqueue
        infeed_enqueue_tuple outfeed_dequeue outfeed_dequeue_tuple outfeed_enqueue
        outfeed_enqueue_tuple""",
    f"{_PYTHON}.tpu.tpu_feed": "InfeedQueue",
    f"{_PYTHON}.tpu.training_loop": "repeat while_loop",
}

# Whole rows, for the inner modules of `tf.contrib.tpu` that only passed TensorFlow's own on.
_TPU_MODULES = """bfloat16 datasets device_assignment tpu tpu_feed tpu_function tpu_sharding
    training_loop"""
TPU_ROWS = {
    **{f"tpu.python.tpu.{name}": {f"{_PYTHON}.tpu.{name}": "*"} for name in _TPU_MODULES.split()},
    "tpu.python.tpu.tensor_tracer": {f"{_PYTHON}.tpu.tensor_tracer": "* -tensor_tracepoint"},
    "tpu.python.ops.tpu_ops": {f"{_PYTHON}.tpu.ops.tpu_ops": "*"},
    "tpu.proto.compilation_result_pb2": {
        "tensorflow.core.protobuf.tpu.compilation_result_pb2": "CompilationResultProto"
    },
}
