"""Runs a program once for each task of a cluster on this machine."""

import math
import os
import sys
from collections.abc import Sequence

from absl import flags

from .options import UsageError
from .program import parse_program, turn_on

USAGE = """estimator launch --workers N [--ps M] [--evaluator] [--max-restarts K]
                        [--grace-secs S] [--legacy | --tf1] [--profile]
                        (SCRIPT | -m MODULE) [ARGS ...]"""


def main(args: Sequence[str]) -> int:
    from ..distribute.launcher import launch

    options = flags.FlagValues()
    for name, default, least, text in [
        ("workers", None, 1, "How many tasks train. The first is the chief."),
        ("ps", 0, 0, "How many parameter servers there are (default 0)."),
        ("max-restarts", 0, 0, "How often a failure restarts the whole group (default 0)."),
    ]:
        flags.DEFINE_integer(name, default, text, lower_bound=least, flag_values=options)
    flags.DEFINE_bool("evaluator", False, "Adds an evaluator.", options)
    text = "Seconds that a task gets to save and exit before it is killed (default 30)."
    flags.DEFINE_float("grace-secs", 30, text, lower_bound=0, flag_values=options)
    program = parse_program(options, args, USAGE)
    if options.workers is None:
        raise UsageError("Expected --workers N, the number of tasks that train, before the script.")
    if math.isnan(options.grace_secs):
        raise UsageError("Expected a number of seconds for --grace-secs, received nan.")
    if os.name != "posix":
        sys.exit("estimator: launch needs process groups. Use Linux, macOS or WSL.")
    turn_on(options)
    return launch(
        [sys.executable, *(["-m"] if options.m else []), *program],
        workers=options.workers,
        ps=options.ps,
        evaluator=options.evaluator,
        max_restarts=options.max_restarts,
        grace_secs=options.grace_secs,
    )
