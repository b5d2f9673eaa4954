"""Wrappers that change one method of a session. Each still passes for a `Session`."""

import contextlib
from collections.abc import Callable
from typing import Any

import wrapt
from tensorflow.compat import v1

from ..spec import Nest


class WatchedSession(wrapt.ObjectProxy):
    """Calls `before_run(fetches)` before each run of the session."""

    def __init__(self, session: v1.Session, before_run: Callable[[Nest], None]) -> None:
        super().__init__(session)
        self._self_before_run = before_run  # wrapt stores names with this prefix on the wrapper.

    def run(self, fetches: Nest, *args: Any, **kwargs: Any) -> Nest:
        self._self_before_run(fetches)
        return self.__wrapped__.run(fetches, *args, **kwargs)

    def as_default(self) -> contextlib.AbstractContextManager[v1.Session]:
        """Makes the wrapper the default session, so that it also sees `Tensor.eval`."""
        return v1.Session.as_default(self)


class UnclosableSession(wrapt.ObjectProxy):
    """Ignores `close`, so that the session outlives the `MonitoredSession` that uses it."""

    def close(self) -> None:
        pass
