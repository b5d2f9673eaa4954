"""Tensors with several beams for each row: making them, and following beams back in time."""

import tensorflow as tf

from ..rnn.base import Nest


def tile_batch(t: Nest, multiplier: int | tf.Tensor, name: str | None = None) -> Nest:
    """Repeats each row, so that rows `a, b` become `a, a, b, b`.

    Args:
        t: A tensor with the batch first, or a nest of them.
        multiplier: The number of copies, which is the beam width.
        name: The name scope.

    Returns:
        The same nest, with larger batches.

    Raises:
        ValueError: A tensor is a scalar, or its rank is unknown.
    """
    copies = tf.get_static_value(multiplier)

    def repeat(tensor: tf.Tensor) -> tf.Tensor:
        tensor = tf.convert_to_tensor(tensor)
        if not tensor.shape.rank:
            raise ValueError(f"t must have a known rank of 1 or more. Received: {tensor}")
        rows, *rest = tensor.shape.as_list()
        tiled = tf.repeat(tensor, multiplier, 0)
        tiled.set_shape([None if rows is None or copies is None else rows * copies, *rest])
        return tiled

    with tf.compat.v1.name_scope(name, "tile_batch"):
        return tf.nest.map_structure(repeat, t)


def gather_tree(
    step_ids: tf.Tensor,
    parent_ids: tf.Tensor,
    max_sequence_lengths: tf.Tensor,
    end_token: int | tf.Tensor,
    name: str | None = None,
) -> tf.Tensor:
    """Spells out each final beam, by following its parents back to the first step.

    Args:
        step_ids: The id that each beam chose at each step, `[steps, batch, width]`.
        parent_ids: The beam of the step before that it continued, with the same shape.
        max_sequence_lengths: The length of each row's longest beam, `[batch]`.
        end_token: Fills a beam after its first end token, and after its row's length.
        name: The name scope.

    Returns:
        The ids of the final beams, `[steps, batch, width]`.
    """
    with tf.compat.v1.name_scope(name, "GatherTree"):
        step_ids = tf.convert_to_tensor(step_ids, dtype_hint=tf.int32)
        end_token = tf.cast(end_token, step_ids.dtype)
        beams, taken = _ancestors(parent_ids, max_sequence_lengths)
        ids = tf.gather(step_ids, beams, batch_dims=2)
        ends_before = tf.cumsum(tf.cast(tf.equal(ids, end_token), tf.int32), exclusive=True)
        ids = tf.where(taken & (ends_before < 1), ids, end_token)
        ids.set_shape(step_ids.shape)
        return ids


def gather_tree_from_array(
    t: tf.Tensor, parent_ids: tf.Tensor, sequence_length: tf.Tensor
) -> tf.Tensor:
    """Reorders values that were recorded at each step, so that they follow the final beams.

    Args:
        t: `[steps, batch * width, ...]` or `[steps, batch, width, ...]`.
        parent_ids: As for `gather_tree`.
        sequence_length: The length of each beam, `[batch, width]`. Later steps stay in place.

    Returns:
        A tensor with the shape of `t`.
    """
    lengths, shape = tf.cast(sequence_length, tf.int32), tf.shape(parent_ids)
    beams, _ = _ancestors(parent_ids, tf.reduce_max(lengths, 1))
    beams = tf.where(tf.range(shape[0])[:, None, None] < lengths, beams, tf.range(shape[2]))
    by_beam = tf.reshape(t, [shape[0], shape[1], shape[2], -1])
    return tf.reshape(tf.gather(by_beam, beams, batch_dims=2), tf.shape(t))


def _ancestors(parents: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The beam that each final beam was at each step, and whether its row took that step."""
    parents = tf.cast(parents, tf.int32)
    steps, rows, width = tf.unstack(tf.shape(parents), 3)
    unmoved = tf.broadcast_to(tf.range(width), [rows, width])
    taken = tf.range(steps)[:, None, None] < tf.cast(lengths, tf.int32)[:, None]
    # One more step that moves nothing gives the last step its own beams, and the loop something
    # to run on when there were no steps. The parents of the first step lead nowhere.
    moves = tf.concat([tf.where(taken, parents, unmoved)[1:], [unmoved]], 0)
    beams = tf.scan(
        lambda at, move: tf.gather(move, at, batch_dims=1), moves, unmoved, reverse=True
    )
    return beams[:steps], taken
