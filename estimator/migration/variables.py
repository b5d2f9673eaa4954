"""The variables of a checkpoint: their names, shapes and values, and which are the optimizer's."""

import contextlib
import dataclasses
import math
import os
import re
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from .. import storage
from .._tf.serving import OBJECT_GRAPH_KEY, ObjectGraph
from ..checkpoints import choice, files, health
from ..export.finding import graph_file, newest_version

_FILE_ENDING = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")
_OPTIMIZERS = (
    "adabelief|adadelta|adafactor|adagrad|adagradda|adam|adamax|adamw|adamweightdecay|ftrl|lamb|"
    "lars|lazyadam|lion|nadam|proximaladagrad|rmsprop|sgd|optimizer|optimizeloss|"
    "loss_scale_optimizer|sdcaoptimizer"
)
# One part of a name, between slashes, that only optimizers and the step counter have.
_OPTIMIZER_PART = re.compile(
    rf"({_OPTIMIZERS}|adam_[mv]|beta[12]_power|\.optimizer_slot|global_step|current_loss_scale|"
    r"good_steps)(_\d+)?|(?-i:Momentum(_\d+)?|ExponentialMovingAverage)",
    re.IGNORECASE,
)
_WEIGHT_NAMES = {"kernel", "bias", "weights", "biases", "embeddings", "embedding_weights"}


@dataclasses.dataclass(frozen=True)
class Variable:
    """One variable of a checkpoint. A partitioned variable is one, with its whole shape."""

    name: str
    shape: tuple[int, ...]
    dtype: tf.DType
    is_optimizer_state: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int | None:
        """None where the shape does not tell, as for strings."""
        is_fixed = self.dtype not in (tf.string, tf.variant, tf.resource)
        return self.size * self.dtype.size if is_fixed else None


class Checkpoint:
    """A checkpoint that is open for reading, one variable at a time.

    Args:
        path: A checkpoint's prefix or one of its files, a model directory or an export.

    Raises:
        ValueError: If there is no checkpoint at `path`.
        tf.errors.DataLossError: If it is damaged.
    """

    def __init__(self, path: str) -> None:
        self.prefix = find_checkpoint(path)
        if fault := health.quick_check(self.prefix):
            raise tf.errors.DataLossError(None, None, f"{self.prefix} is damaged, as {fault}.")
        self._reader = health.open_reader(self.prefix)
        shapes = self._reader.get_variable_to_shape_map()
        dtypes = self._reader.get_variable_to_dtype_map()
        shapes.pop(OBJECT_GRAPH_KEY, None)
        self.variables = {
            name: Variable(name, tuple(shapes[name]), dtypes[name], _is_optimizers(name, shapes))
            for name in sorted(shapes)
        }

    def read(self, name: str) -> np.ndarray:
        """The value of one variable, with its partitions joined."""
        with self._reading():
            return np.asarray(self._reader.get_tensor(name))

    def original_names(self) -> dict[str, str]:
        """The name that each variable had in its graph. An object-based checkpoint has others."""
        names = {name: name for name in self.variables}
        if self._reader.has_tensor(OBJECT_GRAPH_KEY):
            with self._reading():
                graph = ObjectGraph.FromString(self._reader.get_tensor(OBJECT_GRAPH_KEY))
            for saved in (attribute for node in graph.nodes for attribute in node.attributes):
                if saved.full_name and saved.checkpoint_key in names:
                    names[saved.checkpoint_key] = saved.full_name
        return names

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        """The reader raises errors of many types for damage, and none names the checkpoint."""
        try:
            yield
        except (tf.errors.OpError, RuntimeError, IndexError, ValueError):
            if fault := health.verify(self.prefix):
                message = f"{self.prefix} is damaged, as {fault}."
                raise tf.errors.DataLossError(None, None, message) from None
            raise


def named_checkpoint(path: str) -> str | None:
    """The prefix, if `path` is that of a checkpoint or of one of its files."""
    prefix = _FILE_ENDING.sub("", path)
    if storage.is_folder(path) or not storage.is_folder(os.path.dirname(path) or "."):
        return None
    is_old_format = re.search(r"\.ckpt(-\d+)?$", prefix) and health.is_single_file(prefix)
    return prefix if is_old_format or files.parts(prefix) else None


def find_checkpoint(path: str) -> str:
    """The prefix of the checkpoint at `path`, or of the one in use in that folder or export."""
    if prefix := named_checkpoint(path):
        return prefix
    hint = "Nothing is there."
    if storage.is_folder(path):
        if prefix := choice.latest(path):
            return prefix
        export = path if graph_file(path) else newest_version(path)
        if export and files.exists(weights := os.path.join(export, "variables", "variables")):
            return weights
        # Published weights often come with no `checkpoint` file.
        indexes = [n for n in sorted(storage.list_names(path)) if n.endswith(".index")]
        found = [os.path.join(path, name.removesuffix(".index")) for name in indexes]
        if len(found) == 1:
            return found[0]
        hint = f"Name one of {', '.join(found)}." if found else "That folder holds no checkpoint."
    raise ValueError(
        "Expected a model directory, an export or a checkpoint such as model/model.ckpt-100. "
        f"Received: {path!r}. {hint}"
    )


def _is_optimizers(name: str, shapes: Mapping[str, list[int]]) -> bool:
    """A checkpoint does not record this. A slot has its variable's name, with one more part."""
    is_slot = shapes.get(name.rpartition("/")[0]) == shapes[name]
    parts = name.split("/")
    if parts[-1] in _WEIGHT_NAMES:  # Its layer or feature may have any name, such as `SGD`.
        parts = parts[:-2]
    return is_slot or any(map(_OPTIMIZER_PART.fullmatch, parts))
