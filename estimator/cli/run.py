"""Runs a program with tf.estimator in place."""

import atexit
import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

from absl import flags

from ..dropin.aliases import release_name
from ..loop import profiling
from .options import UsageError
from .program import parse_program, turn_on

USAGE = "estimator run [--legacy | --tf1] [--profile] (SCRIPT | -m MODULE) [ARGS ...]"


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    sys.argv = parse_program(options, args, USAGE)
    target = sys.argv[0]
    turn_on(options)
    if options.profile:
        atexit.register(_say_if_nothing_was_profiled)
    release_name("estimator")  # `python -m estimator` took it, and the program may have its own.
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = os.getcwd() if options.m else os.path.dirname(os.path.realpath(target))
    if options.m:
        if not importlib.util.find_spec(target.partition(".")[0]):
            raise UsageError(f"No module named {target!r} is in this folder or installed.")
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(os.path.abspath(target), run_name="__main__")
    return 0


def _say_if_nothing_was_profiled() -> None:
    if not profiling.calls_by_model_dir:
        print(
            "estimator: --profile reports on `Estimator.train`, and no training ran in this "
            "process. If a checkpoint has already reached `max_steps`, use another `model_dir`.",
            file=sys.stderr,
        )
