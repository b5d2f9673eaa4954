"""Builds the metrics of an evaluation, and runs the evaluation loop on them."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .. import graphs
from .._tf.session import StopAfterNEvalsHook, evaluation_limit, get_or_create_eval_step
from .._tf.strategies import create_unaggregated_metric_variable
from ..checkpoints.weight_source import WeightSource
from ..config import RunConfig
from ..distribute import cluster, replicas, roles
from ..distribute.feeding import AllOrNothingIterator
from ..distribute.scaffolds import merge_scaffolds
from ..loop.evaluation import EvaluationLoop
from ..loop.events import write_evaluation
from ..loop.hooks.base import Hook
from ..spec import EstimatorSpec, Nest
from .inputs import split_batch, warn_empty
from .reuse import GraphReuse

_LOSS, _STEP = "loss", v1.GraphKeys.GLOBAL_STEP


@dataclasses.dataclass(frozen=True)
class EvaluationGraph:
    """The ops of one evaluation.

    Attributes:
        spec: What the `model_fn` returned. Under a strategy, it is that of the first replica.
        update_op: Adds one step's batches to the metrics.
        values: The metrics, the mean loss and the global step, to fetch at the end.
        input_hooks: The hooks that start the input.
    """

    spec: EstimatorSpec
    update_op: tf.Operation
    values: dict[str, Nest]
    input_hooks: Sequence[Hook]


def build_metrics(spec: EstimatorSpec, input_hooks: Sequence[Hook]) -> EvaluationGraph:
    """Adds the mean loss and the global step to the metrics of `spec`."""
    if reserved := sorted(spec.eval_metric_ops.keys() & {_LOSS, _STEP}):
        raise ValueError(
            f"`eval_metric_ops` has {reserved}, which `evaluate` reports by itself. Rename the "
            "metric or leave it out."
        )
    metrics = dict(sorted({**spec.eval_metric_ops, _LOSS: v1.metrics.mean(spec.loss)}.items()))
    values = {name: value for name, (value, _) in metrics.items()}
    updates = [update for _, update in metrics.values()]
    update_op = replicas.group(tf.distribute.get_strategy(), updates)
    return EvaluationGraph(
        spec, update_op, {**values, _STEP: v1.train.get_global_step()}, input_hooks
    )


def build_replicated_metrics(
    strategy: tf.distribute.Strategy,
    call_model_fn: Callable[[Nest, Nest], EstimatorSpec],
    batches: Nest,
    input_hooks: Sequence[Hook],
) -> EvaluationGraph:
    """Calls `call_model_fn(features, labels)` for each replica, and merges their metrics."""

    def build(batch: Nest) -> EvaluationGraph:
        with tf.variable_creator_scope(create_unaggregated_metric_variable):
            return build_metrics(call_model_fn(*split_batch(batch)), input_hooks)

    per_replica = replicas.call_per_replica(strategy, build, batches)
    update_ops = [built.update_op for built in per_replica]
    for iterator in _replica_iterators(input_hooks):
        iterator.evaluate_leftovers_with(update_ops)
    merge_scaffolds([built.spec.scaffold for built in per_replica])
    return dataclasses.replace(per_replica[0], update_op=tf.group(update_ops))


def with_metrics_initialized(built: EvaluationGraph) -> EvaluationGraph:
    """Extends a `local_init_op` of the model's own to the local variables that came after it."""
    own = built.spec.scaffold
    if own.local_init_op is None:
        return built
    with tf.device("/cpu:0"):
        get_or_create_eval_step()
    local_init_op = tf.group(own.local_init_op, v1.train.Scaffold.default_local_init_op())
    scaffold = v1.train.Scaffold(local_init_op=local_init_op, copy_from_scaffold=own)
    return dataclasses.replace(built, spec=built.spec._replace(scaffold=scaffold))


def run_loop(
    config: RunConfig,
    weights: WeightSource,
    scaffold: v1.train.Scaffold,
    update_op: tf.Operation,
    values: dict[str, Nest],
    hooks: Sequence[Hook],
    output_dir: str,
) -> dict[str, Any]:
    """Evaluates, writes the results as summaries in `output_dir`, and returns them."""
    # The loop counts its steps itself, so a hook that only sets a limit need not run.
    limits = [evaluation_limit(hook) for hook in hooks if type(hook) is StopAfterNEvalsHook]
    hooks = [hook for hook in hooks if type(hook) is not StopAfterNEvalsHook]
    steps = min(filter(None, limits), default=None)

    role = roles.evaluation_role(config)
    reuse, built = GraphReuse.current(), graphs.attached(EvaluationGraph)
    if built and built.update_op is not update_op:
        built = None  # A subclass has changed what a step runs.

    # A graph that is being reused is not the default graph.
    graph = built.update_op.graph if built else v1.get_default_graph()
    with graph.as_default(), strategy_scope(config):
        loop = EvaluationLoop(update_op, built.spec.loss if built else None, values, steps)
        iterators = _replica_iterators(hooks)
        for iterator in iterators:
            iterator.hook_feeds = lambda: loop.feeds
        target = role.target
        if built:
            target = reuse.keep(built, built.spec.evaluation_hooks, target)
        results = loop.run(hooks, scaffold, weights, target, progress=config.progress)

    if not loop.runs and not any(iterator.leftovers for iterator in iterators):
        warn_empty("the metrics mean nothing")
    if role.writes_summaries:
        write_evaluation(output_dir, results, weights.restored)
    return results


def strategy_scope(config: RunConfig) -> contextlib.AbstractContextManager[object]:
    """The scope of the evaluation's strategy in the default graph, if there is a strategy."""
    strategy = cluster.evaluation_strategy(config)
    return strategy.scope() if strategy else contextlib.nullcontext()


def _replica_iterators(hooks: Sequence[Hook]) -> list[AllOrNothingIterator]:
    return [hook for hook in hooks if isinstance(hook, AllOrNothingIterator)]
