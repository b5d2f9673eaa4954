"""`tf.contrib.rnn`, `cudnn_rnn` and `legacy_seq2seq`, as TensorFlow 1.15 runs them."""

import tensorflow as tf
from tensorflow.contrib import cudnn_rnn, legacy_seq2seq, rnn
from tensorflow.contrib.rnn.python.ops import core_rnn_cell

from tests.reference.tf1_suite import Tf1Suite
from tests.tf1.sequence_figures import (
    LENGTHS,
    add_cases,
    constant,
    error_of,
    measure,
    numbers,
    of_unknown_size,
)

suite = Tf1Suite("contrib_rnn")
HALF = tf.constant_initializer(0.5)
QUARTER = tf.constant_initializer(0.25)


def two_steps(make_cell, shape=(2, 3)):
    cell, inputs = make_cell(), [constant("first", *shape), constant("second", *shape)]
    state = tf.nest.map_structure(lambda zeros: zeros + 0.3, cell.zero_state(shape[0], tf.float32))
    figures = measure(tf.nn.static_rnn(cell, inputs, state), inputs)
    sizes = tf.nest.flatten([cell.output_size, cell.state_size])
    return dict(figures, cell_sizes=[tf.TensorShape(size).as_list() for size in sizes])


CELLS = {
    "block_lstm": lambda: rnn.LSTMBlockCell(2),
    "block_lstm_options": lambda: rnn.LSTMBlockCell(2, 0.5, cell_clip=0.2, use_peephole=True),
    "block_gru": lambda: rnn.GRUBlockCell(2),
    "block_gru_v2": lambda: rnn.GRUBlockCellV2(cell_size=2),
    "cudnn_lstm": lambda: cudnn_rnn.CudnnCompatibleLSTMCell(2),
    "cudnn_gru": lambda: cudnn_rnn.CudnnCompatibleGRUCell(2, kernel_initializer=HALF),
    "layer_norm": lambda: rnn.LayerNormBasicLSTMCell(4, norm_gain=0.9, norm_shift=0.1),
    "layer_norm_off": lambda: rnn.LayerNormBasicLSTMCell(
        2, 0.5, activation=tf.nn.softsign, layer_norm=False, dropout_keep_prob=tf.constant(1.0)
    ),
    "coupled": lambda: rnn.CoupledInputForgetGateLSTMCell(2),
    "coupled_options": lambda: rnn.CoupledInputForgetGateLSTMCell(
        4, True, HALF, 2, 0.3, num_unit_shards=2, num_proj_shards=3, state_is_tuple=False
    ),
    "coupled_layer_norm": lambda: rnn.CoupledInputForgetGateLSTMCell(4, layer_norm=True),
    "nas": lambda: rnn.NASCell(2),
    "nas_options": lambda: rnn.NASCell(3, num_proj=2, use_bias=True),
    "update_gate": lambda: rnn.UGRNNCell(2, HALF, forget_bias=0.5),
    "simple_recurrent_unit": lambda: rnn.SRUCell(2),
    "independent": lambda: rnn.IndRNNCell(2),
    "independent_gru": lambda: rnn.IndyGRUCell(2),
    "independent_gru_options": lambda: rnn.IndyGRUCell(2, tf.nn.softsign, None, HALF, QUARTER),
    "independent_lstm": lambda: rnn.IndyLSTMCell(2),
    "independent_lstm_options": lambda: rnn.IndyLSTMCell(2, 0.5, tf.sin, None, HALF, QUARTER),
    "input_projection": lambda: rnn.InputProjectionWrapper(rnn.GRUCell(2), 4, tf.tanh),
    "output_projection": lambda: rnn.OutputProjectionWrapper(rnn.GRUCell(2), 4, tf.tanh),
    "highway": lambda: rnn.HighwayWrapper(rnn.GRUCell(3)),
    "highway_uncoupled": lambda: rnn.HighwayWrapper(rnn.BasicRNNCell(3), False, 2.0),
    "attention_window": lambda: rnn.AttentionCellWrapper(rnn.BasicLSTMCell(2), 3),
    "attention_window_options": lambda: rnn.AttentionCellWrapper(
        rnn.GRUCell(2), 2, 3, 4, input_size=5, state_is_tuple=False
    ),
    "halved_size": lambda: rnn.LSTMCell(4 / 2),
    "compiled": lambda: rnn.CompiledWrapper(rnn.BasicRNNCell(2)),
    "stacked": lambda: rnn.MultiRNNCell(
        [rnn.ResidualWrapper(rnn.LSTMBlockCell(3)), rnn.DropoutWrapper(rnn.LSTMCell(2))]
    ),
}
add_cases(suite, CELLS, two_steps)

CONVOLUTIONS = {
    "convolution_1d": (rnn.Conv1DLSTMCell, [3, 2], {"skip_connection": False}),
    "convolution_2d": (rnn.Conv2DLSTMCell, [2, 2, 1], {"use_bias": False, "forget_bias": 0.5}),
    "convolution_3d": (rnn.Conv3DLSTMCell, [2, 1, 2, 1], {}),
}


def convolution(case):
    kind, shape, options = case
    kernel = [2] * (len(shape) - 1)
    cell = kind(input_shape=shape, output_channels=2, kernel_shape=kernel, **options)
    return two_steps(lambda: cell, [1, *shape])


add_cases(suite, CONVOLUTIONS, convolution)


@suite.program()
def convolution_with_skip_connection(directory):
    cell = rnn.ConvLSTMCell(1, [3, 1], 2, [2], skip_connection=True)
    state = rnn.LSTMStateTuple(constant("c", 1, 3, 2), constant("h", 1, 3, 2))
    sizes = [size.as_list() for size in (cell.output_size, *cell.state_size)]
    return dict(measure(cell(constant("x", 1, 3, 1), state)), cell_sizes=sizes)


@suite.program()
def embedding_wrapper(directory):
    cell = rnn.EmbeddingWrapper(rnn.GRUCell(2), 5, 3)
    return measure(tf.nn.static_rnn(cell, [tf.constant([[1], [4]])] * 2, dtype=tf.float32))


@suite.program()
def private_linear(directory):
    x, y = constant("x", 2, 3), constant("y", 2, 1)
    with tf.variable_scope("function"):
        first = core_rnn_cell._linear([x, y], 2, True, HALF, QUARTER)
    with tf.variable_scope("object"):
        linear = core_rnn_cell._Linear(x, 2, False)
    return measure([first, linear(x), linear(2 * x)])


def fused(make_cell):
    inputs, cell = of_unknown_size(numbers("x", 4, 3, 2)), make_cell()
    state = rnn.LSTMStateTuple(constant("c", 3, 2), constant("h", 3, 2))
    with tf.variable_scope("", reuse=tf.AUTO_REUSE):
        padded = cell(inputs, initial_state=state, sequence_length=tf.constant([3, 0, 1]))
        whole = cell(inputs, dtype=tf.float32)
    return measure([padded, whole], [inputs, *state])


FUSED = {
    "fused": lambda: rnn.LSTMBlockFusedCell(2),
    "fused_options": lambda: rnn.LSTMBlockFusedCell(2, 0.5, 0.4, True, name="named"),
    "fused_reversed": lambda: rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2)),
    "fused_adaptor": lambda: rnn.FusedRNNCellAdaptor(rnn.LSTMBlockCell(2), use_dynamic_rnn=True),
}
add_cases(suite, FUSED, fused)


@suite.program()
def fused_on_lists(directory):
    steps = tf.unstack(constant("x", 3, 2, 2))
    adaptor = rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2))
    block = rnn.LSTMBlockFusedCell(2)
    outputs = [
        rnn.TimeReversedFusedRNN(adaptor)(steps, dtype=tf.float32, sequence_length=LENGTHS),
        adaptor(tf.stack(steps), dtype=tf.float32),
        block(tf.stack(steps), dtype=tf.float32, sequence_length=LENGTHS),
    ]
    return dict(
        measure(outputs, gradients=False),
        no_dtype=error_of(lambda: block(tf.stack(steps)), "dtype"),
    )


@suite.program()
def stacked_bidirectional(directory):
    def cells():
        return [rnn.BasicRNNCell(2), rnn.BasicRNNCell(1)]

    inputs = constant("x", 2, 3, 2)
    states = [constant("lower", 2, 2), constant("upper", 2, 1)]
    options = {"dtype": tf.float32, "sequence_length": LENGTHS}
    dynamic = rnn.stack_bidirectional_dynamic_rnn(cells(), cells(), inputs, states, **options)
    steps = tf.unstack(inputs, axis=1)
    static = rnn.stack_bidirectional_rnn(
        cells(), cells(), steps, None, states, scope="s", **options
    )
    return measure([dynamic, static], gradients=False)


def tagger():
    inputs = constant("x", 3, 2, 2)
    backward = rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))
    both = [
        cell(inputs, dtype=tf.float32, sequence_length=LENGTHS)[0]
        for cell in (rnn.LSTMBlockFusedCell(2), backward)
    ]
    scores = tf.layers.dense(rnn.transpose_batch_time(tf.concat(both, -1)), 3)
    tags = tf.constant([[0, 2, 1], [1, 0, 0]])
    likelihood, _ = tf.contrib.crf.crf_log_likelihood(scores, tags, tf.constant(LENGTHS))
    loss = -tf.reduce_mean(likelihood)
    return loss, tf.train.AdamOptimizer(0.1).minimize(loss)


def save_tagger(directory):
    with tf.Graph().as_default(), tf.Session() as session:
        _, train = tagger()
        session.run(tf.global_variables_initializer())
        session.run(train)
        tf.train.Saver().save(session, directory + "/model.ckpt")


@suite.program(prepare=save_tagger)
def resumed_tagger(directory):
    loss, train = tagger()
    with tf.Session() as session:
        tf.train.Saver().restore(session, directory + "/model.ckpt")
        return [session.run([loss, train])[0] for _ in range(3)]


def ids(*rows):
    return [tf.constant(row) for row in rows]


def vectors(name):
    return tf.unstack(constant(name, 2, 2, 2))


def projection():
    return constant("w", 2, 5), constant("b", 5)


def embedded(model, **options):
    encoder, decoder = ids([1, 2], [3, 0]), ids([0, 0], [4, 2], [1, 3])
    return model(encoder, decoder, rnn.GRUCell(2), 4, 5, 3, **options)


def attending(**options):
    state, memory = constant("state", 2, 2), of_unknown_size(numbers("memory", 2, 3, 4), 1)
    return legacy_seq2seq.attention_decoder(vectors("x"), state, memory, rnn.GRUCell(2), **options)


def bucketed(**options):
    def model(encoder, decoder):
        return legacy_seq2seq.basic_rnn_seq2seq(encoder, decoder, rnn.BasicRNNCell(2))

    targets, weights = ids([0, 1], [1, 1]), ids([1.0, 0.5], [1.0, 0.0])
    return legacy_seq2seq.model_with_buckets(
        vectors("x"), vectors("y"), targets, weights, [(1, 1), (2, 2)], model, **options
    )


def legacy_losses():
    arguments = vectors("logits"), ids([0, 1], [1, 1]), ids([1.0, 0.0], [0.5, 0.0])
    return [
        legacy_seq2seq.sequence_loss(*arguments),
        legacy_seq2seq.sequence_loss(*arguments, False, False),
        legacy_seq2seq.sequence_loss_by_example(*arguments),
        legacy_seq2seq.sequence_loss_by_example(
            *arguments, softmax_loss_function=lambda labels, logits: logits[:, 0]
        ),
    ]


LEGACY = {
    "legacy_losses": legacy_losses,
    "legacy_decoder": lambda: legacy_seq2seq.rnn_decoder(
        vectors("x"), constant("state", 2, 2), rnn.GRUCell(2), lambda output, i: output * (i + 1)
    ),
    "legacy_tied": lambda: legacy_seq2seq.tied_rnn_seq2seq(
        vectors("x"), vectors("y"), rnn.BasicRNNCell(2)
    ),
    "legacy_embedding": lambda: embedded(legacy_seq2seq.embedding_rnn_seq2seq),
    "legacy_embedding_fed": lambda: embedded(
        legacy_seq2seq.embedding_rnn_seq2seq,
        output_projection=projection(),
        feed_previous=tf.placeholder_with_default(True, []),
    ),
    "legacy_attention": lambda: attending(num_heads=2, output_size=3),
    "legacy_attention_resumed": lambda: attending(
        initial_state_attention=True, loop_function=lambda output, i: -output
    ),
    "legacy_embedding_attention": lambda: embedded(
        legacy_seq2seq.embedding_attention_seq2seq, feed_previous=True
    ),
    "legacy_embedding_attention_projected": lambda: embedded(
        legacy_seq2seq.embedding_attention_seq2seq,
        output_projection=projection(),
        feed_previous=tf.placeholder_with_default(True, []),
    ),
    "legacy_buckets": bucketed,
    "legacy_buckets_by_example": lambda: bucketed(per_example_loss=True),
}
add_cases(suite, LEGACY, lambda build: measure(build()))
