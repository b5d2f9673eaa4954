"""Pieces that reshape or watch the gradients."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .checks import check_between
from .pieces import Gradient, Gradients, Piece, Update, for_variables, scaled
from .variables import Patterns, as_patterns, create_state, matching, name_of


class _Transform(Piece):
    def __init__(self, name: str, function: Callable[[Gradients], Gradients]) -> None:
        self.name, self._function = name, function

    def apply(self, update: Update) -> Update:
        pairs = self._function(list(update.gradients))
        return update.then(gradients=[(g, v) for g, v in pairs if g is not None])


def transform_gradients(function: Callable[[Gradients], Gradients]) -> Piece:
    """A piece of your own, from a function on the list of reduced `(gradient, variable)` pairs.

        transform_gradients(lambda pairs: [(tf.sign(g), v) for g, v in pairs])

    It is called once, whatever the number of replicas. Sparse gradients are `tf.IndexedSlices`.
    """
    return _Transform("transform_gradients", function)


def clip_by_global_norm(max_norm: float | tf.Tensor) -> Piece:
    """Scales the gradients down together, so that their norm is at most `max_norm`.

    minimize(loss, clip_by_global_norm(1.0), optimizer)
    """
    check_between("max_norm", max_norm, 0)

    def clip(gradients: Gradients) -> Gradients:
        norm = _norm([gradient for gradient, _ in gradients])
        limit = tf.cast(max_norm, norm.dtype)
        factor = limit / tf.maximum(norm, limit)
        return [(scaled(gradient, factor), variable) for gradient, variable in gradients]

    return _Transform("clip_by_global_norm", clip)


def multiply_gradients(patterns: Patterns, factor: float | tf.Tensor) -> Piece:
    """Multiplies the gradients of the variables whose names match.

        minimize(loss, multiply_gradients("^backbone/", 0.1), MomentumOptimizer(0.01, 0.9))

    Adam all but cancels a constant factor; give it a rate of its own with `for_variables`.
    """
    name = "multiply_gradients"
    piece = for_variables(
        patterns, _Transform(name, lambda p: [(scaled(g, factor), v) for g, v in p])
    )
    piece.name = name
    return piece


class _Freeze(Piece):
    name = "freeze"
    needs_gradients = False
    whole_step = True

    def __init__(self, patterns: Patterns) -> None:
        self._patterns = as_patterns(patterns)

    def select(self, variables: list[tf.Variable]) -> list[tf.Variable]:
        frozen = matching(self._patterns, map(name_of, variables), self.name)
        return [variable for variable in variables if name_of(variable) not in frozen]


def freeze(patterns: Patterns) -> Piece:
    """Leaves the variables whose names match untrained, wherever it stands among the pieces.

        minimize(loss, freeze("^backbone/"), optimizer)

    They get no gradient and no optimizer state.
    """
    return _Freeze(patterns)


class _Summarize(Piece):
    name = "summarize_gradients"

    def __init__(self, tag: str, per_variable: bool) -> None:
        self._tag, self._per_variable = tag, per_variable

    def apply(self, update: Update) -> Update:
        groups = {f"{self._tag}/global": [gradient for gradient, _ in update.gradients]}
        for gradient, variable in update.gradients if self._per_variable else ():
            groups.setdefault(f"{self._tag}/{name_of(variable)}", []).append(gradient)

        def norms() -> tf.Tensor:
            return tf.stack([tf.cast(_norm(group), tf.float32) for group in groups.values()])

        if update.due is None:
            shown = norms()
        else:  # Summaries are also written on runs that make no update.
            last = create_state(
                "last_norms", 0, tf.float32, device=update.device, shape=[len(groups)], saved=False
            )
            shown = tf.convert_to_tensor(last.assign(tf.cond(update.due, norms, last.read_value)))
            update = update.then(shown)
        with tf.compat.v1.get_default_graph().name_scope(None):
            for index, tag in enumerate(groups):
                tf.compat.v1.summary.scalar(tag, shown[index])
        return update


def summarize_gradients(tag: str = "gradient_norm", *, per_variable: bool = False) -> Piece:
    """Adds the summary `<tag>/global`, and optionally `<tag>/<variable>` for each variable.

        minimize(loss, summarize_gradients(), clip_by_global_norm(1.0), optimizer)

    After `accumulate` or a loss scale, it shows the latest update that was made.
    """
    return _Summarize(tag, per_variable)


def _norm(gradients: list[Gradient]) -> tf.Tensor:
    wide = tf.float64 if any(g.dtype == tf.float64 for g in gradients) else tf.float32
    return tf.linalg.global_norm([tf.cast(_distinct_rows(g), wide) for g in gradients])


def _distinct_rows(gradient: Gradient) -> Any:
    """A row that a batch looks up twice has one gradient, the sum, and not two."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, positions = tf.unique(gradient.indices)
    return tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(rows))
