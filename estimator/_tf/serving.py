"""Private names behind loading an export."""

import inspect

from tensorflow.core.protobuf import meta_graph_pb2
from tensorflow.python.saved_model import loader_impl, utils_impl

# The public ways to load a graph into a session, and to find a signature's tensors in it, log
# deprecation warnings that the user can do nothing about.
SavedModelLoader = loader_impl.SavedModelLoader
tensor_from_info = inspect.unwrap(utils_impl.get_tensor_from_tensor_info)

SignatureDef = meta_graph_pb2.SignatureDef
TensorInfo = meta_graph_pb2.TensorInfo
