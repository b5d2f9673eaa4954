"""Private names behind loading an export, and reading the files around a model."""

import inspect
from typing import TypeAlias

import tensorflow as tf
from tensorflow.core.protobuf import meta_graph_pb2, trackable_object_graph_pb2
from tensorflow.python.lib.io import tf_record
from tensorflow.python.saved_model import loader_impl, nested_structure_coder, utils_impl

# The public ways to load a graph into a session, to find a signature's tensors in it and to read
# records without a graph log deprecation warnings that the user can do nothing about.
SavedModelLoader = loader_impl.SavedModelLoader
tensor_from_info = inspect.unwrap(utils_impl.get_tensor_from_tensor_info)
read_records = inspect.unwrap(tf_record.tf_record_iterator)

# How a signature describes a tensor. A ragged one has an encoded `TypeSpec`.
TensorInfo: TypeAlias = meta_graph_pb2.TensorInfo


def composite_spec(info: TensorInfo) -> tf.TypeSpec:
    encoded = nested_structure_coder.struct_pb2.StructuredValue(
        type_spec_value=info.composite_tensor.type_spec
    )
    return nested_structure_coder.decode_proto(encoded)


# The entry of an object-based checkpoint that holds the names that its variables had.
OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
ObjectGraph = trackable_object_graph_pb2.TrackableObjectGraph
