"""Reading the options of a command."""

import sys
from collections.abc import Sequence

from absl import flags


class UsageError(Exception):
    """The command line is wrong. The message says how."""


def parse(
    options: flags.FlagValues, args: Sequence[str], usage: str, *, anywhere: bool = False
) -> list[str]:
    """Reads the options and returns the other arguments. `--help` prints `usage` and exits.

    Each command has a `FlagValues` of its own, since the global one belongs to the program that
    is run. Unless `anywhere` is true, the options end at the first argument.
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
        print(f"usage: {usage}", "", *described, sep="\n")
        sys.exit(0)
    return rest
