"""Runs a program with tf.estimator in place."""

import importlib.util
import os
import runpy
import sys
from collections.abc import Sequence

from absl import flags

from ..dropin.aliases import release_name
from .options import UsageError
from .program import parse_program, turn_on

USAGE = "estimator run [--legacy | --tf1] (SCRIPT | -m MODULE) [ARGS ...]"


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    sys.argv = parse_program(options, args, USAGE)
    target = sys.argv[0]
    turn_on(options)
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
