"""Compares the variables of two checkpoints."""

from collections.abc import Sequence

from absl import flags

from .failure import failing_with
from .options import UsageError, parse

USAGE = "estimator diff A B [--tolerance X] [--weights-only] [--json]"


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    text = "Values that differ by no more than this count as equal (default 0)."
    flags.DEFINE_float("tolerance", 0.0, text, flag_values=options)
    flags.DEFINE_bool("weights-only", False, "Leaves out optimizer state and the step.", options)
    flags.DEFINE_bool("json", False, "Prints the comparison as JSON.", options)
    paths = parse(options, args, USAGE, anywhere=True)
    if len(paths) != 2:
        raise UsageError(f"Expected two checkpoints, folders or exports, received {paths}.")
    if not options.tolerance >= 0:
        raise UsageError(f"Expected a --tolerance of 0 or more, received {options.tolerance}.")
    with failing_with(2):
        from ..migration.diff import compare
        from ..migration.variables import Checkpoint
        from .diff_report import as_json, show
        from .output import print_json

        a, b = map(Checkpoint, paths)
        found = compare(a, b, tolerance=options.tolerance, weights_only=options.weights_only)
        if options.json:
            print_json({"a": a.prefix, "b": b.prefix, **as_json(found)})
        else:
            print(f"A: {a.prefix}\nB: {b.prefix}")
            show(found)
    return 0 if found.same else 1
