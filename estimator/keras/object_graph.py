"""Finds variables in an object-based checkpoint."""

import re
from collections.abc import Sequence

import tensorflow as tf

from .._tf.keras_models import TrackableObjectGraph
from ..checkpoints import health

_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


class SavedVariables:
    """The keys of the variables in a checkpoint, whether that is name-based or object-based.

    Args:
        prefix: The checkpoint.

    Attributes:
        reader: Reads the tensor under a key.
        keys_by_name: The key of each variable, by the name that it had when it was saved. For an
            object-based checkpoint, the variables in a list keep their order.
    """

    def __init__(self, prefix: str) -> None:
        self.reader = health.open_reader(prefix)
        self._nodes: Sequence[TrackableObjectGraph.TrackableObject] = []
        if self.reader.has_tensor(_GRAPH_KEY):
            self._nodes = TrackableObjectGraph.FromString(self.reader.get_tensor(_GRAPH_KEY)).nodes
            self.keys_by_name = {
                attribute.full_name: attribute.checkpoint_key
                for node in self._nodes
                for attribute in node.attributes
            }
        else:
            self.keys_by_name = {key: key for key in self.reader.get_variable_to_shape_map()}

    @property
    def is_object_based(self) -> bool:
        return bool(self._nodes)

    def has(self, key: str | None, shape: tf.TensorShape) -> bool:
        """Whether there is a tensor of this shape under `key`."""
        return self.reader.get_variable_to_shape_map().get(key) == list(shape)

    def possible_models(self) -> list[int]:
        """The nodes that may be a model: the root, and the arguments of `tf.train.Checkpoint`."""
        return [0, *(child.node_id for child in self._nodes[0].children)] if self._nodes else []

    def key_at(self, model: int, own_key: str) -> str | None:
        """The key of the variable that lies where `own_key` says, below the node `model`.

        The two keys can differ, because a key records only one of the paths to its variable.
        """
        node = self._nodes[model]
        for step in own_key.partition("/.ATTRIBUTES/")[0].split("/"):
            name = re.sub(r"\.(.)", lambda escape: "/" if escape[1] == "S" else ".", step)
            children = {child.local_name: child.node_id for child in node.children}
            if name not in children:
                return None
            node = self._nodes[children[name]]
        return node.attributes[0].checkpoint_key if node.attributes else None
