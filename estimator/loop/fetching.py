"""`Session.run` through prepared calls, which skip its per-call bookkeeping."""

import functools
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from .._tf.speed import config_of, functions_of, prepare_call
from ..graphs import op_types

Call = Callable[..., list[Any]]

_MOST_PREPARED = 64

# Ops that block, that count on the pool's threads, or whose Python would see the caller's graph.
_NEEDS_POOL = re.compile(
    "PyFunc|Queue|Stage|Barrier|Accumulator|Mutex|Collective|BatchFunction|Parallel.*Dataset"
    "|MapAndBatch|ParseExampleDataset"
)
_STEPS_A_LAP, _LAPS = 10, 14
_SHORT_STEP_SECS = 0.003


def can_run_inline(session: v1.Session) -> bool:
    """Whether the calling thread may run a step's ops by itself."""
    config = config_of(session)
    pools = config.inter_op_parallelism_threads or config.session_inter_op_thread_pool
    if pools or config.operation_timeout_in_ms or config.device_count.get("CPU", 1) > 1:
        return False
    return not any(map(_NEEDS_POOL.search, op_types(session.graph)))


class Race:
    """A prepared call that finds out whether it is faster on the pool or on the calling thread.

    Handing a small op to another thread costs more than running it, but a wide graph gains by it.
    So short steps take laps each way for a while, and then all go the faster way.

    Args:
        session: Where it runs.
        *what: The fetches, ops and feeds, as `prepare_call` takes them.
        steps: Gives the number of steps that a call took, from its results and its feeds.

    Attributes:
        run: Makes the call. It changes, so look it up each time.
    """

    def __init__(
        self, session: v1.Session, *what: Sequence[str], steps: Callable[..., int] = lambda *_: 1
    ) -> None:
        self.run: Call = self._timed
        self._session, self._what, self._steps = session, what, steps
        self._ways: list[Call] = []
        self._laps: list[float] = []
        self._seconds, self._taken = 0.0, 0

    def _timed(self, *feeds: Any) -> list[Any]:
        self._ways = self._ways or [prepare_call(self._session, *self._what)]
        began = time.perf_counter()
        values = self._ways[len(self._laps) % len(self._ways)](*feeds)
        self._seconds += time.perf_counter() - began
        self._taken += self._steps(values, *feeds)
        if self._taken >= _STEPS_A_LAP:
            self._laps.append(self._seconds / self._taken)
            self._seconds, self._taken = 0.0, 0
            if len(self._laps) == _LAPS:
                self._judge()
        return values

    def _judge(self) -> None:
        laps, self._laps = self._laps, []
        if len(self._ways) == 2:
            pooled, inline = min(laps[::2]), min(laps[1::2])  # Other work only ever adds time.
            self.run = self._ways[1 if inline < pooled else 0]
        elif min(laps) < _SHORT_STEP_SECS and can_run_inline(self._session) and self._can_twin():
            self._ways.append(prepare_call(self._session, *self._what, inline=True))
        else:
            self.run = self._ways[0]

    def _can_twin(self) -> bool:
        """Two calls share a graph's random ops, but each starts those in a function afresh."""
        functions = functions_of(self._session.graph)
        called = (f for name, f in functions.items() if "Dataset" not in name)
        return not any("seed2" in node.attr for function in called for node in function.node_def)


class Fetcher:
    """Runs nests of fetches in one session, preparing a call for each distinct set of them."""

    def __init__(self, session: v1.Session) -> None:
        self.session = session
        # The fetches are kept beside their call, so that their ids stay theirs.
        self._calls: dict[tuple[int | str, ...], tuple[Call, list[Any]]] = {}

    def flat(self, fetches: list[Any]) -> Call:
        """Returns a function that lists the values of `fetches`."""
        key = tuple([fetch if isinstance(fetch, str) else id(fetch) for fetch in fetches])
        if key not in self._calls:
            unprepared = functools.partial(self.session.run, fetches)
            if len(self._calls) >= _MOST_PREPARED:
                return unprepared
            self._calls[key] = (self._prepare(fetches) or unprepared, fetches)
        return self._calls[key][0]

    def run(self, fetches: Any) -> Any:
        """The same as `session.run(fetches)`."""
        try:
            leaves = tf.nest.flatten(fetches)
        except (TypeError, ValueError):  # A dict whose keys cannot be sorted, such as tensors.
            return self.session.run(fetches)
        return tf.nest.pack_sequence_as(fetches, self.flat(leaves)())

    def _prepare(self, fetches: Sequence[Any]) -> Call | None:
        """Returns None for what needs `Session.run`: remote sessions, and composite tensors."""
        graph = self.session.graph
        plain = (tf.Tensor, tf.Operation, tf.Variable, str)
        if self.session.sess_str or not all(isinstance(fetch, plain) for fetch in fetches):
            return None
        elements = [graph.as_graph_element(fetch) for fetch in fetches]
        if not elements or not all(map(graph.is_fetchable, elements)):
            return None
        tensors = list(dict.fromkeys(e.name for e in elements if isinstance(e, tf.Tensor)))
        ops = list(dict.fromkeys(e.name for e in elements if isinstance(e, tf.Operation)))
        race = Race(self.session, tensors, ops)
        place = {name: index for index, name in enumerate(tensors)}
        places = [place.get(element.name) for element in elements]

        def fetch() -> list[Any]:
            values = race.run()
            return [None if index is None else values[index] for index in places]

        return fetch
