"""`tf.contrib.crf`, as TensorFlow 1.15 runs it and against a sum over every path."""

import itertools

import numpy as np
import tensorflow as tf
from tensorflow.contrib import crf

from tests.reference.tf1_suite import Tf1Suite
from tests.tf1.sequence_figures import add_cases, constant, measure, numbers, of_unknown_size

suite = Tf1Suite("contrib_crf")


def scores_and_paths(lengths):
    steps = max(lengths)
    potentials = of_unknown_size(numbers("potentials", len(lengths), steps, 3))
    tags = of_unknown_size(np.random.RandomState(0).randint(3, size=[len(lengths), steps]))
    lengths = of_unknown_size(np.int32(lengths), 1)
    likelihood, transitions = crf.crf_log_likelihood(potentials, tags, lengths)
    outputs = [
        tf.reshape(likelihood, [-1]),  # 1.15 does not know its rank.
        crf.crf_unary_score(tags, lengths, potentials),
        crf.crf_binary_score(tags, lengths, transitions),
        crf.crf_decode(potentials, transitions, lengths),
    ]
    return measure(outputs, [potentials])


add_cases(suite, {"padded": [4, 0, 1, 2], "one_step": [1, 0]}, scores_and_paths)


@suite.program()
def several_tags_allowed(directory):
    allowed = numbers("allowed", 3, 3, 3) > 0
    allowed[:, :, 1] = True
    potentials, transitions = constant("potentials", 3, 3, 3), constant("transitions", 3, 3)
    lengths = tf.constant([3, 1, 2], tf.int64)
    score = crf.crf_multitag_sequence_score(potentials, tf.constant(allowed), lengths, transitions)
    return measure(score, [potentials, transitions])


@suite.program()
def cells(directory):
    transitions, x, state = constant("transitions", 3, 3), constant("x", 2, 3), constant("s", 2, 3)
    pointers, tags = tf.constant([[2, 0, 1], [1, 1, 0]]), tf.constant([[0], [2]])
    return measure(
        [
            crf.CrfForwardRnnCell(transitions)(x, state),
            crf.CrfDecodeForwardRnnCell(transitions)(x, state),
            crf.CrfDecodeBackwardRnnCell(3)(pointers, tags),
        ]
    )


@suite.program()
def agrees_with_every_path(directory):
    lengths = [5, 1, 3, 2, 4]
    potentials, transitions = 3 * numbers("potentials", 5, 5, 3), 3 * numbers("transitions", 3, 3)
    arguments = tf.constant(potentials), tf.constant(transitions), tf.constant(lengths)
    with tf.Session() as session:
        (paths, best), norms = session.run(
            [crf.crf_decode(*arguments), crf.crf_log_norm(arguments[0], arguments[2], arguments[1])]
        )
    for row, length in enumerate(lengths):
        scores = {
            path: potentials[row, range(length), path].sum()
            + transitions[path[:-1], path[1:]].sum()
            for path in itertools.product(range(3), repeat=length)
        }
        winner = max(scores, key=scores.get)
        path, score = crf.viterbi_decode(potentials[row, :length], transitions)
        assert tuple(paths[row, :length]) == tuple(path) == winner
        np.testing.assert_allclose([best[row], score], scores[winner], atol=1e-4)
        np.testing.assert_allclose(norms[row], np.logaddexp.reduce([*scores.values()]), atol=1e-4)
    return paths
