"""Progress bars, for a terminal or a notebook."""

import sys
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .runner import Duty

_REDRAW_SECS = 0.1


def someone_watches() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


class ProgressBar(Duty):
    """Shows the step, the loss, the speed and the time left. Use it as a context manager.

    Args:
        title: What is being done.
        read: Returns the current step, the last step if it is known, and the loss if it is.
    """

    def __init__(self, title: str, read: Callable[[], tuple[int, int | None, Any]]) -> None:
        self._title = title
        self._read = read
        self._bar: Any = None
        self._next_redraw = 0.0

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._draw()
            self._bar.close()

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        import tqdm  # Most runs have nobody watching, and need not import it.

        class Bar(tqdm.tqdm):
            monitor_interval = 0  # No thread that outlives the run.

        if self._bar is None:
            step, last_step, _ = self._read()
            self._bar = Bar(
                desc=self._title, initial=step, total=last_step, unit="step", mininterval=0
            )

    def due(self) -> bool:
        return time.monotonic() >= self._next_redraw

    def after_run(self, run_context: object, run_values: object) -> None:
        self._next_redraw = time.monotonic() + _REDRAW_SECS
        self._draw()

    def _draw(self) -> None:
        step, _, loss = self._read()
        if loss is not None:
            self._bar.set_postfix_str(f"loss={loss:.4g}", refresh=False)
        self._bar.update(step - self._bar.n)
