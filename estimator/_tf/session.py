"""Private names behind sessions, scaffolds and summaries."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeAlias

import tensorflow as tf
from tensorflow.python.ops import summary_ops_v2
from tensorflow.python.training import device_setter, evaluation, training_util
from tensorflow.python.util import function_utils

# Programs depend on its exact reading of partials, callable objects and decorated functions.
fn_args = function_utils.fn_args

# The op types that belong on a parameter server.
PS_OPS = device_setter.STANDARD_PS_OPS

# The collection in which TensorFlow's hooks look for a tensor that reads the global step.
GLOBAL_STEP_READ = training_util.GLOBAL_STEP_READ_KEY

# The variable that counts evaluation steps, which a model_fn or a hook may already have made.
get_or_create_eval_step = evaluation._get_or_create_eval_step

# The hook that stops an evaluation after some steps. TensorFlow's own evaluation loop, which
# subclasses of Estimator call, recognizes no other class.
StopAfterNEvalsHook: TypeAlias = evaluation._StopAfterNEvalsHook

# The writer, default step and on/off switch of `tf.summary`. The public setters need a real
# writer, and so would put one into every graph.
summary_state = summary_ops_v2._summary_state


def evaluation_limit(hook: StopAfterNEvalsHook) -> int | None:
    """The number of steps after which the hook stops an evaluation."""
    return hook._num_evals


def user_init_fn(scaffold: tf.compat.v1.train.Scaffold) -> Callable[..., None] | None:
    """The `init_fn` as it was given. The public one is already bound to its scaffold."""
    return scaffold._user_init_fn


def add_control_input(op: tf.Operation, before: tf.Operation) -> None:
    """Makes an existing op wait for another."""
    op._add_control_input(before)


@contextlib.contextmanager
def reopened(graph: tf.Graph) -> Iterator[None]:
    """Makes a graph the default and lets ops be added to it, even once it is finalized."""
    finalized = graph.finalized
    graph._unsafe_unfinalize()
    try:
        with graph.as_default():
            yield
    finally:
        if finalized:
            graph.finalize()


class LazySummaryWriter(tf.summary.SummaryWriter):
    """A `tf.summary` writer that asks for its handle only when a summary op needs it."""

    def __init__(self, handle: Callable[[], tf.Tensor]) -> None:
        self._handle = handle

    @property
    def _resource(self) -> tf.Tensor:
        return self._handle()

    def flush(self) -> tf.Operation:
        return tf.raw_ops.FlushSummaryWriter(writer=self._resource)
