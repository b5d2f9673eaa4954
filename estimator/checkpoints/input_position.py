"""Saves how far the input has been read, in a file beside each checkpoint for each worker."""

import functools
import hashlib
import os
import re
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.saving import ITERATORS, iterator_saveable
from ..graphs import depth_first
from ..paths import readable
from . import choice, files
from .durable import write_durably
from .input_layout import state_sizes

log = tf.get_logger()

# These come from a store or from another task, and say nothing about the saved position.
_FAILURES_OF_ACCESS = (
    tf.errors.AbortedError,
    tf.errors.DeadlineExceededError,
    tf.errors.PermissionDeniedError,
    tf.errors.UnauthenticatedError,
    tf.errors.UnavailableError,
)


def _unsaveable_error(reason: str) -> ValueError:
    return ValueError(
        f"The position of the training input cannot be saved, because {reason}. Have input_fn "
        "return a tf.data.Dataset built from tensors or files, or turn `checkpoint_input` off."
    )


def _fingerprint(graph: tf.Graph) -> str:
    """A hash of the constants that datasets start from: arrays, ranges, the names of files.

    TensorFlow restores a position, and its buffered rows, into any pipeline of the same shape.
    This hash is part of the saved key, so that a position is restored only into the same data.
    """

    def sources(op: tf.Operation) -> list[tf.Operation]:
        # A transformation's own arguments, such as a batch size, are not part of the data.
        datasets = [tensor for tensor in op.inputs if tensor.dtype == tf.variant]
        return [tensor.op for tensor in datasets or op.inputs]

    digest = hashlib.sha256()
    pipelines = [op.inputs[0].op for op in graph.get_operations() if op.type == "MakeIterator"]
    for op in depth_first(pipelines, sources):
        if op.type == "Const":
            digest.update(op.get_attr("value").SerializeToString())
    return digest.hexdigest()[:16]


class InputPosition:
    """The state of the default graph's dataset iterators, on worker `index` of `workers`.

    `legacy_name` is what 2.15's `CheckpointInputPipelineHook` called this worker's files.

    Attributes:
        saver: It saves the position.
        suffix: What this worker's files add to the prefix of a checkpoint.
    """

    def __init__(self, index: int, workers: int, policy: str, legacy_name: str) -> None:
        graph = v1.get_default_graph()
        iterators = graph.get_collection(ITERATORS)
        if not iterators or graph.get_collection(v1.GraphKeys.QUEUE_RUNNERS):
            raise _unsaveable_error("it does not come from a dataset")
        definition = graph.as_graph_def()
        if any(node.op == "MultiDeviceIterator" for node in definition.node):
            raise ValueError(
                "CheckpointInputPipelineHook was created after the input had been set up to "
                "prefetch to the devices, which cannot be saved. Pass the hook to `train`, or "
                "use `RunConfig(checkpoint_input=True)` instead."
            )
        bodies = [definition.node, *(body.node_def for body in definition.library.function)]
        if any(node.op == "GeneratorDataset" for body in bodies for node in body):
            raise _unsaveable_error("it comes from a Python generator")
        source = _fingerprint(graph)
        layout = hashlib.sha256(" ".join(state_sizes(definition)).encode()).hexdigest()[:16]

        def saveables(key_suffix: str) -> list[Any]:
            return [iterator_saveable(i, i.name + key_suffix, policy) for i in iterators]

        current = saveables(f"/{source}/{layout}")
        self._serialize = [spec.tensor.op for saveable in current for spec in saveable.specs]
        self.saver = v1.train.Saver(current, name="input_position")
        # The keys of format version 1 have no layout, and those of 2.15 have no source either.
        self._version_1_saver = v1.train.Saver(saveables(f"/{source}"), name="v1_input_position")
        self._legacy_saver = v1.train.Saver(saveables(""), name="legacy_input_position")
        self.suffix = f".input-{index}-of-{workers}"
        self._legacy_name = legacy_name

    def check(self, session: v1.Session) -> None:
        """Raises unless the initialized iterators can be saved."""
        try:
            session.run(self._serialize)
        except (tf.errors.FailedPreconditionError, tf.errors.UnimplementedError) as error:
            raise _unsaveable_error(
                "TensorFlow cannot serialize its iterator (see above)"
            ) from error

    def save(self, session: v1.Session, prefix: str) -> None:
        """Writes the position beside the checkpoint `prefix`."""
        write_durably(self.saver, session, prefix + self.suffix)

    def restore(self, session: v1.Session, prefix: str) -> bool:
        """Moves the iterators to where they were at a checkpoint, or warns and returns False."""
        legacy = f"{self._legacy_name}.ckpt-{files.step_of(prefix)}"
        paths = (prefix + self.suffix, os.path.join(os.path.dirname(prefix), legacy))
        path = next(filter(files.exists, paths), None)
        if path is None:
            counts = re.findall(r"\.input-\d+-of-(\d+)\.index", " ".join(files.parts(prefix)))
            fault = f"was saved by {counts[0]} worker(s)" if counts else "has no input position"
        else:
            try:
                choice.use(os.path.dirname(path), functools.partial(self._read, session), path)
            except _FAILURES_OF_ACCESS:
                raise
            except tf.errors.DataLossError:
                fault = "has a damaged input position"
            except tf.errors.OpError as error:
                fault = f"has a position that does not fit this input ({type(error).__name__})"
            else:
                return True
        log.warning("The training input restarts from its beginning: %s %s.", prefix, fault)
        return False

    def _read(self, session: v1.Session, path: str) -> None:
        if not path.endswith(self.suffix):
            self._legacy_saver.restore(session, readable(path))
            return
        try:
            self.saver.restore(session, readable(path))
        except tf.errors.NotFoundError:
            self._version_1_saver.restore(session, readable(path))
