"""What the programs of recurrent cells, CRFs and decoders measure. Runs on Python 3.7 too."""

import sys
import zlib

import numpy as np
import tensorflow as tf

LENGTHS = [3, 1]
ON_REFERENCE = sys.version_info[:2] == (3, 7)


def numbers(name, *shape):
    """Seeded by the name, so a variable with the wrong name also gets the wrong values."""
    random = np.random.RandomState(zlib.crc32(name.encode()))
    return random.uniform(-1, 1, shape).astype(np.float32)


def constant(name, *shape):
    return tf.constant(numbers(name, *shape))


def of_unknown_size(value, axes=2):
    """`value` as a tensor whose leading `axes` have no static size, as in a real input."""
    shape = list(np.shape(value))
    return tf.placeholder_with_default(value, [None] * axes + shape[axes:])


def weighted_sum(name, array):
    """One number that changes if any element of the array does."""
    return float(np.mean(array * numbers(name, *array.shape), dtype=np.float64))


def measure(outputs, inputs=(), gradients=True):
    """Runs a nest of tensors. Returns its values, static shapes, variables and gradients."""
    tensors = tf.nest.flatten(outputs)
    variables = {variable.op.name: variable for variable in tf.global_variables()}
    sources = dict(variables, **{f"input {index}": x for index, x in enumerate(inputs)})
    slopes = {}
    if gradients and sources:
        floats = [tensor for tensor in tensors if tensor.dtype.is_floating]
        total = tf.add_n([tf.reduce_sum(tf.sin(tensor + 1)) for tensor in floats])
        found = dict(zip(sources, tf.gradients(total, list(sources.values()))))  # noqa: B905
        slopes = {name: tf.convert_to_tensor(x) for name, x in found.items() if x is not None}
    initializers = {name: variable.initializer for name, variable in variables.items()}
    options = tf.ConfigProto()
    options.graph_options.rewrite_options.disable_meta_optimizer = True  # It takes the most time.
    with tf.Session(config=options) as session:
        session.run(initializers)
        initial = session.run(variables)
        fed = {
            initializers[name].inputs[1]: numbers(name, *np.shape(value))
            for name, value in initial.items()
        }
        session.run(initializers, fed)
        values, slopes = session.run([tensors, slopes])
    return {
        "values": [np.ravel(value) for value in values],
        "shapes": [
            f"{tensor.dtype.name} {tensor.shape.as_list() if tensor.shape else None}"
            for tensor in tensors
        ],
        "sizes": [str(np.shape(value)) for value in values],
        "variables": {name: _describe(value) for name, value in initial.items()},
        "gradients": {name: weighted_sum(name, slope) for name, slope in slopes.items()},
    }


def _describe(initial):
    start = f"{np.ravel(initial)[0]:.4f}" if np.ptp(initial) == 0 else "random"
    return f"{np.shape(initial)} from {start}"


def add_cases(suite, cases, run):
    """Adds a program to the suite for each named case, which returns `run(case)`."""
    for name, case in cases.items():
        suite.add(name, lambda directory, case=case: run(case))


def error_of(call, naming):
    """The name of the exception that `call` raises. Here, its message must contain `naming`."""
    try:
        call()
    except Exception as error:
        assert ON_REFERENCE or naming in str(error), error
        return type(error).__name__
    return "no error"
