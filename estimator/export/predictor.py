"""A model that stays in memory, and answers one request after another."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .. import storage
from .._tf.speed import prepare_call
from ..checkpoints import choice
from ..checkpoints.weight_source import WeightSource
from ..loop.embedding_lookups import config_for_lookups, protect_lookups
from ..loop.session import ScaffoldWithWeights
from ..paths import PathLike, as_text
from ..spec import Nest, Predictions


class Predictor:
    """What `Estimator.predictor` returns: a function from arrays to arrays, for any thread.

        with model.predictor(serving_input_receiver_fn) as predict:
            predict({"x": rows})

    Args:
        inputs: The tensors to feed, by name. They are in the default graph.
        outputs: The tensor or the dict of tensors to fetch.
        scaffold: How to initialize and restore the model.
        weights: Where the first weights come from.
        config: The configuration of its sessions.

    Attributes:
        checkpoint: The checkpoint whose weights it has, or None if it has the initial ones.
    """

    def __init__(
        self,
        inputs: Mapping[str, tf.Tensor],
        outputs: Predictions,
        scaffold: v1.train.Scaffold,
        weights: WeightSource,
        config: v1.ConfigProto,
    ) -> None:
        self.checkpoint: str | None = None
        self._graph = v1.get_default_graph()
        self._inputs = dict(inputs)
        self._keys = list(outputs) if isinstance(outputs, dict) else None
        # A prepared call cannot fetch what it feeds, and a model may echo an input.
        self._fetches = [*map(tf.identity, outputs.values() if self._keys else [outputs])]
        protect_lookups(self._graph)
        self._scaffold, self._config = scaffold, config_for_lookups(self._graph, config)
        self._directory = weights.directory
        self._lock = threading.Lock()
        self._run: Callable[..., list[Any]] | None = None
        self._load(weights)

    def __call__(self, inputs: Nest) -> Nest:
        """Returns the predictions for one batch.

        Args:
            inputs: An array for each of the receiver's tensors, by name, or the one array if
                there is one tensor.

        Returns:
            An array or a dict of arrays, like the spec's `predictions`.

        Raises:
            ValueError: If an input is missing or unknown, or has another type or shape.
            RuntimeError: If the predictor is closed.
        """
        run = self._current_call()
        values = run(*feed_values(inputs, self._inputs))
        return dict(zip(self._keys, values, strict=True)) if self._keys else values[0]

    def refresh(self, checkpoint_path: PathLike | None = None) -> bool:
        """Loads the newest checkpoint or the one named.

        Calls go on meanwhile, each with the old weights or the new. On failure the old ones stay.

        Args:
            checkpoint_path: The checkpoint to use instead of the newest.

        Returns:
            Whether the predictor now has another checkpoint than before, or one that was written
            anew under the same name.

        Raises:
            ValueError: If there is no checkpoint at `checkpoint_path`.
            RuntimeError: If the predictor is closed.
        """
        named = as_text(checkpoint_path, "checkpoint_path") if checkpoint_path else None
        with self._lock:
            self._current_call()
            previous = self._version
            if named or _version_of(choice.latest(self._directory)) not in (None, previous):
                self._load(WeightSource(self._directory, named))
            return self._version != previous

    def close(self) -> None:
        """Frees the weights, as soon as the calls that are under way have ended."""
        with self._lock:
            self._run = None

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _current_call(self) -> Callable[..., list[Any]]:
        if (run := self._run) is None:
            raise RuntimeError("This predictor is closed. `Estimator.predictor` makes another.")
        return run

    def _load(self, weights: WeightSource) -> None:
        """Moves to a new session. The old one ends with the last call that uses it."""
        # This is read first, so that `refresh` notices a checkpoint that is replaced meanwhile.
        expected = _version_of(weights.first_choice())
        with self._graph.as_default():
            scaffold = ScaffoldWithWeights(self._scaffold, weights)
            session = v1.train.ChiefSessionCreator(scaffold, config=self._config).create_session()
        self._run = prepared_run(session, list(self._inputs.values()), self._fetches)
        self.checkpoint = weights.restored
        is_expected = expected is not None and expected.prefix == weights.restored
        self._version = expected if is_expected else _version_of(weights.restored)


class _Version(NamedTuple):
    """Tells checkpoints apart, even those of one name. The index has each variable's checksum."""

    prefix: str
    index_file: bytes | None


def _version_of(prefix: str | None) -> _Version | None:
    return _Version(prefix, storage.read(f"{prefix}.index")) if prefix else None


def prepared_run(
    session: v1.Session, feeds: list[Nest], fetches: list[Nest]
) -> Callable[..., list[Any]]:
    """Returns the fastest function from the values of `feeds` to those of `fetches`."""
    if not all(isinstance(tensor, tf.Tensor) for tensor in (*feeds, *fetches)):
        return session.make_callable(fetches, feeds)  # Only this takes sparse and ragged tensors.
    return prepare_call(session, [t.name for t in fetches], feeds=[t.name for t in feeds])


def feed_values(inputs: Nest, tensors: Mapping[str, tf.Tensor]) -> list[Nest]:
    """Checks a caller's `inputs`, and lists them as arrays in the order of `tensors`."""
    if not isinstance(inputs, Mapping) and len(tensors) == 1:
        inputs = dict.fromkeys(tensors, inputs)
    if not isinstance(inputs, Mapping) or inputs.keys() != tensors.keys():
        given = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
        raise ValueError(
            f"The predictor takes a dict with the keys {list(tensors)}, which are those "
            f"of the receiver's tensors. Received: {given}"
        )
    return [_checked_array(name, inputs[name], like) for name, like in tensors.items()]


def _checked_array(
    name: str, value: Nest, like: tf.Tensor | tf.SparseTensor | tf.RaggedTensor
) -> Nest:
    """`value` as an array that fits the tensor `like`. A prepared call does not check that."""
    if not isinstance(like, tf.Tensor):
        sparse = isinstance(like, tf.SparseTensor)
        if isinstance(value, tuple if sparse else v1.ragged.RaggedTensorValue):
            return value
        kind = "SparseTensorValue" if sparse else "ragged.RaggedTensorValue"
        raise ValueError(
            f"The input {name!r} must be a tf.compat.v1.{kind}. Received: {type(value).__name__}"
        )
    dtype = np.dtype(like.dtype.as_numpy_dtype)
    if like.dtype == tf.string:
        array = np.asarray(value, object)
        fits = all(isinstance(item, str | bytes) for item in array.flat)
    else:
        array = np.asarray(value)
        fits = np.can_cast(array.dtype, dtype, "same_kind") or not array.size
        if array.dtype != dtype and array.dtype.kind in "iu" and dtype.kind in "iu":
            fits = np.array_equal(array.astype(dtype), array)
    if not (fits and like.shape.is_compatible_with(array.shape)):
        raise ValueError(
            f"The input {name!r} must be {like.dtype.name} of the shape {like.shape}. Received: "
            f"{array.dtype} of the shape {array.shape}. One example is a batch of one row."
        )
    return array.astype(dtype, copy=False)
