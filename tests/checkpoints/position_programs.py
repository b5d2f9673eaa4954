"""`CheckpointInputPipelineHook`, from the start and from the files that 2.15's hook wrote."""

import tensorflow as tf

from tests.models import make, numbers
from tests.reference.suite import Suite

suite = Suite("position")


def three_more_steps(directory):
    model = make(directory)
    model.train(numbers(), [tf.data.experimental.CheckpointInputPipelineHook(model)], steps=3)
    return model.get_variable_value("w")


suite.add("fresh", lambda directory: [three_more_steps(directory) for _ in range(2)])
suite.add(
    "resumed", lambda directory: [three_more_steps(directory) for _ in range(2)], three_more_steps
)
