"""`Session.run` through prepared calls, which skip its per-call bookkeeping."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .._tf.session import prepare_call

v1 = tf.compat.v1

_MOST_PREPARED = 64


class Fetcher:
    """Runs nests of fetches in one session, preparing a call for each distinct set of them."""

    def __init__(self, session: v1.Session) -> None:
        self._session = session
        # The fetches are kept beside their call, so that their ids stay theirs.
        self._calls: dict[tuple[int | str, ...], tuple[Callable[[], Any], list[Any]]] = {}

    def flat(self, fetches: Sequence[Any]) -> Callable[[], list[Any]]:
        """Returns a function that lists the values of `fetches`."""
        return self._prepare(fetches) or functools.partial(self._session.run, list(fetches))

    def run(self, fetches: Any) -> Any:
        """The same as `session.run(fetches)`."""
        try:
            leaves = tf.nest.flatten(fetches)
        except (TypeError, ValueError):  # A dict whose keys cannot be sorted, such as tensors.
            return self._session.run(fetches)
        key = tuple([leaf if isinstance(leaf, str) else id(leaf) for leaf in leaves])
        if key not in self._calls:
            if len(self._calls) >= _MOST_PREPARED:
                return self._session.run(fetches)
            self._calls[key] = (self.flat(leaves), leaves)
        return tf.nest.pack_sequence_as(fetches, self._calls[key][0]())

    def _prepare(self, fetches: Sequence[Any]) -> Callable[[], list[Any]] | None:
        """Returns None for what needs `Session.run`: remote sessions, and composite tensors."""
        graph = self._session.graph
        plain = (tf.Tensor, tf.Operation, tf.Variable, str)
        if self._session.sess_str or not all(isinstance(fetch, plain) for fetch in fetches):
            return None
        elements = [graph.as_graph_element(fetch) for fetch in fetches]
        if not elements or not all(map(graph.is_fetchable, elements)):
            return None
        tensors = list(dict.fromkeys(e.name for e in elements if isinstance(e, tf.Tensor)))
        ops = list(dict.fromkeys(e.name for e in elements if isinstance(e, tf.Operation)))
        call = prepare_call(self._session, tensors, ops)
        place = {name: index for index, name in enumerate(tensors)}
        places = [place.get(element.name) for element in elements]

        def fetch() -> list[Any]:
            values = call()
            return [None if index is None else values[index] for index in places]

        return fetch
