"""Builds the evaluation graph, on one device or under a strategy, and hands it to the loop."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.strategies import unshared_updates
from ..distribute import placement, replicas
from ..distribute.feeding import ReplicaFeed
from ..distribute.scaffolds import merge_scaffolds
from ..loop.evaluation import EvaluationLoop
from ..loop.events import write_evaluation
from ..loop.runner import Hook
from ..paths import PathLike
from ..spec import EstimatorSpec, ModeKeys, check_hooks
from .inputs import parse_input_fn_result, split_batch, warn_empty
from .model import InputFn, Model
from .reuse import Reuse
from .training import check_step_count

_LOSS, _STEP = "loss", v1.GraphKeys.GLOBAL_STEP


@dataclasses.dataclass(frozen=True)
class EvaluationGraph:
    """The ops of one evaluation: run `update_op` on each batch, then fetch `values`."""

    spec: EstimatorSpec
    update_op: tf.Operation
    values: dict[str, Any]
    input_hooks: Sequence[Hook]


class Evaluation(Model):
    def eval_dir(self, name: str | None = None) -> str:
        """The folder of the summaries of the evaluation called `name`."""
        return os.path.join(self._model_dir, f"eval_{name}" if name else "eval")

    def evaluate(
        self,
        input_fn: InputFn,
        steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: PathLike | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Returns the model's metrics, with "loss" (the mean over batches) and "global_step".

            accuracy = model.evaluate(held_out)["accuracy"]

        Args:
            input_fn: As for `train`.
            steps: The most steps to take. With no limit, evaluation ends with the input.
            hooks: `SessionRunHook`s that see every step.
            checkpoint_path: The checkpoint to use instead of the newest.
            name: Sets this evaluation's summaries apart from those of other data.
        """
        check_step_count(steps, "steps")
        hooks = check_hooks(hooks)
        start = self._start_from(checkpoint_path)
        strategy = placement.evaluation_strategy(self._config)
        joined = placement.evaluation_team(self._config, self._session_config)
        reuse = self._reuse(ModeKeys.EVAL, hooks, start)
        with joined as team, reuse, contextlib.ExitStack() as scopes:
            with tf.Graph().as_default():
                built = self._build_evaluation(input_fn, strategy, reuse)
                self._warm_start_unless(start)
            scopes.enter_context(built.update_op.graph.as_default())
            loop = EvaluationLoop(built.update_op, built.spec.loss, built.values, steps)
            feeds = [hook for hook in built.input_hooks if isinstance(hook, ReplicaFeed)]
            for feed in feeds:
                feed.other_feeds = lambda: loop.feeds
            where = reuse.keep(built, built.spec.evaluation_hooks, team.placement)
            with (strategy or tf.distribute.get_strategy()).scope():
                results = loop.run(
                    [*built.input_hooks, *hooks, *built.spec.evaluation_hooks],
                    built.spec.scaffold,
                    start,
                    where,
                    progress=self._config.progress,
                )
            if not loop.runs and not any(feed.leftovers for feed in feeds):
                warn_empty("the metrics mean nothing")
            if team.writes_summaries:
                write_evaluation(self.eval_dir(name), results, start.restored)
        return results

    def _build_evaluation(
        self,
        input_fn: InputFn,
        strategy: tf.distribute.Strategy | None = None,
        reuse: Reuse | None = None,
    ) -> EvaluationGraph:
        """Fills the default graph, unless `reuse` has one that serves."""
        graph, reuse = v1.get_default_graph(), reuse or Reuse()
        with self._building():
            if strategy is None:
                self._create_and_assert_global_step(graph)
                batch = self._call_input_fn(input_fn, ModeKeys.EVAL)
                return reuse.recall(batch) or self._build_metrics(*parse_input_fn_result(batch))
            with strategy.scope():
                self._create_and_assert_global_step(graph)
                context = replicas.input_context(
                    strategy, *placement.evaluation_shard(self._config)
                )
                dataset = self._call_input_fn(input_fn, ModeKeys.EVAL, context)
                return reuse.recall(dataset) or self._build_replicated_metrics(dataset, strategy)

    def _build_replicated_metrics(
        self, dataset: Any, strategy: tf.distribute.Strategy
    ) -> EvaluationGraph:
        feed = ReplicaFeed(dataset, replicas.local_replicas(strategy))

        def build(batch: Any) -> EvaluationGraph:
            with tf.variable_creator_scope(unshared_updates):
                return self._build_metrics(*split_batch(batch), [feed])

        built = replicas.call_per_replica(strategy, build, feed.batches)
        updates = [replica.update_op for replica in built]
        feed.finish_with(updates)
        merge_scaffolds([replica.spec.scaffold for replica in built])
        return dataclasses.replace(built[0], update_op=tf.group(updates))

    def _build_metrics(
        self, features: Any, labels: Any, input_hooks: Sequence[Hook]
    ) -> EvaluationGraph:
        spec = self._call_model_fn(features, labels, ModeKeys.EVAL, self.config)
        if taken := sorted(spec.eval_metric_ops.keys() & {_LOSS, _STEP}):
            raise ValueError(
                f"`eval_metric_ops` has {taken}, which `evaluate` reports by itself. Rename the "
                "metric or leave it out."
            )
        metrics = dict(sorted({**spec.eval_metric_ops, _LOSS: v1.metrics.mean(spec.loss)}.items()))
        values = {name: value for name, (value, _) in metrics.items()}
        updates = [update for _, update in metrics.values()]
        update_op = replicas.group(tf.distribute.get_strategy(), updates)
        return EvaluationGraph(
            spec, update_op, {**values, _STEP: v1.train.get_global_step()}, input_hooks
        )
