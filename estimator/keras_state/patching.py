"""Which graphs are being built, and how a Keras method comes to act differently in them alone."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from .._tf import keras as private
from .ordering import ProgramOrder, new_ops, writes_among


class _Thread(threading.local):
    """Where one thread stands in a build. Under a strategy each replica has a thread."""

    stage = ""  # "input" or "model": each draws its seeds from a sequence of its own.
    seeds_drawn = 0
    mode: str | None = None
    steps: list | None = None  # The optimizer steps of the innermost `model_fn` call.
    outer_name_scope = ""  # TensorFlow's, from before Keras opened any.
    doing: str | None = None  # "build" or "call", for the innermost layer or metric.
    by_value = False  # Whether `==` compares values, though `doing` may be None.
    dividing = False  # Whether Keras 3 divides its losses by the number of replicas.


class Build:
    """What is known about Keras in one graph while it is being built."""

    def __init__(self, graph: tf.Graph) -> None:
        self.graph = graph
        self.thread = _Thread()
        self.order = ProgramOrder(self._run_after)
        self.setup_ops: set[tf.Operation] = set()  # Made by a layer's `build`, so in no step.
        self.applying = False  # Whether the replicas are inside an optimizer's step.
        self.minimizes_mean = False  # Whether a gradient was taken of a Keras 3 mean loss.
        self.at_end = contextlib.ExitStack()
        state = private.thread_state()
        self._settings = {key: state[key] for key in private.SETTING_ENTRIES if key in state}

    def _run_after(self, op: tf.Operation, earlier: tf.Operation) -> None:
        if op.type == "While" and op.graph is self.graph:
            # Its gradient gives a loop more inputs, and none may follow a control input.
            self.at_end.callback(private.run_after, op, earlier)
        else:
            private.run_after(op, earlier)

    @contextlib.contextmanager
    def at(self, **position: Any) -> Iterator[None]:
        """Sets attributes of `thread` for a while."""
        previous = {name: getattr(self.thread, name) for name in position}
        vars(self.thread).update(position)
        try:
            yield
        finally:
            vars(self.thread).update(previous)

    @contextlib.contextmanager
    def calling(self, gates: list[tf.Operation]) -> Iterator[list[tf.Operation]]:
        """Spans a call of a layer or metric. On leaving, its writes are in the list it yields."""
        writes: list[tf.Operation] = []
        # A `merge_call` lets other replicas add their ops meanwhile, under other names.
        prefix = f"{tf.get_current_name_scope()}/"
        with self.at(doing="call"), new_ops() as ops:
            yield writes
        ops = [op for op in ops if op not in self.setup_ops and op.name.startswith(prefix)]
        if self.thread.doing is None:  # Only the outermost call sees the whole order.
            self.order.add(ops, gates)
        writes += writes_among(ops)

    @contextlib.contextmanager
    def fresh_thread(self, stage: str) -> Iterator[None]:
        """Starts Keras 3's names and seeds anew, so that every graph and replica gets the same."""
        state = private.thread_state()
        previous = {key: state.pop(key, None) for key in private.GRAPH_ENTRIES}
        for key, value in self._settings.items():
            state.setdefault(key, value)
        try:
            with self.at(stage=stage, seeds_drawn=0):
                yield
        finally:
            private.thread_state().update(previous)

    @contextlib.contextmanager
    def model_call(self, mode: str) -> Iterator[list]:
        """Spans one `model_fn` call. Yields the list that collects its optimizer steps."""
        steps: list = []
        nested = self.thread.stage == "model"
        names = contextlib.nullcontext() if nested else self.fresh_thread("model")
        with names, self.at(mode=mode, steps=steps):
            yield steps


_builds: dict[tf.Graph, Build] = {}


@contextlib.contextmanager
def building(graph: tf.Graph) -> Iterator[Build]:
    if graph in _builds:
        yield _builds[graph]
        return
    _builds[graph] = Build(graph)
    try:
        with _builds[graph].at_end:
            yield _builds[graph]
    finally:
        del _builds[graph]


def current_build() -> Build | None:
    """The build that this thread's default graph belongs to, if any."""
    if not _builds or tf.executing_eagerly():
        return None
    graph = tf.compat.v1.get_default_graph()
    while graph not in _builds and graph.building_function:
        graph = graph.outer_graph
    return _builds.get(graph)


def diverted(original: Callable, handler: Callable) -> Callable:
    """`original`, except that during a build it is `handler(build, original, ...)`."""

    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        if build := current_build():
            return handler(build, original, *args, **kwargs)
        return original(*args, **kwargs)

    # Keras reads arguments with `getfullargspec`, which does not look through `wraps`.
    vars(method)["__signature__"] = inspect.signature(original)
    return method


def intercept(owner: Any, name: str, handler: Callable) -> None:
    """Diverts a method or function, or the setter of a property."""
    original = getattr(owner, name)
    if isinstance(original, property):
        setattr(owner, name, original.setter(diverted(original.__set__, handler)))
    else:
        setattr(owner, name, diverted(original, handler))


class ImportWatcher:
    """Calls a function once for each of some packages, as soon as it is imported."""

    def __init__(self, actions: dict[str, Callable[[], None]]) -> None:
        self._pending = actions
        self._searching: set[str] = set()
        self._lock = threading.RLock()

    def start(self) -> None:
        for name in self._pending.copy().keys() & sys.modules.keys():
            if sys.modules[name] is not None:
                importlib.import_module(name)  # Waits, if another thread is halfway through it.
                self._act(name)
        with self._lock:
            if self._pending and self not in sys.meta_path:
                sys.meta_path.insert(0, self)

    def _act(self, name: str) -> None:
        with self._lock:
            if name in self._pending:
                self._pending[name]()
                del self._pending[name]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._pending or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._searching.remove(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # Zipped packages share one loader.
                    self._act(name)

            spec.loader.exec_module = exec_module
        return spec
