"""Checks the checkpoints and exports in a model directory."""

from collections.abc import Sequence

from absl import flags

from .options import UsageError, parse

USAGE = "estimator inspect MODEL_DIR [--json]"


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    flags.DEFINE_bool("json", False, "Prints the report as JSON.", options)
    folders = parse(options, args, USAGE, anywhere=True)
    if len(folders) != 1:
        raise UsageError(f"Expected one model directory, received {folders}.")
    from .report import inspect

    return inspect(folders[0], options.json)
