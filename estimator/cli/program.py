"""What `estimator run` and `estimator launch` share: naming a program, and how to run it."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence

from absl import flags

from ..dropin import SWITCH, install
from ..loop import profiling
from .options import UsageError, parse


def parse_program(options: flags.FlagValues, args: Sequence[str], usage: str) -> list[str]:
    """`parse` for the commands that end with a program and its arguments."""
    flags.DEFINE_bool("legacy", False, "Selects Keras 2 and restores moved names.", options)
    flags.DEFINE_bool(
        "tf1", False, "Gives the program TensorFlow 1.15's API and tf.contrib.", options
    )
    flags.DEFINE_bool("profile", False, "Reports where the time of training goes.", options)
    flags.DEFINE_bool("m", False, "Runs a module, as `python -m` does.", options)
    program = parse(options, args, usage)
    if not program:
        raise UsageError("Expected a script, or -m and a module, after the options.")
    if not options.m and not os.path.exists(program[0]):
        program[0] = _installed_script(program[0])
    return program


def _installed_script(name: str) -> str:
    """The path of a Python script that a package installed as a command, such as `t2t-trainer`."""
    path = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if path:
        with open(path, "rb") as file:
            if file.read(2) == b"#!" and b"python" in file.read(500):
                return path
    raise UsageError(f"The script {name!r} does not exist. For a module, use -m.")


def turn_on(options: flags.FlagValues) -> None:
    """Turns on the drop-in and any profiling, in this process and in those that it starts."""
    inherited = os.environ.get(SWITCH, "").lower()
    tf1 = options.tf1 or inherited == "tf1"
    legacy = options.legacy or inherited == "legacy"
    try:
        install(legacy=legacy, tf1=tf1)
    except ImportError as error:
        sys.exit(f"estimator: {error}")
    os.environ[SWITCH] = "tf1" if tf1 else "legacy" if legacy else "1"
    if options.profile:
        os.environ[profiling.SWITCH] = "1"
