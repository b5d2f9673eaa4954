"""Pieces that change or summarize the gradients."""

from collections.abc import Callable

import tensorflow as tf

from .checks import check_between
from .gradient_math import Gradient, Gradients, scaled
from .pieces import Piece, Update, for_variables
from .variables import Patterns, as_patterns, create_state, matching_names, name_of


class _Transform(Piece):
    def __init__(self, name: str, function: Callable[[Gradients], Gradients]) -> None:
        self.name, self._function = name, function

    def apply(self, update: Update) -> Update:
        pairs = self._function(list(update.gradients))
        return update.extended(gradients=[(g, v) for g, v in pairs if g is not None])


def transform_gradients(function: Callable[[Gradients], Gradients]) -> Piece:
    """Makes a piece from a function of your own.

        transform_gradients(lambda pairs: [(tf.sign(g), v) for g, v in pairs])

    Args:
        function: Takes and returns a list of `(gradient, variable)` pairs. It is called once, with
            gradients that are already reduced across replicas. Sparse ones are `tf.IndexedSlices`.
            A variable that it leaves out, or whose gradient it makes None, is not trained.

    Returns:
        A piece for `minimize`.
    """
    return _Transform("transform_gradients", function)


def clip_by_global_norm(max_norm: float | tf.Tensor) -> Piece:
    """Scales the gradients down together, so that their joint norm is at most `max_norm`.

        minimize(loss, clip_by_global_norm(1.0), optimizer)

    Args:
        max_norm: The largest norm to let through.

    Returns:
        A piece for `minimize`.

    Raises:
        ValueError: If `max_norm` is not positive and finite.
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

    Adam all but cancels a constant factor. With Adam, use `for_variables` to give those variables
    an optimizer with another learning rate.

    Args:
        patterns: A regular expression, or a list of them, to search for in variable names.
        factor: What to multiply by.

    Returns:
        A piece for `minimize`.

    Raises:
        ValueError: If a pattern is not a regular expression.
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
    concerns_whole_step = True

    def __init__(self, patterns: Patterns) -> None:
        self._patterns = as_patterns(patterns)

    def select(self, variables: list[tf.Variable]) -> list[tf.Variable]:
        frozen = matching_names(self._patterns, map(name_of, variables), self.name)
        return [variable for variable in variables if name_of(variable) not in frozen]


def freeze(patterns: Patterns) -> Piece:
    """Leaves the variables whose names match untrained, with no gradient and no optimizer state.

        minimize(loss, freeze("^backbone/"), optimizer)

    Args:
        patterns: A regular expression, or a list of them, to search for in variable names.

    Returns:
        A piece for `minimize`. Its position among the pieces does not matter.

    Raises:
        ValueError: If a pattern is not a regular expression.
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

        if update.condition is None:
            shown = norms()
        else:
            # Summaries are also written on runs that make no update, so the norms are kept.
            last = create_state(
                "last_norms", 0, tf.float32, device=update.device, shape=[len(groups)], saved=False
            )
            shown = tf.convert_to_tensor(
                last.assign(tf.cond(update.condition, norms, last.read_value))
            )
            update = update.extended(shown)
        with tf.compat.v1.get_default_graph().name_scope(None):
            for index, tag in enumerate(groups):
                tf.compat.v1.summary.scalar(tag, shown[index])
        return update


def summarize_gradients(tag: str = "gradient_norm", *, per_variable: bool = False) -> Piece:
    """Adds summaries of the gradients' norms, as they are at this point among the pieces.

        minimize(loss, summarize_gradients(), clip_by_global_norm(1.0), optimizer)

    After `accumulate` or a loss scale, they show the latest update that was made.

    Args:
        tag: The joint norm of all gradients is written as `<tag>/global`.
        per_variable: Whether to also write each variable's as `<tag>/<variable>`.

    Returns:
        A piece for `minimize`.
    """
    return _Summarize(tag, per_variable)


def _norm(gradients: list[Gradient]) -> tf.Tensor:
    wide = tf.float64 if any(g.dtype == tf.float64 for g in gradients) else tf.float32
    return tf.linalg.global_norm([tf.cast(_sum_repeated_rows(g), wide) for g in gradients])


def _sum_repeated_rows(gradient: Gradient) -> tf.Tensor:
    """The values of a gradient. A row that a batch looks up twice counts once, with its sum."""
    if not isinstance(gradient, tf.IndexedSlices):
        return gradient
    rows, positions = tf.unique(gradient.indices)
    return tf.math.unsorted_segment_sum(gradient.values, positions, tf.size(rows))
