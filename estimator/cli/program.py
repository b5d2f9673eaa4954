"""What `estimator run` and `estimator launch` share: naming a program, and the drop-in's mode."""

import os
import sys
from collections.abc import Sequence

from absl import flags

from ..dropin import SWITCH, install
from .options import UsageError, parse


def parse_program(options: flags.FlagValues, args: Sequence[str], usage: str) -> list[str]:
    """`parse` for the commands that end with a program and its arguments."""
    flags.DEFINE_bool("legacy", False, "Selects Keras 2 and restores moved names.", options)
    flags.DEFINE_bool("m", False, "Runs a module, as `python -m` does.", options)
    program = parse(options, args, usage)
    if not program:
        raise UsageError("Expected a script, or -m and a module, after the options.")
    if not options.m and not os.path.exists(program[0]):
        raise UsageError(f"The script {program[0]!r} does not exist. For a module, use -m.")
    return program


def turn_on(legacy: bool) -> None:
    """Turns the drop-in on, in this process and in those that it starts."""
    legacy = legacy or os.environ.get(SWITCH) == "legacy"
    try:
        install(legacy=legacy)
    except ImportError as error:
        sys.exit(f"estimator: {error}")
    os.environ[SWITCH] = "legacy" if legacy else "1"
