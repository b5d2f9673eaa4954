"""What the patches share about a graph while it is being built."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import tensorflow as tf

from .._tf import keras as private
from .ordering import ProgramOrder, new_ops, writes_among

Stage = Literal["input", "model"]


@dataclasses.dataclass
class OptimizerStep:
    """One application of gradients by a Keras optimizer, on all replicas.

    Attributes:
        done: An op that runs the whole step.
        first_write: For each variable's handle, the first op of the step that writes to it.
        was_returned: Whether the program was given a tensor that runs the step.
    """

    done: tf.Operation
    first_write: dict[tf.Operation, tf.Operation]
    was_returned: bool = False

    def write_after_reads(self, ops: Iterable[tf.Operation]) -> None:
        """Makes the reads among `ops` that precede this step in the program see the old values."""
        for op in ops:
            if op.type == "ReadVariableOp" and (write := self.first_write.get(op.inputs[0].op)):
                private.run_after(write, op)


class ThreadState(threading.local):
    """What one thread is doing in a build. Under a strategy, each replica has its own thread.

    Attributes:
        stage: Whether the `input_fn` or the `model_fn` is running. Each has a sequence of seeds.
        seeds_drawn: How many seeds of that sequence have been used.
        mode: The mode of the innermost `model_fn` call.
        optimizer_steps: The steps that the innermost `model_fn` call has made.
        outer_name_scope: TensorFlow's name scope as it was before Keras opened any.
        layer_method: Which method of the innermost layer or metric is running.
        compares_values: Whether `==` compares values although no such method is running.
        keras_divides_loss: Whether Keras 3 may divide its losses by the number of replicas.
        gradients_are_final: Whether an optimizer's gradients are already divided as they must be.
        uses_averages: Whether the averages of an optimizer with `use_ema` are put to use.
    """

    stage: Stage | None = None
    seeds_drawn = 0
    mode: str | None = None
    optimizer_steps: list[OptimizerStep] | None = None
    outer_name_scope = ""
    layer_method: Literal["build", "call"] | None = None
    compares_values = False
    keras_divides_loss = False
    gradients_are_final = False
    uses_averages = False


class GraphBuild:
    """The state of Keras in one graph, from the start of its `graph_scope` to the end.

    Attributes:
        graph: The graph being built.
        thread: The part of the state that each thread has for itself.
        setup_ops: The ops that a layer's `build` made. They are not part of a training step.
        in_optimizer_step: Whether the replicas are inside a Keras optimizer's step.
        minimizes_mean_loss: Whether a gradient was taken of a Keras 3 loss that is a mean.
        initial_arrays: The arrays that became initial values of Keras 2 weights, by variable name.
        at_end: Callbacks to run when the graph is complete.
    """

    def __init__(self, graph: tf.Graph) -> None:
        self.graph = graph
        self.thread = ThreadState()
        self.setup_ops: set[tf.Operation] = set()
        self.in_optimizer_step = False
        self.minimizes_mean_loss = False
        self.initial_arrays: dict[str, np.ndarray] = {}
        self.at_end = contextlib.ExitStack()
        self._order = ProgramOrder(self._run_after)
        state = private.thread_state()
        self._settings = {key: state[key] for key in private.SETTING_ENTRIES if key in state}

    @contextlib.contextmanager
    def thread_state(self, **values: object) -> Iterator[None]:
        """Sets attributes of `thread` for the length of a `with` block."""
        previous = {name: getattr(self.thread, name) for name in values}
        vars(self.thread).update(values)
        try:
            yield
        finally:
            vars(self.thread).update(previous)

    @contextlib.contextmanager
    def fresh_names_and_seeds(self, stage: Stage) -> Iterator[None]:
        """Restarts Keras 3's automatic names and seeds, so every graph and replica gets the same.

        A replica's thread also gets the user's settings, such as the dtype policy.
        """
        state = private.thread_state()
        previous = {key: state.pop(key, None) for key in private.GRAPH_ENTRIES}
        for key, value in self._settings.items():
            state.setdefault(key, value)
        try:
            with self.thread_state(stage=stage, seeds_drawn=0):
                yield
        finally:
            private.thread_state().update(previous)

    @contextlib.contextmanager
    def model_fn_call(self, mode: str) -> Iterator[list[OptimizerStep]]:
        """Surrounds one call of a `model_fn`. Yields the list that collects its optimizer steps."""
        steps: list[OptimizerStep] = []
        # A model_fn that calls another continues its names, so that the two do not collide.
        is_nested = self.thread.stage == "model"
        names = contextlib.nullcontext() if is_nested else self.fresh_names_and_seeds("model")
        with names, self.thread_state(mode=mode, optimizer_steps=steps):
            yield steps

    @contextlib.contextmanager
    def layer_call(self, prerequisites: list[tf.Operation]) -> Iterator[list[tf.Operation]]:
        """Surrounds the call of a layer or metric, and puts its reads and writes in order.

        Args:
            prerequisites: The ops that must finish before any write.

        Yields:
            A list that holds the call's writes once the `with` block has ended.
        """
        writes: list[tf.Operation] = []
        # During a `merge_call` other replicas add their ops too. Their name scopes differ.
        scope = f"{tf.get_current_name_scope()}/"
        with self.thread_state(layer_method="call"), new_ops() as ops:
            yield writes
        own_ops = [op for op in ops if op not in self.setup_ops and op.name.startswith(scope)]
        if self.thread.layer_method is None:  # The outermost call orders the inner ones' ops too.
            self._order.add(own_ops, prerequisites)
        writes += writes_among(own_ops)

    def _run_after(self, op: tf.Operation, earlier: tf.Operation) -> None:
        if op.type == "While" and op.graph is self.graph:
            # Taking a loop's gradient appends inputs to it, which fails once it has a control
            # input. So the control input is added last.
            self.at_end.callback(private.run_after, op, earlier)
        else:
            private.run_after(op, earlier)


_builds: dict[tf.Graph, GraphBuild] = {}


@contextlib.contextmanager
def building(graph: tf.Graph) -> Iterator[GraphBuild]:
    """Registers `graph` as being built. A nested call gets the same build."""
    if graph in _builds:
        yield _builds[graph]
        return
    build = _builds[graph] = GraphBuild(graph)
    try:
        with build.at_end:
            yield build
    finally:
        del _builds[graph]


def current_build() -> GraphBuild | None:
    """The build that this thread's default graph belongs to, if there is one."""
    if not _builds or tf.executing_eagerly():
        return None
    graph = tf.compat.v1.get_default_graph()
    while graph not in _builds and graph.building_function:
        graph = graph.outer_graph
    return _builds.get(graph)


def with_thread_state(**values: object) -> contextlib.AbstractContextManager[None]:
    """Calls `thread_state` on the current build. Without a build, the context does nothing."""
    build = current_build()
    return build.thread_state(**values) if build else contextlib.nullcontext()
