"""What `estimator predict` does. Rows stream through it, and one batch is in memory at a time.

`source` opens the file, a reader for its format yields `Row`s of the `Field`s that the model
takes, `model` scores them in batches, and `writing` prints the results.
"""

import sys
from collections.abc import Iterator

from tqdm import tqdm

from ...export.loading import ExportPredictor, load_predictor
from ...paths import same_place
from ..output import counted
from . import csv_rows, doubts, json_rows, record_rows
from .fields import BadRow, Row
from .model import Model
from .request import Request
from .source import Source
from .writing import opened_writer

# The arguments that `load_predictor` names in its errors, as the command line calls them.
_OPTIONS = {"export_dir": "EXPORT", "signature": "--signature", "predict_keys": "--outputs"}


def score(request: Request) -> None:
    """Writes one result for each row of the input, in the same order."""
    if request.output and same_place(request.output, request.input):
        raise ValueError(f"--output would replace the input, {request.input}. Name another file.")
    source = Source(request.input, request.format, request.encoding)
    with _loaded(request) as predictor:
        model = Model(predictor, request.without)
        if clashes := [name for name in request.keep if name in predictor.fetch_tensors]:
            raise ValueError(f"--keep names {clashes}, which the model's outputs have already.")
        count = 0
        try:
            with opened_writer(request) as write, _progress_bar(source, request) as bar:
                for batch in model.batches(_rows(source, model, request), request.batch_size):
                    write(batch, model.predict(batch))
                    count += len(batch)
                    bar.set_postfix_str(counted(count, "row"), refresh=False)
                    bar.update(source.bytes_read - bar.n)
                if not count:
                    raise ValueError(f"{source.name} has no rows to score.")
        except BadRow as error:
            raise ValueError(f"{source.name}, {error}") from None
        if request.output:
            summary = f"Scored {counted(count, 'row')} with {predictor.export_dir}"
            print(f"{summary} into {request.output}.", file=sys.stderr)


def _loaded(request: Request) -> ExportPredictor:
    try:
        return load_predictor(
            request.export_dir, signature=request.signature, predict_keys=request.outputs
        )
    except ValueError as error:
        message = str(error)
        for argument, option in _OPTIONS.items():
            message = message.replace(f"`{argument}`", option)
        raise ValueError(message) from None


def _rows(source: Source, model: Model, request: Request) -> Iterator[Row]:
    if source.format == "tfrecord":
        fields = None if model.takes_records else model.fields
        return record_rows.read(source.records(), fields, request.keep)
    if not model.fields:
        raise ValueError(
            "This export parses its input in a way that does not show which columns it takes. "
            "Give it a TFRecord file, or export with build_raw_serving_input_receiver_fn."
        )
    reader = csv_rows if source.format == "csv" else json_rows
    rows = reader.read(source.lines(), model.fields, request.keep, request.decimal_mark)
    return doubts.watched(rows)


def _progress_bar(source: Source, request: Request) -> tqdm:
    """It is shown on a terminal, unless the results go there too."""
    hidden = not sys.stderr.isatty() or (sys.stdout.isatty() and not request.output)
    return tqdm(total=source.size, unit="B", unit_scale=True, leave=False, disable=hidden)
