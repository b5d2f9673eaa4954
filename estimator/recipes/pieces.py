"""What the pieces of a train op have in common, and how they combine."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from .applying import Optimizer, apply_if, check_optimizer
from .gradient_math import Gradients
from .graphs import group
from .variables import Patterns, as_patterns, matching_names, name_of


@dataclasses.dataclass(frozen=True)
class Update:
    """What passes from piece to piece. It is built once, however many replicas there are.

    Attributes:
        gradients: Those that no optimizer has applied yet, already reduced across replicas.
        mean: Whether batches are averaged, and not summed.
        device: Where this worker's first replica computes.
        loss_scale: What the loss was multiplied by, if anything.
        condition: Whether this run of the train op changes the weights. None means always.
        ops: Everything that the train op must run so far.
        optimizers: Those that have applied their gradients.
    """

    gradients: Gradients
    mean: bool
    device: str
    loss_scale: tf.Variable | None = None
    condition: tf.Tensor | None = None
    ops: tuple[tf.Operation, ...] = ()
    optimizers: tuple[Optimizer, ...] = ()

    def extended(self, *ops: object, **changes: Any) -> "Update":
        """Returns a copy that also runs `ops`, and that has the given attributes changed."""
        return dataclasses.replace(self, ops=(*self.ops, group(ops)), **changes)

    def condition_and(self, other: tf.Tensor) -> tf.Tensor:
        """Returns a tensor that is true when both `condition` and `other` are."""
        return other if self.condition is None else tf.logical_and(self.condition, other)


class Piece:
    """One stage of a train op. It holds only settings, so any number of graphs can share it.

    Attributes:
        name: What error messages call it.
        needs_gradients: Whether it is a mistake to put it after the last optimizer.
        concerns_whole_step: Whether it is a mistake to put it inside `for_variables`.
        batches: How many runs of the train op it combines into one update.
    """

    name: str
    needs_gradients = True
    concerns_whole_step = False
    batches = 1

    def select(self, variables: list[tf.Variable]) -> list[tf.Variable]:
        """Chooses the variables to train. `minimize` calls this before taking gradients.

        Args:
            variables: The candidates.

        Returns:
            Those that this piece allows to be trained.
        """
        return variables

    def apply(self, update: Update) -> Update:
        """Adds this piece's ops. `minimize` calls this for each piece in turn.

        Args:
            update: What the earlier pieces have built.

        Returns:
            What the next piece gets.
        """
        return update


# Lists of these may be nested.
PieceLike: TypeAlias = "Piece | Optimizer | Sequence[PieceLike]"


def as_pieces(given: Sequence[PieceLike]) -> list[Piece]:
    """Flattens nested lists, and turns each optimizer into a piece."""
    return [p if isinstance(p, Piece) else _Optimize(p) for p in tf.nest.flatten(list(given))]


def apply_all(pieces: Sequence[Piece], update: Update) -> Update:
    """Passes `update` through the pieces, and checks that their order makes sense."""
    for piece in pieces:
        if piece.needs_gradients and not update.gradients:
            raise ValueError(
                f"No gradients are left for {piece.name}: pieces act in order, and an optimizer "
                "uses up the gradients that reach it. Move it before the optimizer, or remove it."
            )
        if piece.needs_gradients and piece.concerns_whole_step and update.optimizers:
            raise ValueError(
                f"{piece.name} decides whether a run updates the weights, but comes after "
                f"{type(update.optimizers[0]).__name__} has. Move it before every optimizer."
            )
        update = piece.apply(update)
    return update


class _Optimize(Piece):
    """Applies the gradients that reach it with an optimizer."""

    def __init__(self, optimizer: Optimizer) -> None:
        check_optimizer(optimizer)
        self.name = type(optimizer).__name__
        self._optimizer = optimizer

    def apply(self, update: Update) -> Update:
        if any(used is self._optimizer for used in update.optimizers):
            raise ValueError(
                f"One {self.name} is given twice, so it would count two steps for each update. "
                "Create one for each group of variables."
            )
        applied = apply_if(update.condition, self._optimizer, update.gradients)
        optimizers = (*update.optimizers, self._optimizer)
        return update.extended(applied, gradients=[], optimizers=optimizers)


class _ForVariables(Piece):
    name = "for_variables"

    def __init__(self, patterns: Patterns, pieces: Sequence[PieceLike]) -> None:
        self._patterns, self._pieces = as_patterns(patterns), as_pieces(pieces)
        for piece in self._pieces:
            if piece.concerns_whole_step:
                raise ValueError(
                    f"{piece.name} concerns the whole step. Pass it to minimize, "
                    "outside for_variables."
                )

    def apply(self, update: Update) -> Update:
        names = matching_names(self._patterns, (name_of(v) for _, v in update.gradients), self.name)
        chosen = [(g, v) for g, v in update.gradients if name_of(v) in names]
        others = [(g, v) for g, v in update.gradients if name_of(v) not in names]
        update = apply_all(self._pieces, update.extended(gradients=chosen))
        return update.extended(gradients=update.gradients + others)


def for_variables(patterns: Patterns, *pieces: PieceLike) -> Piece:
    """Applies `pieces` to the variables whose names match, and passes the others on.

        minimize(loss, for_variables("embedding", LazyAdamOptimizer(0.1)), AdamOptimizer(0.001))

    Args:
        patterns: A regular expression, or a list of them, to search for in variable names.
        *pieces: Pieces and optimizers. Without an optimizer, these gradients are passed on too.

    Returns:
        A piece for `minimize`.

    Raises:
        ValueError: If a pattern is not a regular expression, or a piece such as `accumulate`
            concerns the whole step.
        TypeError: If one of `pieces` is neither a piece nor a supported optimizer.
    """
    return _ForVariables(patterns, pieces)
