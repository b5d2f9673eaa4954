"""Builds the prediction graph, and yields its results."""

import contextlib
import itertools
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ..export.predictor import Predictor
from ..loop.runner import Hook, Placement, Runner
from ..paths import PathLike
from ..spec import EstimatorSpec, ModeKeys, check_hooks
from .exporting import ReceiverFn, features_of
from .inputs import can_end, parse_input_fn_result, warn_empty
from .model import InputFn, Model


class Prediction(Model):
    def predict(
        self,
        input_fn: InputFn,
        predict_keys: Iterable[str] | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: PathLike | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields the model's predictions until the input ends.

            for row in model.predict(new_examples):
                print(row["class"])

        Args:
            input_fn: As for `train`. Labels are ignored.
            predict_keys: The entries to compute, when the predictions are a dict.
            hooks: `SessionRunHook`s that see every step.
            checkpoint_path: The checkpoint to use instead of the newest.
            yield_single_examples: Whether to split each batch into its rows.
        """
        hooks = check_hooks(hooks)
        start = self._start_from(checkpoint_path)
        with self._reuse(ModeKeys.PREDICT, hooks, start) as reuse:
            with tf.Graph().as_default():
                with self._building():
                    self._create_and_assert_global_step(v1.get_default_graph())
                    batch = self._call_input_fn(input_fn, ModeKeys.PREDICT)
                    built = reuse.recall(batch) or self._build_predictions(batch)
                self._warm_start_unless(start)
            graph, spec, input_hooks = built
            with graph.as_default():
                # A cluster's session would wait for tasks that have exited.
                master = "" if self._config._jobs else self._config.master
                where = Placement(self._session_config, master)
                where = reuse.keep(built, spec.prediction_hooks, where)
            wanted = select(spec.predictions, predict_keys)
            keys = list(wanted) if isinstance(wanted, dict) else None
            runner = Runner([wanted] if keys is None else list(wanted.values()), shown=wanted)
            all_hooks = [*input_hooks, *hooks, *spec.prediction_hooks]
            steps = runner.steps(all_hooks, spec.scaffold, start, where)
            with contextlib.closing(_within(graph, steps)) as batches:
                for values in batches:
                    if not yield_single_examples:
                        yield values[0] if keys is None else dict(zip(keys, values, strict=True))
                    elif keys is None:
                        yield from _rows(["predictions"], values)[0]
                    else:
                        rows = zip(*_rows(keys, values), strict=True)
                        yield from map(dict, map(zip, itertools.repeat(keys), rows))
            if not runner.runs:
                warn_empty("there are no predictions")

    def predictor(
        self,
        serving_input_receiver_fn: ReceiverFn,
        *,
        predict_keys: Iterable[str] | None = None,
        checkpoint_path: PathLike | None = None,
    ) -> Predictor:
        """Builds and restores the model once, and returns it as a function of one batch.

            with model.predictor(serving_input_receiver_fn) as predict:
                print(predict({"x": rows})["class"])

        Args:
            serving_input_receiver_fn: As for `export_saved_model`. Its receiver tensors are the
                function's inputs.
            predict_keys: The entries to compute, when the predictions are a dict.
            checkpoint_path: The checkpoint to use instead of the newest.
        """
        start = self._start_from(checkpoint_path)
        with tf.Graph().as_default() as graph:
            with self._building():
                self._create_and_assert_global_step(graph)
                receiver = serving_input_receiver_fn()
                spec = self._call_model_fn(
                    features_of(receiver), None, ModeKeys.PREDICT, self.config
                )
            self._warm_start_unless(start)
            inputs, outputs = receiver.receiver_tensors, select(spec.predictions, predict_keys)
            return Predictor(inputs, outputs, spec.scaffold, start, self._session_config)

    def _build_predictions(self, batch: Any) -> tuple[tf.Graph, EstimatorSpec, list[Hook]]:
        features, _, input_hooks = parse_input_fn_result(batch)
        if not input_hooks and not can_end():
            tf.get_logger().warning(
                "input_fn returned tensors that never run out, so `predict` will repeat them for "
                "ever. Return a tf.data.Dataset."
            )
        spec = self._call_model_fn(features, None, ModeKeys.PREDICT, self.config)
        return v1.get_default_graph(), spec, input_hooks


def select(predictions: Any, keys: Iterable[str] | None) -> Any:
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


def _rows(keys: list[str], values: list[Any]) -> list[Any]:
    """Returns `values`, once they are known to be batches of one size."""
    shapes: dict[str, Any] = {
        key: getattr(value, "shape", ()) for key, value in zip(keys, values, strict=True)
    }
    if not all(shapes.values()) or len({shape[0] for shape in shapes.values()}) > 1:
        raise ValueError(
            "Only dense predictions with one first dimension can be split into examples. "
            f"Received the shapes {shapes}. Pass `yield_single_examples=False`."
        )
    return values


def _within(graph: tf.Graph, steps: Generator[Any, None, None]) -> Generator[Any, None, None]:
    """Advances `steps` with `graph` as the default, which the caller's own code never sees."""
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
