"""Puts `tf.estimator` and the old module paths in place, with no change to TensorFlow's files.

This file runs at every start of Python. All it does then is to wait for TensorFlow's import.
"""

import os
import sys

SWITCH = "ESTIMATOR_DROPIN"


class _Sentry:
    """An import finder that stands in for the real one until a program asks for TensorFlow."""

    def find_spec(self, name, path=None, target=None):  # type: ignore[no-untyped-def]
        if name not in ("tensorflow", "tensorflow_estimator"):
            return None
        from .finder import FINDER

        # Swapped in place: the import system is walking this list.
        sys.meta_path[:] = [FINDER if finder is self else finder for finder in sys.meta_path]
        return FINDER.find_spec(name, path, target)


_SENTRY = _Sentry()


def start_up() -> None:
    """What the `.pth` file calls."""
    setting = os.environ.get(SWITCH, "").lower()
    if setting not in ("0", "false", "no", "off"):
        install(legacy=setting == "legacy", tf1=setting == "tf1")


def install(*, legacy: bool = False, tf1: bool = False) -> None:
    """Turns the drop-in on by hand, before or after TensorFlow is imported.

        import estimator
        estimator.install()

    A second call changes nothing, and the built-in `tf.estimator` of TensorFlow 2.15 or older
    is left alone.

    Args:
        legacy: Also makes `tf.keras` Keras 2, and restores moved names that packages of the
            Estimator era use. Call it before the program first uses `tf.keras`.
        tf1: Gives the program, its TensorFlow 1 packages and its child processes the API and
            behavior of TensorFlow 1.15, with `tf.contrib`. It includes `legacy`.

    Raises:
        ImportError: `legacy` or `tf1` is true, and `tf-keras` is not installed.
        RuntimeError: `legacy` or `tf1` is true, and `tf.keras` has been used as Keras 3.
    """
    if legacy or tf1:
        from . import legacy as legacy_mode

        legacy_mode.enable()
    if legacy or tf1 or "tensorflow" in sys.modules or f"{__name__}.finder" in sys.modules:
        from .finder import FINDER

        sys.meta_path[:] = [FINDER, *(f for f in sys.meta_path if f not in (FINDER, _SENTRY))]
        FINDER.catch_up()
    elif _SENTRY not in sys.meta_path:
        sys.meta_path.insert(0, _SENTRY)
    if tf1:
        from ..tf1 import imports

        imports.enable()
        os.environ[SWITCH] = "tf1"
