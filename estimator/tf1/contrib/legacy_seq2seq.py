"""`tf.contrib.legacy_seq2seq`: encoders and decoders with separate ops for each step.

A sequence is a list with one tensor for each step. Each model returns the list of its decoder's
outputs, and the decoder's last state.
"""

import copy
from collections.abc import Callable, Sequence

import tensorflow as tf

from .rnn.base import Nest, RNNCell, Scope, last_size, linear
from .rnn.wrappers import EmbeddingWrapper, OutputProjectionWrapper, additive_context, project_keys

v1 = tf.compat.v1
Steps = Sequence[tf.Tensor]
Decoded = tuple[list[tf.Tensor], Nest]
LoopFunction = Callable[[tf.Tensor, int], tf.Tensor]
Projection = tuple[tf.Tensor, tf.Tensor]
LossFunction = Callable[..., tf.Tensor]


def rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Nest,
    cell: RNNCell,
    loop_function: LoopFunction | None = None,
    scope: Scope | None = None,
) -> Decoded:
    """Runs a cell over the decoder's inputs.

    Args:
        decoder_inputs: A matrix for each step.
        initial_state: The cell's first state.
        cell: The cell.
        loop_function: Makes each input but the first from the last output and the step's index.
        scope: The variable scope; by default, the name of this function.

    Returns:
        The outputs and the last state.
    """
    with v1.variable_scope(scope or "rnn_decoder"):
        return _unroll(cell, decoder_inputs, initial_state, loop_function)


def attention_decoder(
    decoder_inputs: Steps,
    initial_state: Nest,
    attention_states: tf.Tensor,
    cell: RNNCell,
    output_size: int | None = None,
    num_heads: int = 1,
    loop_function: LoopFunction | None = None,
    dtype: tf.DType | None = None,
    scope: Scope | None = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Is `rnn_decoder` with the attention of Vinyals et al. (2015).

    Args:
        decoder_inputs: A matrix for each step.
        initial_state: The cell's first state.
        attention_states: What is attended to, `[batch, steps, depth]`.
        cell: The cell.
        output_size: The size of an output; by default, the cell's.
        num_heads: The number of separate attentions.
        loop_function: As for `rnn_decoder`.
        dtype: That of the variables.
        scope: The variable scope; by default, the name of this function.
        initial_state_attention: Whether the first context comes from `initial_state`, or is 0.

    Returns:
        The outputs and the last state.

    Raises:
        ValueError: There are no inputs or no heads.
    """
    if not decoder_inputs or num_heads < 1:
        raise ValueError(
            "decoder_inputs must have a step, and num_heads must be at least 1. "
            f"Received {len(decoder_inputs)} steps and {num_heads} heads."
        )
    depth = last_size(attention_states)

    def contexts_for(state: Nest) -> list[tf.Tensor]:
        contexts = []
        for index, (keys, vector) in enumerate(heads):
            with v1.variable_scope(f"Attention_{index}", reuse=v1.AUTO_REUSE):
                query = linear(tf.nest.flatten(state), depth, True)
            contexts.append(additive_context(query, keys, vector, attention_states))
        return contexts

    def step(inputs: tf.Tensor, carried: Nest) -> tuple[tf.Tensor, Nest]:
        state, contexts = carried
        output, state = cell(linear([inputs, *contexts], last_size(inputs), True), state)
        contexts = contexts_for(state)
        with v1.variable_scope("AttnOutputProjection"):
            output = linear([output, *contexts], output_size or cell.output_size, True)
        return output, (state, contexts)

    with v1.variable_scope(scope or "attention_decoder", dtype=dtype):
        heads = []
        for index in range(num_heads):
            kernel = v1.get_variable(f"AttnW_{index}", [1, 1, depth, depth])
            vector = v1.get_variable(f"AttnV_{index}", [depth])
            heads.append((project_keys(attention_states, kernel), vector))
        nothing = [tf.zeros_like(attention_states[:, 0])] * num_heads
        first = contexts_for(initial_state) if initial_state_attention else nothing
        outputs, (state, _) = _unroll(step, decoder_inputs, (initial_state, first), loop_function)
    return outputs, state


def basic_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    dtype: tf.DType = tf.float32,
    scope: Scope | None = None,
) -> Decoded:
    """Encodes with a copy of the cell, and decodes from its last state with the cell.

    Args:
        encoder_inputs: A matrix for each step.
        decoder_inputs: A matrix for each step.
        cell: The cell.
        dtype: That of the state.
        scope: The variable scope; by default, the name of this function.

    Returns:
        The outputs and the last state.
    """
    with v1.variable_scope(scope or "basic_rnn_seq2seq"):
        encoded = v1.nn.static_rnn(copy.deepcopy(cell), encoder_inputs, None, dtype)
        return rnn_decoder(decoder_inputs, encoded[1], cell)


def tied_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    loop_function: LoopFunction | None = None,
    dtype: tf.DType = tf.float32,
    scope: Scope | None = None,
) -> Decoded:
    """Is `basic_rnn_seq2seq` with one set of variables for the encoder and the decoder.

    Args:
        encoder_inputs: A matrix for each step.
        decoder_inputs: A matrix for each step.
        cell: The cell.
        loop_function: As for `rnn_decoder`.
        dtype: That of the state.
        scope: The inner variable scope; by default, the name of this function.

    Returns:
        The outputs and the last state.
    """
    shared = scope or "tied_rnn_seq2seq"
    with v1.variable_scope("combined_tied_rnn_seq2seq") as combined:
        encoded = v1.nn.static_rnn(cell, encoder_inputs, None, dtype, None, shared)
        combined.reuse_variables()
        return rnn_decoder(decoder_inputs, encoded[1], cell, loop_function, shared)


def embedding_rnn_decoder(
    decoder_inputs: Steps,
    initial_state: Nest,
    cell: RNNCell,
    num_symbols: int,
    embedding_size: int,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    update_embedding_for_previous: bool = True,
    scope: Scope | None = None,
) -> Decoded:
    """Is `rnn_decoder` on the embeddings of ids.

    Args:
        decoder_inputs: A vector of ids for each step.
        initial_state: The cell's first state.
        cell: The cell.
        num_symbols: The number of ids.
        embedding_size: The size of an embedding.
        output_projection: The kernel and bias that turn an output into logits, if it is not those.
        feed_previous: Whether each id but the first is the likeliest one of the step before.
        update_embedding_for_previous: Whether the embeddings of those ids get a gradient.
        scope: The variable scope; by default, the name of this function.

    Returns:
        The outputs, without the projection, and the last state.
    """
    with v1.variable_scope(scope or "embedding_rnn_decoder"):
        table = v1.get_variable("embedding", [num_symbols, embedding_size])
        vectors, loop_function = _embed(
            table, decoder_inputs, output_projection, feed_previous, update_embedding_for_previous
        )
        return rnn_decoder(vectors, initial_state, cell, loop_function)


def embedding_attention_decoder(
    decoder_inputs: Steps,
    initial_state: Nest,
    attention_states: tf.Tensor,
    cell: RNNCell,
    num_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_size: int | None = None,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    update_embedding_for_previous: bool = True,
    dtype: tf.DType | None = None,
    scope: Scope | None = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Is `attention_decoder` on the embeddings of ids.

    Args:
        decoder_inputs: A vector of ids for each step.
        initial_state: The cell's first state.
        attention_states: What is attended to, `[batch, steps, depth]`.
        cell: The cell.
        num_symbols: The number of ids.
        embedding_size: The size of an embedding.
        num_heads: The number of separate attentions.
        output_size: The size of an output; by default, the cell's.
        output_projection: As for `embedding_rnn_decoder`.
        feed_previous: As for `embedding_rnn_decoder`.
        update_embedding_for_previous: As for `embedding_rnn_decoder`.
        dtype: That of the variables.
        scope: The variable scope; by default, the name of this function.
        initial_state_attention: As for `attention_decoder`.

    Returns:
        The outputs, without the projection, and the last state.
    """
    with v1.variable_scope(scope or "embedding_attention_decoder", dtype=dtype):
        table = v1.get_variable("embedding", [num_symbols, embedding_size])
        vectors, loop_function = _embed(
            table, decoder_inputs, output_projection, feed_previous, update_embedding_for_previous
        )
        options = output_size, num_heads, loop_function, None, None, initial_state_attention
        return attention_decoder(vectors, initial_state, attention_states, cell, *options)


def embedding_rnn_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    dtype: tf.DType | None = None,
    scope: Scope | None = None,
) -> Decoded:
    """Is `basic_rnn_seq2seq` on the embeddings of ids.

    Args:
        encoder_inputs: A vector of ids for each step.
        decoder_inputs: A vector of ids for each step.
        cell: The cell.
        num_encoder_symbols: The number of the encoder's ids.
        num_decoder_symbols: The number of the decoder's ids.
        embedding_size: The size of an embedding.
        output_projection: As for `embedding_rnn_decoder`. Without it, the outputs are logits.
        feed_previous: As for `embedding_rnn_decoder`.
        dtype: That of the variables.
        scope: The variable scope; by default, the name of this function.

    Returns:
        The outputs and the last state.
    """
    with v1.variable_scope(scope or "embedding_rnn_seq2seq", dtype=dtype):
        _, state = _encode_ids(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        feeding = output_projection, feed_previous, not tf.is_tensor(feed_previous)
        return embedding_rnn_decoder(
            decoder_inputs, state, cell, num_decoder_symbols, embedding_size, *feeding
        )


def embedding_attention_seq2seq(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    cell: RNNCell,
    num_encoder_symbols: int,
    num_decoder_symbols: int,
    embedding_size: int,
    num_heads: int = 1,
    output_projection: Projection | None = None,
    feed_previous: bool | tf.Tensor = False,
    dtype: tf.DType | None = None,
    scope: Scope | None = None,
    initial_state_attention: bool = False,
) -> Decoded:
    """Is `embedding_rnn_seq2seq` with attention to the encoder's outputs.

    Args:
        encoder_inputs: A vector of ids for each step.
        decoder_inputs: A vector of ids for each step.
        cell: The cell.
        num_encoder_symbols: The number of the encoder's ids.
        num_decoder_symbols: The number of the decoder's ids.
        embedding_size: The size of an embedding.
        num_heads: The number of separate attentions.
        output_projection: As for `embedding_rnn_decoder`. Without it, the outputs are logits.
        feed_previous: As for `embedding_rnn_decoder`.
        dtype: That of the variables.
        scope: The variable scope; by default, the name of this function.
        initial_state_attention: As for `attention_decoder`.

    Returns:
        The outputs and the last state.
    """
    with v1.variable_scope(scope or "embedding_attention_seq2seq", dtype=dtype):
        outputs, state = _encode_ids(encoder_inputs, cell, num_encoder_symbols, embedding_size)
        if output_projection is None:
            cell = OutputProjectionWrapper(cell, num_decoder_symbols)
        return embedding_attention_decoder(
            decoder_inputs,
            state,
            tf.stack(outputs, 1),
            cell,
            num_decoder_symbols,
            embedding_size,
            num_heads,
            output_projection=output_projection,
            feed_previous=feed_previous,
            update_embedding_for_previous=not tf.is_tensor(feed_previous),
            initial_state_attention=initial_state_attention,
        )


def sequence_loss_by_example(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    softmax_loss_function: LossFunction | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Adds up the weighted cross-entropy of each row over the steps.

    Args:
        logits: `[batch, symbols]` for each step.
        targets: A vector of ids for each step.
        weights: A vector of weights for each step.
        average_across_timesteps: Whether to divide by the sum of the row's weights.
        softmax_loss_function: Replaces the cross-entropy. It takes `labels` and `logits` by name.
        name: The name scope.

    Returns:
        A loss for each row.

    Raises:
        ValueError: The lists differ in length.
    """
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            "logits, targets and weights must have one item a step. "
            f"Received {len(logits)}, {len(targets)} and {len(weights)} items."
        )
    loss = softmax_loss_function or _cross_entropy
    with v1.name_scope(name, "sequence_loss_by_example"):
        steps = zip(logits, targets, weights, strict=True)
        total = tf.add_n(
            [loss(labels=ids, logits=scores) * weight for scores, ids, weight in steps]
        )
        return total / (tf.add_n(weights) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Steps,
    targets: Steps,
    weights: Steps,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: LossFunction | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Reduces `sequence_loss_by_example` over the batch.

    Args:
        logits: `[batch, symbols]` for each step.
        targets: A vector of ids for each step.
        weights: A vector of weights for each step.
        average_across_timesteps: Whether to divide each row's loss by the sum of its weights.
        average_across_batch: Whether to take the mean of the rows, or their sum.
        softmax_loss_function: As for `sequence_loss_by_example`.
        name: The name scope.

    Returns:
        A scalar.
    """
    with v1.name_scope(name, "sequence_loss"):
        rows = sequence_loss_by_example(
            logits, targets, weights, average_across_timesteps, softmax_loss_function
        )
        return tf.reduce_mean(rows) if average_across_batch else tf.reduce_sum(rows)


def model_with_buckets(
    encoder_inputs: Steps,
    decoder_inputs: Steps,
    targets: Steps,
    weights: Steps,
    buckets: Sequence[tuple[int, int]],
    seq2seq: Callable[[Steps, Steps], Decoded],
    softmax_loss_function: LossFunction | None = None,
    per_example_loss: bool = False,
    name: str | None = None,
) -> tuple[list[list[tf.Tensor]], list[tf.Tensor]]:
    """Builds a model once for each pair of lengths, with shared variables.

    Args:
        encoder_inputs: The encoder's steps, as many as the last bucket has.
        decoder_inputs: The same for the decoder.
        targets: A vector of ids for each of the decoder's steps.
        weights: A vector of weights for each of them.
        buckets: Pairs of the encoder's and the decoder's number of steps, the longest last.
        seq2seq: Builds the model from the encoder's and the decoder's steps.
        softmax_loss_function: As for `sequence_loss_by_example`.
        per_example_loss: Whether a bucket's loss is a vector, or the mean over the batch.
        name: The name scope.

    Returns:
        The outputs of each bucket, and the loss of each bucket.

    Raises:
        ValueError: A list is shorter than the last bucket.
    """
    source_steps, target_steps = buckets[-1]
    if len(encoder_inputs) < source_steps or min(len(targets), len(weights)) < target_steps:
        raise ValueError(
            f"The last of the buckets, {buckets[-1]}, needs more steps than encoder_inputs, "
            f"targets and weights have: {len(encoder_inputs)}, {len(targets)} and {len(weights)}."
        )
    loss: LossFunction = sequence_loss_by_example if per_example_loss else sequence_loss
    outputs: list[list[tf.Tensor]] = []
    losses: list[tf.Tensor] = []
    with v1.name_scope(name, "model_with_buckets"):
        for read, written in buckets:
            with v1.variable_scope(v1.get_variable_scope(), reuse=bool(losses) or None):
                outputs.append(seq2seq(encoder_inputs[:read], decoder_inputs[:written])[0])
                wanted = targets[:written], weights[:written]
                losses.append(
                    loss(outputs[-1], *wanted, softmax_loss_function=softmax_loss_function)
                )
    return outputs, losses


def _unroll(
    step: Callable[[tf.Tensor, Nest], tuple[tf.Tensor, Nest]],
    inputs: Steps,
    state: Nest,
    loop_function: LoopFunction | None,
) -> Decoded:
    """Takes each step. All but the first reuse the variables of the current scope."""
    outputs: list[tf.Tensor] = []
    for index, given in enumerate(inputs):
        if outputs:
            v1.get_variable_scope().reuse_variables()
            if loop_function:
                with v1.variable_scope("loop_function"):
                    given = loop_function(outputs[-1], index)
        output, state = step(given, state)
        outputs.append(output)
    return outputs, state


def _embed(
    table: tf.Variable,
    ids: Steps,
    projection: Projection | None,
    feed_previous: bool | tf.Tensor,
    train_fed: bool,
) -> tuple[Steps, LoopFunction | None]:
    """Returns the embeddings of the ids, and the loop function that `feed_previous` calls for."""
    vectors = [tf.nn.embedding_lookup(table, step) for step in ids]

    def likeliest(output: tf.Tensor, index: int) -> tf.Tensor:
        logits = output if projection is None else v1.nn.xw_plus_b(output, *projection)
        fed = tf.nn.embedding_lookup(table, tf.argmax(logits, 1))
        fed = fed if train_fed else tf.stop_gradient(fed)
        return tf.where(feed_previous, fed, vectors[index]) if tf.is_tensor(feed_previous) else fed

    return vectors, likeliest if tf.is_tensor(feed_previous) or feed_previous else None


def _encode_ids(ids: Steps, cell: RNNCell, symbols: int, embedding_size: int) -> Decoded:
    encoder = EmbeddingWrapper(copy.deepcopy(cell), symbols, embedding_size)
    return v1.nn.static_rnn(encoder, ids, dtype=v1.get_variable_scope().dtype)


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.reshape(labels, [-1]), logits)
