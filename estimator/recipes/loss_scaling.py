"""Loss scaling, which keeps small float16 gradients from rounding to zero."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

from .checks import check_between, check_count
from .gradient_math import values_of
from .graphs import run_if
from .pieces import Piece, Update
from .variables import copies, create_state


@dataclasses.dataclass
class _LossScale(Piece):
    name: str
    initial: float
    growth_interval: int | None  # None keeps the scale fixed.
    max_skips: int
    concerns_whole_step = True

    def apply(self, update: Update) -> Update:
        # The gradients are already reduced, so every replica skips the same steps.
        finite = tf.reduce_all(
            [tf.reduce_all(tf.math.is_finite(values_of(g))) for g, _ in update.gradients]
        )
        scale = update.loss_scale
        assert scale is not None
        skips = create_state("loss_scale/skips", 0, tf.int64, device=update.device, saved=False)
        ops = [run_if(update.condition, lambda: self._count_skips(skips, finite, scale))]
        if self.growth_interval is not None:
            streak = create_state("loss_scale/streak", 0, tf.int64, device=scale.device)
            ops.append(run_if(update.condition, lambda: self._adjust_scale(scale, streak, finite)))
            with tf.compat.v1.get_default_graph().name_scope(None):
                tf.compat.v1.summary.scalar("loss_scale/value", scale)
        return update.extended(ops, condition=update.condition_and(finite))

    def _count_skips(
        self, skips: tf.Variable, finite: tf.Tensor, scale: tf.Variable
    ) -> tf.Operation:
        """Limits the skips in a row, which could go on for ever as they are not steps."""
        in_a_row = skips.assign(tf.where(finite, tf.zeros([], tf.int64), skips + 1))
        message = (
            f"{self.name}: the gradients were not finite more than max_skips={self.max_skips} "
            "times in a row. Look for a division by zero, or a log or square root of zero, in "
            "the model; or lower the loss scale, which is"
        )
        return tf.debugging.Assert(in_a_row <= self.max_skips, [message, scale.read_value()])

    def _adjust_scale(
        self, scale: tf.Variable, streak: tf.Variable, finite: tf.Tensor
    ) -> list[tf.Operation]:
        """Halves the scale after a skip, and doubles it after a long `streak` without one."""
        now, length = scale.read_value(), streak + 1
        grow = length >= self.growth_interval
        raised = tf.where(grow & tf.math.is_finite(now * 2), now * 2, now)
        lowered = tf.maximum(now / 2, tf.minimum(now, 1.0))
        return [
            scale.assign(tf.where(finite, raised, lowered), read_value=False),
            streak.assign(length * tf.cast(finite & ~grow, tf.int64), read_value=False),
        ]


def create_scale(pieces: Sequence[Piece]) -> tf.Variable | None:
    """The variable to multiply the loss by, if one of `pieces` asks for it."""
    found = [piece for piece in pieces if isinstance(piece, _LossScale)]
    if len(found) > 1:
        raise ValueError(f"A train op has one loss scale. Got {len(found)}; remove the others.")
    if not found:
        return None
    # A fixed scale is a setting, which a checkpoint must not override.
    dynamic = found[0].growth_interval is not None
    device = copies(tf.compat.v1.train.get_global_step())[0].device
    return create_state(
        "loss_scale/scale", found[0].initial, tf.float32, device=device, saved=dynamic
    )


def fixed_loss_scale(scale: float, *, max_skips: int = 100) -> Piece:
    """Multiplies the loss by `scale` and divides the gradients by it, for training in float16.

        minimize(loss, fixed_loss_scale(128), optimizer)

    If a gradient is not finite, all replicas skip the update, and the global step does not advance.

    Args:
        scale: The factor.
        max_skips: How many updates in a row may be skipped. One more makes the train op raise
            `tf.errors.InvalidArgumentError`.

    Returns:
        A piece for `minimize`. It goes before every optimizer.

    Raises:
        ValueError: If `scale` is not positive and finite, or `max_skips` is negative.
    """
    check_between("scale", scale, 0)
    check_count("max_skips", max_skips, 0)
    return _LossScale("fixed_loss_scale", scale, None, max_skips)


def dynamic_loss_scale(
    initial: float = 2.0**15, *, growth_interval: int = 2000, max_skips: int = 100
) -> Piece:
    """Works as `fixed_loss_scale` does, but adjusts the scale during training.

        minimize(loss, dynamic_loss_scale(), optimizer)

    A skipped update halves the scale, down to 1. Checkpoints hold the present scale.

    Args:
        initial: The scale to start with.
        growth_interval: After this many updates in a row without a skip, the scale doubles.
        max_skips: How many updates in a row may be skipped. One more makes the train op raise
            `tf.errors.InvalidArgumentError`.

    Returns:
        A piece for `minimize`. It goes before every optimizer.

    Raises:
        ValueError: If `initial` or `growth_interval` is not positive, or `max_skips` is negative.
    """
    check_between("initial", initial, 0)
    check_count("growth_interval", growth_interval)
    check_count("max_skips", max_skips, 0)
    return _LossScale("dynamic_loss_scale", initial, growth_interval, max_skips)
