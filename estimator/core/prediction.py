"""Runs a prediction graph, and yields its results."""

import contextlib
import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..checkpoints.weight_source import WeightSource
from ..loop.hooks.base import Hook
from ..loop.runner import Runner
from ..loop.session import SessionTarget
from ..spec import EstimatorSpec, Nest, Predictions
from .inputs import warn_empty


@dataclasses.dataclass(frozen=True)
class PredictionGraph:
    """A graph that predicts, with what the `model_fn` returned and the hooks of its input."""

    graph: tf.Graph
    spec: EstimatorSpec
    input_hooks: Sequence[Hook]


def select(predictions: Predictions, keys: Iterable[str] | None) -> Predictions:
    """The entries of `predictions` that `keys` names, or all of it if there are no keys."""
    if not keys:
        return predictions
    if not isinstance(predictions, dict):
        raise ValueError(
            f"`predict_keys` is {keys!r}, but the predictions are one tensor, not a dict. Leave "
            "it out."
        )
    if chosen := {key: value for key, value in predictions.items() if key in keys}:
        return chosen
    raise ValueError(f"`predict_keys` must name one of {list(predictions)}. Received: {keys!r}")


def run_loop(
    built: PredictionGraph,
    predictions: Predictions,
    hooks: Sequence[Hook],
    weights: WeightSource,
    target: SessionTarget,
    yield_single_examples: bool,
) -> Iterator[Nest]:
    """Yields the values of `predictions`, for each example or for each batch."""
    keys = list(predictions) if isinstance(predictions, dict) else None
    runner = Runner([predictions] if keys is None else list(predictions.values()), predictions)
    all_hooks = [*built.input_hooks, *hooks, *built.spec.prediction_hooks]
    steps = runner.steps(all_hooks, built.spec.scaffold, weights, target)
    with contextlib.closing(_advance_in_graph(built.graph, steps)) as batches:
        for values in batches:
            if not yield_single_examples:
                yield values[0] if keys is None else dict(zip(keys, values, strict=True))
            elif keys is None:
                _check_splittable(["predictions"], values)
                yield from values[0]
            else:
                _check_splittable(keys, values)
                # One dict for each row. A Python loop here would take longer than a small model.
                rows = zip(*values, strict=True)
                yield from map(dict, map(zip, itertools.repeat(keys), rows))
    if not runner.runs:
        warn_empty("there are no predictions")


def _check_splittable(keys: list[str], values: list[np.ndarray]) -> None:
    """Raises a ValueError unless `values` are arrays with the same number of rows."""
    shapes: dict[str, tuple[int, ...]] = {
        key: getattr(value, "shape", ()) for key, value in zip(keys, values, strict=True)
    }
    if not all(shapes.values()) or len({shape[0] for shape in shapes.values()}) > 1:
        raise ValueError(
            "Only dense predictions with one first dimension can be split into examples. "
            f"Received the shapes {shapes}. Pass `yield_single_examples=False`."
        )


def _advance_in_graph(
    graph: tf.Graph, steps: Generator[list[Any], None, None]
) -> Generator[list[Any], None, None]:
    """Makes `graph` the default while `steps` runs, but not while the caller uses its values."""
    try:
        while True:
            with graph.as_default():
                values = next(steps, None)
            if values is None:
                return
            yield values
    finally:
        with graph.as_default():
            steps.close()
