"""A moving average of the weights."""

import functools
import math
from collections.abc import Set

import tensorflow as tf

from .._tf.session import reopened
from ..checkpoints import health
from ..paths import as_text
from .checks import check_between, check_graph_mode
from .graphs import run_if
from .pieces import Piece, Update
from .saving import RenamingSaver, Scaffold, with_saver
from .variables import (
    Patterns,
    as_patterns,
    by_name,
    copies,
    create_slot,
    format_names,
    matching_names,
    name_of,
)

_SUFFIX = "ExponentialMovingAverage"  # As in TensorFlow, so either can read the other's.


class MovingAverage(Piece):
    """A piece that keeps a moving average of each trainable variable. It follows the optimizers.

        average = MovingAverage(0.999)
        if mode == ModeKeys.TRAIN:
            return EstimatorSpec(mode, loss=loss, train_op=minimize(loss, optimizer, average))
        return EstimatorSpec(mode, predictions, loss, scaffold=average.scaffold())

    Args:
        decay: How much of the average each update keeps.
        exclude: Patterns of the variables to use as they are, such as large embedding tables.
        warm_up: Whether to hold the decay to `(1 + step) / (10 + step)`, so that the initial
            weights are soon forgotten.

    Raises:
        ValueError: If `decay` is not between 0 and 1, or a pattern is not a regular expression.
    """

    name = "MovingAverage"
    needs_gradients = False
    concerns_whole_step = True

    def __init__(self, decay: float, *, exclude: Patterns = (), warm_up: bool = False) -> None:
        check_between("decay", decay, 0, 1)
        self._decay, self._exclude, self._warm_up = decay, as_patterns(exclude), warm_up

    def scaffold(self, scaffold: Scaffold | None = None) -> Scaffold:
        """Returns a scaffold that restores the averages in place of the weights.

        It is for evaluation, prediction and export. Call it once the model is built.

        Args:
            scaffold: A scaffold to add to. Only that of `partial_checkpoints` may have a saver.

        Returns:
            A scaffold for the `EstimatorSpec`.

        Raises:
            ValueError: If the graph trains with averages, or `scaffold` has another saver.
            RuntimeError: If called eagerly.
        """
        check_graph_mode("MovingAverage.scaffold")
        names = by_name(tf.compat.v1.global_variables())
        if any(name.endswith(f"/{_SUFFIX}") for name in names):
            raise ValueError(
                "MovingAverage.scaffold was called in a graph that keeps the averages, where it "
                "would save the weights over them. Use it in the modes other than training."
            )
        excluded, partial = (
            matching_names(self._exclude, names, self.name),
            scaffold and scaffold.saver,
        )
        if type(partial) is not RenamingSaver:
            return with_saver(self.name, scaffold, _AveragesSaver(excluded, set()))
        left_out = {name for name in names if not partial.rename(name)}
        return Scaffold(saver=_AveragesSaver(excluded, left_out), copy_from_scaffold=scaffold)

    def apply(self, update: Update) -> Update:
        """Adds the ops that update the averages. `minimize` calls this.

        Args:
            update: What the earlier pieces have built.

        Returns:
            `update`, with those ops.

        Raises:
            ValueError: If an optimizer comes later, or a weight has half precision.
        """
        if update.gradients:
            raise ValueError("MovingAverage follows the new weights. Put it after the optimizers.")
        variables = self._variables()
        if narrow := [name_of(variable) for variable in variables if variable.dtype.size < 4]:
            raise ValueError(
                f"MovingAverage cannot follow {format_names(narrow)}: half precision rounds its "
                "small steps away. Keep the weights in float32 and cast them for use, or exclude "
                "them."
            )
        # An average must start from the weight's value after any restore, warm start or
        # fine-tuning. A session runs the table initializers at that point, so the average is NaN
        # until one of those sets it.
        pairs = [(create_slot(v, _SUFFIX, math.nan), copies(v)[0]) for v in variables]
        for average, weight in pairs:
            with tf.device(average.device):
                start = _initialize_if_unset(average, weight)
            tf.compat.v1.add_to_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS, start)
        with tf.control_dependencies(update.ops):
            return update.extended(run_if(update.condition, lambda: self._update_averages(pairs)))

    def _variables(self) -> list[tf.Variable]:
        variables = tf.compat.v1.trainable_variables()
        excluded = matching_names(self._exclude, map(name_of, variables), self.name)
        return [variable for variable in variables if name_of(variable) not in excluded]

    def _update_averages(self, pairs: list[tuple[tf.Variable, tf.Variable]]) -> list[tf.Operation]:
        rate, assignments = 1 - self._decay, []
        if self._warm_up:
            step = copies(tf.compat.v1.train.get_global_step())[0].read_value()
            rate = tf.maximum(9 / (10 + tf.cast(step, tf.float32)), rate)
        for average, weight in pairs:
            with tf.device(average.device):
                old, new = average.read_value(), weight.read_value()
                moved = old + tf.cast(rate, old.dtype) * (new - old)
                # The average is still NaN if a custom `local_init_op` skipped the initializers.
                assignments.append(average.assign(_replace_nan(moved, new), read_value=False))
        return assignments


class _AveragesSaver(RenamingSaver):
    """Restores each weight from its average if the checkpoint has one, and otherwise from itself.

    The graph does not show which averages exist: a run may have gained them late, and a model may
    be trainable only while it trains. So a saver is built for each set that a checkpoint has.
    """

    def __init__(self, excluded: set[str], left_out: set[str]) -> None:
        self._not_averaged, self._left_out = excluded | left_out, left_out
        self._expected = by_name(tf.compat.v1.trainable_variables()).keys() - self._not_averaged
        self._savers: dict[frozenset[str], RenamingSaver] = {}
        super().__init__(functools.partial(self._key, self._expected))

    def _key(self, averaged: Set[str], name: str) -> str | None:
        if name in self._left_out:
            return None
        return f"{name}/{_SUFFIX}" if name in averaged else name

    def restore(self, sess: tf.compat.v1.Session, save_path: str) -> None:
        stored = health.open_reader(as_text(save_path)).get_variable_to_shape_map()
        owners = (name.rpartition("/")[0] for name in stored if name.endswith(f"/{_SUFFIX}"))
        averaged = frozenset(owners) - self._not_averaged
        if lacking := sorted(self._expected - averaged):
            tf.get_logger().warning(
                "%s has no moving averages of %s, so those weights are used as they are. Training "
                "keeps averages once the MovingAverage is among the pieces of recipes.minimize.",
                save_path,
                format_names(lacking),
            )
        if averaged not in self._savers:
            with reopened(sess.graph):
                self._savers[averaged] = RenamingSaver(functools.partial(self._key, averaged))
                self._savers[averaged].build()
        self._savers[averaged].restore(sess, save_path)


def _initialize_if_unset(average: tf.Variable, weight: tf.Variable) -> tf.Operation:
    # Without the condition, a worker that joins later could overwrite the others' updates.
    unset = tf.reduce_any(tf.math.is_nan(average))
    return run_if(unset, lambda: average.assign(_replace_nan(average, weight), read_value=False))


def _replace_nan(value: tf.Tensor, fallback: tf.Tensor) -> tf.Tensor:
    """Always gives a new tensor. A plain read of a reference variable would share its memory."""
    return tf.where(tf.math.is_nan(value), fallback, value)
