"""The `estimator` command."""

import importlib.util
import math
import os
import runpy
import sys
from collections.abc import Sequence
from typing import NoReturn

from absl import flags

from . import __version__
from .dropin import SWITCH, install
from .dropin.aliases import release_name

USAGE = """\
usage: estimator run [--legacy] (SCRIPT | -m MODULE) [ARGS ...]
       estimator launch --workers N [--ps M] [--evaluator] [--max-restarts K]
                        [--grace-secs S] [--legacy] (SCRIPT | -m MODULE) [ARGS ...]
       estimator inspect MODEL_DIR [--json]
       estimator --version

  run      Runs a program with tf.estimator in place.
  launch   Runs a program once for each task of a cluster on this machine.
  inspect  Checks the checkpoints and exports in a model directory.

`estimator COMMAND --help` describes the options of a command."""


class UsageError(Exception):
    """The command line is wrong. The message says how."""


def _parse(options: flags.FlagValues, args: Sequence[str], *, anywhere: bool = False) -> list[str]:
    """Reads the options and returns the rest. Unless `anywhere`, they end at the first argument.

    Each command has a `FlagValues` of its own, since the global one belongs to the program run.
    """
    described = [f"  {'-' * min(len(name), 2) + name:<16}{options[name].help}" for name in options]
    for name in [name for name in options if "-" in name]:
        flags.DEFINE_alias(name.replace("-", "_"), name, flag_values=options)
    flags.DEFINE_bool("help", False, "Shows this text.", options, short_name="h")
    options.set_gnu_getopt(anywhere)
    try:
        rest = options(["estimator", *args])[1:]
    except flags.Error as error:
        raise UsageError(error) from error
    if options.help:
        print(USAGE.partition("\n\n")[0], "", *described, sep="\n")
        sys.exit(0)
    return rest


def _parse_program(options: flags.FlagValues, args: Sequence[str]) -> list[str]:
    """`_parse` for the commands that end with a program and its arguments."""
    flags.DEFINE_bool("legacy", False, "Selects Keras 2 and restores moved names.", options)
    flags.DEFINE_bool("m", False, "Runs a module, as `python -m` does.", options)
    program = _parse(options, args)
    if not program:
        raise UsageError("Expected a script, or -m and a module, after the options.")
    if not options.m and not os.path.exists(program[0]):
        raise UsageError(f"The script {program[0]!r} does not exist. For a module, use -m.")
    return program


def _turn_on(legacy: bool) -> None:
    """Turns the drop-in on, in this process and in those that it starts."""
    legacy = legacy or os.environ.get(SWITCH) == "legacy"
    try:
        install(legacy=legacy)
    except ImportError as error:
        sys.exit(f"estimator: {error}")
    os.environ[SWITCH] = "legacy" if legacy else "1"


def _run(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    sys.argv = _parse_program(options, args)
    target = sys.argv[0]
    _turn_on(options.legacy)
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


def _launch(args: Sequence[str]) -> int:
    from .distribute.launcher import launch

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
    program = _parse_program(options, args)
    if options.workers is None:
        raise UsageError("Expected --workers N, the number of tasks that train, before the script.")
    if math.isnan(options.grace_secs):
        raise UsageError("Expected a number of seconds for --grace-secs, received nan.")
    if os.name != "posix":
        sys.exit("estimator: launch needs process groups. Use Linux, macOS or WSL.")
    _turn_on(options.legacy)
    return launch(
        [sys.executable, *(["-m"] if options.m else []), *program],
        workers=options.workers,
        ps=options.ps,
        evaluator=options.evaluator,
        max_restarts=options.max_restarts,
        grace_secs=options.grace_secs,
    )


def _inspect(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Prints the report as JSON.", options)
    folders = _parse(options, args, anywhere=True)
    if len(folders) != 1:
        raise UsageError(f"Expected one model directory, received {folders}.")
    from .report import inspect

    return inspect(folders[0], options.json)


_COMMANDS = {"run": _run, "launch": _launch, "inspect": _inspect}


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Runs the command in `argv`, by default this process's own, and exits with its code."""
    command, *args = (sys.argv[1:] if argv is None else argv) or [""]
    if command in ("-h", "--help", "help", "--version"):
        print(f"tf-estimator-next {__version__}" if command == "--version" else USAGE)
        sys.exit(0)
    try:
        if command not in _COMMANDS:
            raise UsageError(f"Expected one of {', '.join(_COMMANDS)}, received {command!r}.")
        sys.exit(_COMMANDS[command](args))
    except UsageError as error:
        print(f"estimator: {error}", "", USAGE, sep="\n", file=sys.stderr)
        sys.exit(2)
