"""Shows what is in a model directory, a folder of runs, a checkpoint or an export."""

from collections.abc import Sequence

from absl import flags

from .failure import failing_with
from .options import UsageError, parse

USAGE = """estimator inspect MODEL_DIR [--variables] [--history] [--signatures]
                         [--metric NAME] [--sort METRIC] [--goal min|max] [--quick]
                         [--json | --csv]"""


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    for name, text in [
        ("variables", "Lists the variables of the checkpoint in use."),
        ("history", "Plots each metric against the step."),
        ("signatures", "Lists the inputs and outputs of the newest exports."),
        ("quick", "Checks the sizes of files, and does not read the weights."),
        ("json", "Prints the report as JSON."),
        ("csv", "Prints the history, the variables or the table of runs as CSV."),
    ]:
        flags.DEFINE_bool(name, False, text, options)
    text = "Shows only this metric. It can be repeated, or list several with commas."
    flags.DEFINE_multi_string("metric", [], text, options)
    text = "Orders runs by their best value of this metric, or by `step`."
    flags.DEFINE_string("sort", None, text, options)
    text = "Whether the metric of --sort is best at its min or its max, if its name does not say."
    flags.DEFINE_enum("goal", None, ["min", "max"], text, options)
    paths = parse(options, args, USAGE, anywhere=True)
    if len(paths) != 1:
        raise UsageError(f"Expected one model directory, received {paths}.")
    if options.csv and (options.json or options.signatures):
        raise UsageError("Expected --csv without --json or --signatures.")
    if options.csv and options.variables and (options.history or options.metric):
        raise UsageError("--csv prints one table. Choose --variables or --history.")
    if options.goal and not options.sort:
        raise UsageError("Expected --sort METRIC with --goal.")
    with failing_with(2):
        from .inspection import Request, inspect

        request = Request(
            variables=options.variables,
            history=options.history,
            signatures=options.signatures,
            metrics=[name.strip() for names in options.metric for name in names.split(",")],
            sort=options.sort,
            goal=options.goal,
            quick=options.quick,
            form="json" if options.json else "csv" if options.csv else "text",
        )
        return int(inspect(paths[0], request))
