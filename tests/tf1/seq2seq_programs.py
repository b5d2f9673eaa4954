"""`tf.contrib.seq2seq`, as TensorFlow 1.15 runs it."""

import functools
import itertools

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn, seq2seq
from tensorflow.contrib.seq2seq.python.ops import attention_wrapper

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

suite = Tf1Suite("contrib_seq2seq")
START = [0, 3]


def targets():
    return of_unknown_size(numbers("targets", 2, 4, 2))


def memory():
    return of_unknown_size(numbers("memory", 2, 3, 2))


def embedding():
    return 3 * constant("embedding", 4, 2)


def stacked(nest):
    return tf.nest.map_structure(lambda x: x.stack() if isinstance(x, tf.TensorArray) else x, nest)


class Sharp(tf.layers.Dense):
    """Its logits are so far apart that drawing from them always gives the largest."""

    def call(self, inputs):
        return 1e3 * tf.one_hot(tf.argmax(super().call(inputs), -1), self.units)


class Counting(seq2seq.Helper):
    """A helper as Tacotron writes one, which feeds each output back."""

    batch_size = 2
    sample_ids_shape = tf.TensorShape([])
    sample_ids_dtype = np.int32

    def initialize(self, name=None):
        return tf.tile([False], [2]), tf.ones([2, 2])

    def sample(self, time, outputs, state, name=None):
        return tf.tile([time], [2])

    def next_inputs(self, time, outputs, state, sample_ids, name=None):
        return time + 1 >= tf.constant(LENGTHS), outputs, state


def decode(helper, layer=None, gradients=False, **options):
    decoder = seq2seq.BasicDecoder(rnn.BasicRNNCell(2), helper, constant("state", 2, 2), layer)
    return measure(seq2seq.dynamic_decode(decoder, **options), gradients=gradients)


def scheduled_embedding(probability):
    helper = seq2seq.ScheduledEmbeddingTrainingHelper(targets(), LENGTHS, embedding(), probability)
    return decode(helper, Sharp(4))


def scheduled_output(probability, **options):
    helper = seq2seq.ScheduledOutputTrainingHelper(targets(), LENGTHS, probability, **options)
    return dict(decode(helper), shapes="1.15 knows less of them.")


def custom():
    counting = Counting()
    return decode(seq2seq.CustomHelper(counting.initialize, counting.sample, counting.next_inputs))


DECODING = {
    "training": lambda: decode(
        seq2seq.TrainingHelper(targets(), LENGTHS), tf.layers.Dense(4), gradients=True
    ),
    "training_time_major": lambda: decode(
        seq2seq.TrainingHelper(constant("targets", 3, 2, 2), [2, 0], time_major=True),
        output_time_major=True,
        impute_finished=True,
        scope="named",
    ),
    "training_cut_short": lambda: decode(
        seq2seq.TrainingHelper(targets(), LENGTHS), maximum_iterations=2
    ),
    "no_steps": lambda: decode(
        seq2seq.GreedyEmbeddingHelper(embedding(), START, 1), maximum_iterations=0
    ),
    "greedy": lambda: decode(
        seq2seq.GreedyEmbeddingHelper(embedding(), START, 1),
        tf.layers.Dense(4),
        maximum_iterations=4,
    ),
    "sampled": lambda: decode(
        seq2seq.SampleEmbeddingHelper(functools.partial(tf.gather, embedding()), START, 2, 1e-5),
        tf.layers.Dense(4),
        maximum_iterations=4,
        impute_finished=True,
    ),
    "scheduled_embedding_never": lambda: scheduled_embedding(0.0),
    "scheduled_embedding_always": lambda: scheduled_embedding(1.0),
    "scheduled_output_never": lambda: scheduled_output(0.0),
    "scheduled_output_always": lambda: scheduled_output(1.0),
    "scheduled_output_auxiliary": lambda: scheduled_output(
        1.0, next_inputs_fn=tf.sin, auxiliary_inputs=constant("auxiliary", 2, 4, 1)
    ),
    "inference": lambda: decode(
        seq2seq.InferenceHelper(
            tf.sin, [2], tf.float32, constant("start", 2, 2), lambda x: x[:, 0] > 0, tf.negative
        ),
        maximum_iterations=3,
    ),
    "subclassed_helper": lambda: decode(Counting()),
    "custom_helper": custom,
}
add_cases(suite, DECODING, lambda run: run())


class LocationSensitive(seq2seq.BahdanauAttention):
    """A mechanism as Tacotron 2 writes one, on the private members."""

    def __call__(self, query, state):
        with tf.variable_scope(None, "location", [query]):
            score = attention_wrapper._bahdanau_score(
                self.query_layer(query), self._keys, tf.ones([self._num_units])
            )
        alignments = self._probability_fn(score + state, state)
        return alignments, alignments + state


def attend(make_mechanism, **options):
    """Two steps of a wrapped cell, outside a loop."""
    cell = seq2seq.AttentionWrapper(rnn.BasicRNNCell(2), make_mechanism(), **options)
    state = cell.zero_state(2, tf.float32)
    for name in ("first", "second"):
        output, state = cell(constant(name, 2, 2), state)
    return dict(measure([output, stacked(state)]), output_size=int(cell.output_size))


def mechanism(kind, **options):
    return lambda: kind(2, memory(), [3, 2], **options)


MECHANISMS = {
    "luong": mechanism(seq2seq.LuongAttention),
    "luong_scaled": mechanism(seq2seq.LuongAttention, scale=True, score_mask_value=-1.0),
    "luong_hard": mechanism(seq2seq.LuongAttention, probability_fn=seq2seq.hardmax),
    "luong_own_keys": mechanism(
        seq2seq.LuongAttention, custom_key_value_fn=lambda keys, values: (-keys, 2 * values)
    ),
    "bahdanau": lambda: seq2seq.BahdanauAttention(3, memory()),
    "bahdanau_normalized": mechanism(seq2seq.BahdanauAttention, normalize=True),
    "luong_monotonic": mechanism(seq2seq.LuongMonotonicAttention, scale=True, score_bias_init=-2.0),
    "luong_monotonic_hard": mechanism(seq2seq.LuongMonotonicAttention, mode="hard"),
    "bahdanau_monotonic": mechanism(
        seq2seq.BahdanauMonotonicAttention, normalize=True, mode="recursive"
    ),
    "subclassed_mechanism": mechanism(LocationSensitive),
}
add_cases(suite, MECHANISMS, attend)


def several():
    kinds = [seq2seq.BahdanauAttention, seq2seq.BahdanauAttention, seq2seq.LuongAttention]
    return [mechanism(kind)() for kind in kinds]


WRAPPERS = {
    "several_mechanisms": lambda: attend(
        several, attention_layer_size=[1, 2, 3], alignment_history=True
    ),
    "wrapper_options": lambda: attend(
        MECHANISMS["luong"],
        cell_input_fn=lambda inputs, attention: inputs + attention[:, :1],
        output_attention=False,
        initial_cell_state=constant("state", 2, 2),
        name="named",
        attention_layer=tf.layers.Dense(3, tf.tanh),
    ),
}
add_cases(suite, WRAPPERS, lambda run: run())


def translator():
    attention = mechanism(seq2seq.BahdanauAttention, normalize=True)()
    cell = seq2seq.AttentionWrapper(rnn.LSTMCell(2), attention, 2, alignment_history=True)
    state = cell.zero_state(tf.shape(memory())[0], tf.float32)
    state = state.clone(attention=constant("attention", 2, 2))
    helper = seq2seq.TrainingHelper(targets(), LENGTHS)
    decoder = seq2seq.BasicDecoder(cell, helper, state, tf.layers.Dense(4, name="projection"))
    outputs, state, _ = seq2seq.dynamic_decode(decoder, impute_finished=True)
    labels, weights = tf.constant([[1, 3, 2], [2, 0, 0]]), tf.sequence_mask(LENGTHS, 3, tf.float32)
    loss = seq2seq.sequence_loss(outputs.rnn_output, labels, weights)
    return [loss, stacked(state)], tf.train.MomentumOptimizer(0.5, 0.9).minimize(loss)


def save_translator(directory):
    with tf.Graph().as_default(), tf.Session() as session:
        _, train = translator()
        session.run(tf.global_variables_initializer())
        session.run(train)
        tf.train.Saver().save(session, directory + "/model.ckpt")


@suite.program(prepare=save_translator)
def resumed_translator(directory):
    outputs, train = translator()
    with tf.Session() as session:
        tf.train.Saver().restore(session, directory + "/model.ckpt")
        return [session.run([outputs, train])[0] for _ in range(2)]


def beam_search(options):
    options = dict(options)
    width, end = options.pop("width", 3), options.pop("end", 1)
    values, lengths = seq2seq.tile_batch((memory(), tf.constant([3, 2])), width)
    attention = seq2seq.LuongAttention(2, values, lengths)
    cell = seq2seq.AttentionWrapper(rnn.BasicLSTMCell(2), attention, 2, alignment_history=True)
    if options.pop("stack", False):
        cell = rnn.MultiRNNCell([cell, rnn.BasicRNNCell(2)])
    state = cell.zero_state(2 * width, tf.float32)
    decoder = seq2seq.BeamSearchDecoder(
        cell, embedding(), START, end, state, width, tf.layers.Dense(4), **options
    )
    return measure(stacked(seq2seq.dynamic_decode(decoder, maximum_iterations=5)), gradients=False)


BEAMS = {
    "beam_search": {},
    "beam_search_penalties": {
        "end": 2,
        "length_penalty_weight": 2.0,
        "coverage_penalty_weight": 0.3,
    },
    "beam_search_stacked": {"end": 0, "stack": True, "coverage_penalty_weight": 0.1},
    "beam_search_wider_than_vocabulary": {"width": 5, "end": 3, "reorder_tensor_arrays": False},
}
add_cases(suite, BEAMS, beam_search)


@suite.program()
def gather_tree(directory):
    random = np.random.RandomState(0)
    steps, parents = random.randint(6, size=[5, 4, 3]), random.randint(3, size=[5, 4, 3])
    steps, parents = of_unknown_size(np.int32(steps), 3), of_unknown_size(np.int32(parents), 3)
    return measure(
        [
            seq2seq.gather_tree(steps, parents, [5, 0, 3, 9], 2),
            seq2seq.gather_tree(steps[:0], parents[:0], [0] * 4, 2),
        ]
    )


@suite.program()
def sequence_losses(directory):
    logits, labels = constant("logits", 3, 2, 4), tf.constant([[1, 3], [0, 2], [2, 2]])
    weights = tf.constant([[1, 0.5], [2, 0], [0, 0]])
    losses, refused = [], []
    for flags in itertools.product([False, True], repeat=4):
        try:
            losses.append(seq2seq.sequence_loss(logits, labels, weights, *flags))
        except ValueError:
            refused.append(str(flags))
    losses.append(
        seq2seq.sequence_loss(
            logits, labels, weights, softmax_loss_function=lambda labels, logits: logits[:, 0]
        )
    )
    return dict(measure(losses, [logits]), refused=refused)


@suite.program()
def monotonic_functions(directory):
    choose, previous = abs(constant("choose", 2, 4)), abs(constant("previous", 2, 4))
    modes = ["recursive", "parallel", "hard"]
    spread = [seq2seq.monotonic_attention(choose, previous, mode) for mode in modes]
    return measure([spread, seq2seq.safe_cumprod(choose, axis=1, exclusive=True)], [choose])


@suite.program()
def refusals(directory):
    def run(build):
        return lambda: measure(build(), gradients=False)

    def untiled():
        cell = seq2seq.AttentionWrapper(rnn.GRUCell(2), seq2seq.LuongAttention(2, memory()))
        return cell.zero_state(6, tf.float32).cell_state

    def luong(lengths, units=2):
        return seq2seq.LuongAttention(units, memory(), lengths)(tf.ones([2, 2]), None)

    cell, helper = rnn.GRUCell(2), Counting()
    calls = {
        "cell": lambda: seq2seq.BasicDecoder("cell", helper, None),
        "helper": lambda: seq2seq.BasicDecoder(cell, "helper", None),
        "output_layer": lambda: seq2seq.BasicDecoder(cell, helper, None, tf.tanh),
        "decoder": lambda: seq2seq.dynamic_decode(cell),
        "end_token": lambda: seq2seq.GreedyEmbeddingHelper(embedding(), START, [1]),
        "sequence_length": lambda: seq2seq.TrainingHelper(targets(), 3),
        "attention_mechanism": lambda: seq2seq.AttentionWrapper(cell, "luong"),
        "attention_layer_size": lambda: seq2seq.AttentionWrapper(cell, several(), [1]),
        "num_units": lambda: luong(None, 3),
        "memory_sequence_length": run(lambda: luong(of_unknown_size(np.int32([2, 0]), 1))),
        "tile_batch": run(untiled),
        "mode": lambda: seq2seq.monotonic_attention(tf.ones([1, 1]), tf.ones([1, 1]), "soft"),
    }
    errors = {}
    for argument, call in calls.items():
        with tf.Graph().as_default():
            errors[argument] = error_of(call, naming=argument)
    return errors
