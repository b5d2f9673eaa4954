"""`Session.run` through prepared calls, which skip its per-call bookkeeping."""

import functools
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import config_of, functions_of, prepare_call
from ..checkpoints.snapshot import holds_a_snapshot
from ..graphs import op_types
from ..spec import Nest

PreparedCall = Callable[..., list[Any]]

# Hooks that fetch something new at every step would otherwise fill the memory with calls.
_MAX_PREPARED_CALLS = 64

# Ops that block, that rely on the pool's threads, or whose Python would see the caller's graph.
_NEEDS_THREAD_POOL = re.compile(
    "PyFunc|Queue|Stage|Barrier|Accumulator|Mutex|Collective|BatchFunction|Parallel.*Dataset"
    "|MapAndBatch|ParseExampleDataset|Horovod"
)
_STEPS_PER_SAMPLE = 10
_SAMPLES_PER_TRIAL = 14
_SHORT_STEP_SECS = 0.003


class Fetcher:
    """Runs fetches in one session, and prepares a call for each distinct list of them."""

    def __init__(self, session: v1.Session) -> None:
        self.session = session
        # The fetches are stored beside their call, so that no other object can get their ids.
        self._calls: dict[tuple[int | str, ...], tuple[PreparedCall, list[Nest]]] = {}

    def prepared(self, fetches: list[Nest]) -> PreparedCall:
        """Returns a function that lists the values of `fetches`."""
        key = tuple([fetch if isinstance(fetch, str) else id(fetch) for fetch in fetches])
        if key not in self._calls:
            unprepared = functools.partial(self.session.run, fetches)
            if len(self._calls) >= _MAX_PREPARED_CALLS:
                return unprepared
            self._calls[key] = (self._prepare(fetches) or unprepared, fetches)
        return self._calls[key][0]

    def run(self, fetches: Nest) -> Nest:
        """The same as `session.run(fetches)`."""
        leaves: list[Nest] = []

        def collect(leaf: Nest) -> Nest:
            leaves.append(leaf)
            return leaf

        try:
            _map_leaves(collect, fetches)
        except (TypeError, ValueError):  # It holds a mapping whose keys cannot be sorted.
            return self.session.run(fetches)
        values = iter(self.prepared(leaves)())
        return _map_leaves(lambda _: next(values), fetches)

    def _prepare(self, fetches: Sequence[Nest]) -> PreparedCall | None:
        """Returns None for what needs `Session.run`: composite tensors, for instance."""
        graph = self.session.graph
        plain = (tf.Tensor, tf.Operation, tf.Variable, str)
        if not all(isinstance(fetch, plain) for fetch in fetches):
            return None
        elements = [graph.as_graph_element(fetch) for fetch in fetches]
        if not elements or not all(map(graph.is_fetchable, elements)):
            return None
        tensors = list(dict.fromkeys(e.name for e in elements if isinstance(e, tf.Tensor)))
        ops = list(dict.fromkeys(e.name for e in elements if isinstance(e, tf.Operation)))
        tuner = ExecutorTuner(self.session, tensors, ops)
        index_of = {name: index for index, name in enumerate(tensors)}
        indices = [index_of.get(element.name) for element in elements]

        def fetch() -> list[Any]:
            values = tuner.run()
            return [None if index is None else values[index] for index in indices]

        return fetch


def _map_leaves(fn: Callable[[Nest], Nest], nest: Nest) -> Nest:
    """`tf.nest.map_structure`, which by itself can take as long as a small model's step."""
    kind = type(nest)
    if kind is list or kind is tuple:
        return kind([_map_leaves(fn, item) for item in nest])
    if kind is dict:
        return {key: _map_leaves(fn, item) for key, item in nest.items()}
    return tf.nest.map_structure(fn, nest) if tf.nest.is_nested(nest) else fn(nest)


class ExecutorTuner:
    """A prepared call that finds out whether it is faster on the thread pool or inline.

    Handing a small op to another thread costs more than running it, but a wide graph gains by it.
    A first trial times the call on the pool. If its steps are short, a second trial alternates
    between the pool and the calling thread, and the faster of the two is used from then on.

    Args:
        session: Where the call runs.
        tensors: The names of the tensors to fetch.
        ops: The names of the ops to run.
        feeds: The names of the tensors to feed.
        count_steps: Gives the number of steps that a call took, from its results and its feeds.

    Attributes:
        run: Makes the call. It is replaced when tuning ends, so look it up each time.
    """

    def __init__(
        self,
        session: v1.Session,
        tensors: Sequence[str],
        ops: Sequence[str],
        feeds: Sequence[str] = (),
        count_steps: Callable[..., int] = lambda *_: 1,
    ) -> None:
        self.run: PreparedCall = self._run_and_time
        self._session = session
        self._prepare = functools.partial(prepare_call, session, tensors, ops, feeds)
        self._count_steps = count_steps
        self._candidates: list[PreparedCall] = []  # The pooled call, and later the inline one.
        self._secs_per_step: list[float] = []
        self._sample_secs, self._sample_steps = 0.0, 0

    def _run_and_time(self, *feeds: np.ndarray) -> list[Any]:
        self._candidates = self._candidates or [self._prepare()]
        call = self._candidates[len(self._secs_per_step) % len(self._candidates)]
        began = time.perf_counter()
        values = call(*feeds)
        self._sample_secs += time.perf_counter() - began
        self._sample_steps += self._count_steps(values, *feeds)
        if self._sample_steps >= _STEPS_PER_SAMPLE:
            self._secs_per_step.append(self._sample_secs / self._sample_steps)
            self._sample_secs, self._sample_steps = 0.0, 0
            if len(self._secs_per_step) == _SAMPLES_PER_TRIAL:
                self._end_trial()
        return values

    def _end_trial(self) -> None:
        # Other work on the machine only ever adds time, so the fastest sample is the best measure.
        samples, self._secs_per_step = self._secs_per_step, []
        if len(self._candidates) == 2:
            pooled, inline = min(samples[::2]), min(samples[1::2])
            self.run = self._candidates[1 if inline < pooled else 0]
        elif (
            min(samples) < _SHORT_STEP_SECS
            and can_run_inline(self._session)
            and not _has_random_function(self._session.graph)
        ):
            self._candidates.append(self._prepare(inline=True))
        else:
            self.run = self._candidates[0]


def can_run_inline(session: v1.Session) -> bool:
    """Whether the calling thread may run a step's ops by itself, without the thread pool."""
    config = config_of(session)
    pools = config.inter_op_parallelism_threads or config.session_inter_op_thread_pool
    if session.sess_str:
        return False  # A server always runs a step on its pool.
    if pools or config.operation_timeout_in_ms or config.device_count.get("CPU", 1) > 1:
        return False
    types = op_types(session.graph, except_for=holds_a_snapshot)
    return not any(map(_NEEDS_THREAD_POOL.search, types))


def _has_random_function(graph: tf.Graph) -> bool:
    """Whether the model calls a function that draws random numbers.

    A second prepared call would restart such a function from its seed, and so change the results.
    Random ops outside of functions are shared by all calls.
    """
    functions = (body for name, body in functions_of(graph).items() if "Dataset" not in name)
    return any("seed2" in node.attr for function in functions for node in function.node_def)
