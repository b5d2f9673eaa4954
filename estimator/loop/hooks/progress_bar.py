"""Progress bars, for a terminal or a notebook."""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from .base import ScheduledHook

_REDRAW_SECS = 0.1


def is_interactive() -> bool:
    """Whether output goes to a terminal or a notebook."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or bool(getattr(sys.stderr, "isatty", bool)())


class ProgressBarHook(ScheduledHook):
    """Shows the step, the loss, the speed and the time left. Use it as a context manager.

    Args:
        title: What is being done.
        read_progress: Returns the current step, and the last step and the loss if they are known.
    """

    def __init__(
        self, title: str, read_progress: Callable[[], tuple[int, int | None, np.floating | None]]
    ) -> None:
        self._title = title
        self._read_progress = read_progress
        self._bar: Any = None
        self._next_redraw = 0.0

    def __enter__(self) -> "ProgressBarHook":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._draw()
            self._bar.close()

    def after_create_session(self, session: tf.compat.v1.Session, coord: object) -> None:
        import tqdm  # Imported here, because most runs show no bar.

        class Bar(tqdm.tqdm):
            monitor_interval = 0  # Otherwise tqdm starts a thread that outlives the run.

        if self._bar is None:
            step, last_step, _ = self._read_progress()
            self._bar = Bar(
                desc=self._title, initial=step, total=last_step, unit="step", mininterval=0
            )

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_redraw

    def after_run(self, run_context: object, run_values: object) -> None:
        self._next_redraw = time.monotonic() + _REDRAW_SECS
        self._draw()

    def _draw(self) -> None:
        step, _, loss = self._read_progress()
        if loss is not None:
            self._bar.set_postfix_str(f"loss={loss:.4g}", refresh=False)
        self._bar.update(step - self._bar.n)
