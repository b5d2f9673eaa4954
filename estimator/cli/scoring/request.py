"""The options of `estimator predict`, which cli/predict.py describes."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Request:
    export_dir: str
    input: str
    output: str | None
    signature: str | None
    outputs: list[str]
    keep: list[str]
    without: list[str]
    delimiter: str | None  # That of the output's columns, or None for JSON Lines.
    format: str | None
    encoding: str
    decimal_mark: str | None
    batch_size: int
