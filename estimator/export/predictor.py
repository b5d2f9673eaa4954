"""A model that stays in memory, and answers one request after another."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import prepare_call
from ..checkpoints import choice
from ..checkpoints.start import Start
from ..loop.runner import StartedBy
from ..paths import PathLike, as_text


class Predictor:
    """What `Estimator.predictor` returns: a function from arrays to arrays, for any thread.

        with model.predictor(serving_input_receiver_fn) as predict:
            predict({"x": rows})

    Attributes:
        checkpoint: The checkpoint whose weights it has, or None if it has the initial ones.
    """

    def __init__(
        self,
        inputs: Mapping[str, Any],
        outputs: Any,
        scaffold: v1.train.Scaffold,
        start: Start,
        config: v1.ConfigProto,
    ) -> None:
        self.checkpoint: str | None = None
        self._graph = v1.get_default_graph()
        self._inputs = dict(inputs)
        self._keys = list(outputs) if isinstance(outputs, dict) else None
        # A prepared call cannot fetch what it feeds, and a model may echo an input.
        self._fetches = [*map(tf.identity, outputs.values() if self._keys else [outputs])]
        self._scaffold, self._config = scaffold, config
        self._directory = start.directory
        self._changing = threading.Lock()
        self._run: Callable[..., list[Any]] | None = None
        self._load(start)

    def __call__(self, inputs: Any) -> Any:
        """Returns the predictions for one batch.

        Args:
            inputs: An array for each of the receiver's tensors, by name, or the one array if
                there is one tensor.
        """
        run = self._open()
        if not isinstance(inputs, Mapping) and len(self._inputs) == 1:
            inputs = dict.fromkeys(self._inputs, inputs)
        if not isinstance(inputs, Mapping) or inputs.keys() != self._inputs.keys():
            given = list(inputs) if isinstance(inputs, Mapping) else type(inputs).__name__
            raise ValueError(
                f"The predictor takes a dict with the keys {list(self._inputs)}, which are those "
                f"of the receiver's tensors. Received: {given}"
            )
        values = run(*[_fit(name, inputs[name], like) for name, like in self._inputs.items()])
        return dict(zip(self._keys, values, strict=True)) if self._keys else values[0]

    def refresh(self, checkpoint_path: PathLike | None = None) -> bool:
        """Loads the newest checkpoint or the one named, and returns whether it is another.

        Calls go on meanwhile, each with the old weights or the new. On failure the old ones stay.
        """
        named = as_text(checkpoint_path, "checkpoint_path") if checkpoint_path else None
        with self._changing:
            self._open()
            previous = self.checkpoint
            if named or choice.latest(self._directory) not in (None, previous):
                self._load(Start(self._directory, named))
            return self.checkpoint != previous

    def close(self) -> None:
        """Frees the weights, as soon as the calls that are under way have ended."""
        with self._changing:
            self._run = None

    def __enter__(self) -> "Predictor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self) -> Callable[..., list[Any]]:
        if (run := self._run) is None:
            raise RuntimeError("This predictor is closed. `Estimator.predictor` makes another.")
        return run

    def _load(self, start: Start) -> None:
        """Moves to a new session. The old one ends with the last call that uses it."""
        with self._graph.as_default():
            scaffold = StartedBy(start, self._scaffold)
            session = v1.train.ChiefSessionCreator(scaffold, config=self._config).create_session()
        feeds, fetches = list(self._inputs.values()), self._fetches
        if all(isinstance(tensor, tf.Tensor) for tensor in (*feeds, *fetches)):
            self._run = prepare_call(session, _names(fetches), feeds=_names(feeds))
        else:
            self._run = session.make_callable(fetches, feeds)
        self.checkpoint = start.restored


def _names(tensors: list[tf.Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]


def _fit(name: str, value: Any, like: Any) -> Any:
    """`value` as an array for the tensor `like`. A prepared call would check nothing."""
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
