"""The `estimator` command.

Each subcommand is a module with a one-line docstring, a `USAGE` text and `main(args)`, which
returns the exit code. These modules import TensorFlow only inside `main`, so help is instant.
"""

import sys
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from . import check, diff, inspect, launch, predict, run
from .options import UsageError

_COMMANDS = {
    "run": run,
    "check": check,
    "launch": launch,
    "inspect": inspect,
    "diff": diff,
    "predict": predict,
}

USAGE = "\n".join(
    [
        "usage: " + "\n       ".join(command.USAGE for command in _COMMANDS.values()),
        "       estimator --version",
        "",
        *(f"  {name:<9}{command.__doc__}" for name, command in _COMMANDS.items()),
        "",
        "`estimator COMMAND --help` describes the options of a command.",
    ]
)


def main(argv: Sequence[str] | None = None) -> NoReturn:
    """Runs the command in `argv`, by default this process's own, and exits with its code."""
    command, *args = (sys.argv[1:] if argv is None else argv) or [""]
    if command in ("-h", "--help", "help", "--version"):
        print(f"tf-estimator-next {__version__}" if command == "--version" else USAGE)
        sys.exit(0)
    try:
        if command not in _COMMANDS:
            raise UsageError(f"Expected one of {', '.join(_COMMANDS)}, received {command!r}.")
        sys.exit(_COMMANDS[command].main(args))
    except UsageError as error:
        print(f"estimator: {error}", "", USAGE, sep="\n", file=sys.stderr)
        sys.exit(2)
