"""What the pieces of a train op have in common, and how they combine."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from .._tf import recipes as private
from .._tf.keras import copies as inner_variables
from .graphs import group, run_if
from .variables import Patterns, as_patterns, listing, matching, name_of

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices
Gradients = list[tuple[Gradient, tf.Variable]]


@dataclasses.dataclass(frozen=True)
class Update:
    """What passes from piece to piece. It is built once, however many replicas there are."""

    gradients: Gradients  # Reduced across replicas, and not yet applied.
    mean: bool  # Whether batches combine by their mean, or else by their sum.
    device: str  # Where this worker's first replica computes.
    loss_scale: tf.Variable | None = None
    due: tf.Tensor | None = None  # Whether this run changes the weights. None is always.
    work: tuple[tf.Operation, ...] = ()  # All that the run must do so far.
    optimizers: tuple[Any, ...] = ()  # Those that have had their gradients.

    def then(self, *work: Any, **changes: Any) -> "Update":
        return dataclasses.replace(self, work=(*self.work, group(work)), **changes)

    def due_if(self, condition: tf.Tensor) -> tf.Tensor:
        return condition if self.due is None else tf.logical_and(self.due, condition)


class Piece:
    """One stage of a train op. It holds settings only, so any number of graphs can share it."""

    name: str
    needs_gradients = True
    whole_step = False  # True if it makes no sense for only some of the variables.
    batches = 1  # How many runs it gathers into one update.

    def select(self, variables: list[tf.Variable]) -> list[tf.Variable]:
        """Those of `variables` that are to be trained."""
        return variables

    def apply(self, update: Update) -> Update:
        return update


def as_pieces(given: Sequence[Any]) -> list[Piece]:
    """Flattens nested lists of pieces and optimizers."""
    return [p if isinstance(p, Piece) else _Optimize(p) for p in tf.nest.flatten(list(given))]


def apply_all(pieces: Sequence[Piece], update: Update) -> Update:
    for piece in pieces:
        if piece.needs_gradients and not update.gradients:
            raise ValueError(
                f"No gradients are left for {piece.name}: pieces act in order, and an optimizer "
                "uses up the gradients that reach it. Move it before the optimizer, or remove it."
            )
        if piece.needs_gradients and piece.whole_step and update.optimizers:
            raise ValueError(
                f"{piece.name} decides whether a run updates the weights, but comes after "
                f"{type(update.optimizers[0]).__name__} has. Move it before every optimizer."
            )
        update = piece.apply(update)
    return update


def map_values(function: Callable[[tf.Tensor], tf.Tensor], gradient: Gradient) -> Gradient:
    """Applies `function` to a dense gradient, or to the rows of a sparse one."""
    if isinstance(gradient, tf.IndexedSlices):
        return tf.IndexedSlices(function(gradient.values), gradient.indices, gradient.dense_shape)
    return function(gradient)


def values_of(gradient: Gradient) -> tf.Tensor:
    return gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient


def widened(dtype: tf.DType) -> tf.DType:
    """Half precision could hold neither a long sum, nor a loss scale, nor its inverse."""
    return tf.float64 if dtype == tf.float64 else tf.float32


def scaled(gradient: Gradient, factor: Any) -> Gradient:
    def scale(values: tf.Tensor) -> tf.Tensor:
        wide = widened(values.dtype)
        product = tf.cast(values, wide) * tf.cast(tf.convert_to_tensor(factor, None, wide), wide)
        return tf.cast(product, values.dtype)

    return map_values(scale, gradient)


class _Optimize(Piece):
    def __init__(self, optimizer: Any) -> None:
        if isinstance(optimizer, tf.compat.v1.train.SyncReplicasOptimizer):
            raise TypeError(
                "SyncReplicasOptimizer reduces gradients and advances the global step by itself, "
                "so it cannot be a piece. Use its own minimize, or MultiWorkerMirroredStrategy."
            )
        # Later Keras optimizers lack this method, and in a graph they silently train nothing.
        if isinstance(optimizer, type) or not hasattr(optimizer, "get_slot_names"):
            raise TypeError(
                "Expected a piece such as clip_by_global_norm(1.0), or an instance of a "
                f"tf.compat.v1.train or tf_keras.optimizers.legacy optimizer. Got {optimizer!r}."
            )
        self.name, base = type(optimizer).__name__, tf.compat.v1.train.Optimizer
        own = getattr(type(optimizer), "compute_gradients", base.compute_gradients)
        if own is not base.compute_gradients or hasattr(optimizer, "get_scaled_loss"):
            raise TypeError(
                f"{self.name} computes gradients in a way of its own, which minimize would bypass. "
                "Pass a plain optimizer, after pieces such as dynamic_loss_scale()."
            )
        self._optimizer = optimizer

    def apply(self, update: Update) -> Update:
        if any(used is self._optimizer for used in update.optimizers):
            raise ValueError(
                f"One {self.name} is given twice, so it would count two steps for each update. "
                "Create one for each group of variables."
            )
        old = [name_of(v) for _, v in update.gradients if v.op.type == "VariableV2"]
        if old and update.due is not None and tf.compat.v1.control_flow_v2_enabled():
            raise ValueError(
                f"Accumulation and loss scaling cannot update {listing(old)}, which are reference "
                "variables. Create them with use_resource=True, or call "
                "tf.compat.v1.disable_control_flow_v2()."
            )
        # An op inside a branch must not be listed as a train op: no saved graph could name it.
        train_ops = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.TRAIN_OP)
        listed = len(train_ops)
        applied = run_if(update.due, lambda: self._step(update.gradients))
        del train_ops[listed:]
        # Under a strategy a Keras optimizer lists each slot's copies too, which no saver accepts.
        saved = tf.compat.v1.get_collection_ref(tf.compat.v1.GraphKeys.GLOBAL_VARIABLES)
        inner = {id(copy) for v in saved for copy in inner_variables(v) if copy is not v}
        saved[:] = [variable for variable in saved if id(variable) not in inner]
        if getattr(self._optimizer, "iterations", None) is tf.compat.v1.train.get_global_step():
            raise ValueError(
                f"{self.name}.iterations is the global step, which would advance twice. "
                "Remove that assignment: recipes.minimize advances the global step itself."
            )
        return update.then(applied, gradients=[], optimizers=(*update.optimizers, self._optimizer))

    def _step(self, gradients: Gradients) -> Any:
        strategy, optimizer = tf.distribute.get_strategy(), self._optimizer
        replicas = strategy.num_replicas_in_sync
        stock = type(optimizer).apply_gradients is tf.compat.v1.train.Optimizer.apply_gradients
        if stock and replicas > 1:
            return private.apply_reduced(optimizer, gradients)

        def offer_share() -> Any:  # The optimizer will add up what the replicas offer.
            shares = [(scaled(g, 1 / replicas) if replicas > 1 else g, v) for g, v in gradients]
            return optimizer.apply_gradients(shares)

        return strategy.run(offer_share)


class _ForVariables(Piece):
    name = "for_variables"

    def __init__(self, patterns: Patterns, pieces: Sequence[Any]) -> None:
        self._patterns, self._pieces = as_patterns(patterns), as_pieces(pieces)
        for piece in self._pieces:
            if piece.whole_step:
                raise ValueError(
                    f"{piece.name} concerns the whole step. Pass it to minimize, "
                    "outside for_variables."
                )

    def apply(self, update: Update) -> Update:
        names = matching(self._patterns, (name_of(v) for _, v in update.gradients), self.name)
        chosen = [(g, v) for g, v in update.gradients if name_of(v) in names]
        others = [(g, v) for g, v in update.gradients if name_of(v) not in names]
        update = apply_all(self._pieces, update.then(gradients=chosen))
        return update.then(gradients=update.gradients + others)


def for_variables(patterns: Patterns, *pieces: Any) -> Piece:
    """Applies `pieces` to the variables whose names match, and passes the others on.

        minimize(loss, for_variables("embedding", LazyAdamOptimizer(0.1)), AdamOptimizer(0.001))

    If no optimizer is among `pieces`, the chosen gradients are passed on as well.
    """
    return _ForVariables(patterns, pieces)
