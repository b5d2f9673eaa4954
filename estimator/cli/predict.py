"""Scores a CSV, JSON Lines or TFRecord file with an export."""

from collections.abc import Sequence

from absl import flags

from .failure import failing_with
from .options import UsageError, parse

USAGE = """estimator predict EXPORT --input FILE [--output FILE] [--csv] [--keep COLUMNS]
                         [--signature NAME] [--outputs NAMES] [--batch-size N] [...]"""


def main(args: Sequence[str]) -> int:
    options = flags.FlagValues()
    for name, default, text in [
        ("input", None, "The file to score, which may be gzipped, or - for standard input."),
        (
            "output",
            None,
            "The file to write, as a table if it ends in .csv or .tsv (default: standard output).",
        ),
        ("signature", None, "The signature to call (default serving_default, or the only one)."),
        ("encoding", "utf-8", "The encoding of a text input (default utf-8)."),
    ]:
        flags.DEFINE_string(name, default, text, options)
    for name, text in [
        ("outputs", "The outputs to write, separated by commas (default: all)."),
        ("keep", "Columns of the input to copy into the output, such as an id."),
        ("without", "Optional features that the input lacks, which get their defaults."),
    ]:
        flags.DEFINE_list(name, [], text, options)
    flags.DEFINE_bool("csv", False, "Writes CSV instead of JSON Lines.", options)
    text = "The format of the input (default: by its extension)."
    flags.DEFINE_enum("format", None, ["csv", "jsonl", "tfrecord"], text, options)
    text = "The decimal mark of the input's numbers (default: the one that they show)."
    flags.DEFINE_enum("decimal", None, ["point", "comma"], text, options)
    text = "How many rows go into one call of the model (default 256)."
    flags.DEFINE_integer("batch-size", 256, text, lower_bound=1, flag_values=options)
    exports = parse(options, args, USAGE, anywhere=True)
    if len(exports) != 1:
        raise UsageError(f"Expected one export, received {exports}.")
    if not options.input:
        raise UsageError("Expected --input FILE, the rows to score.")
    try:
        "".encode(options.encoding)
    except LookupError:
        raise UsageError(
            f"Expected an --encoding such as utf-16 or cp1252, received {options.encoding!r}."
        ) from None
    with failing_with(1):
        from .scoring import score
        from .scoring.request import Request

        request = Request(
            export_dir=exports[0],
            input=options.input,
            output=None if options.output == "-" else options.output,
            signature=options.signature,
            outputs=options.outputs,
            keep=options.keep,
            without=options.without,
            delimiter=_delimiter(options.output or "", options.csv),
            format=options.format,
            encoding=options.encoding,
            decimal_mark={"point": ".", "comma": ","}.get(options.decimal),
            batch_size=options.batch_size,
        )
        score(request)
    return 0


def _delimiter(output: str, wants_csv: bool) -> str | None:
    """What separates the columns of the file `output`, or None if it is to be JSON Lines."""
    if wants_csv or output.lower().endswith(".csv"):
        return ","
    return "\t" if output.lower().endswith(".tsv") else None
