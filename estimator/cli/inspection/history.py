"""The values that a run's metrics have had, from its event files.

A metric is named `SOURCE:TAG`. The source is `train`, or the folder of an evaluation.
"""

import collections
import math
import os
import shutil
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence

import plotext
import tensorflow as tf

from ... import storage
from ..._tf.serving import read_records
from ..output import short
from .report import evaluation_folders

# Pairs of a step and a value, in the order of the steps.
Series = list[tuple[int, float]]

CSV_HEADER = ("source", "metric", "step", "value")

_PLOT_HEIGHT = 10
_PLOT_WIDTH = 78


def read(model_dir: str) -> dict[str, Series]:
    """Every scalar of the evaluations and of training."""
    folders = {name: os.path.join(model_dir, name) for name in evaluation_folders(model_dir)}
    folders["train"] = model_dir
    return {
        f"{source}:{tag}": series
        for source, folder in folders.items()
        for tag, series in sorted(_scalars(folder).items())
    }


def select(names: Collection[str], wanted: Sequence[str]) -> list[str]:
    """The metrics that `wanted` names, by `TAG` or `SOURCE:TAG`. If it is empty, all of them."""
    chosen = []
    for one in wanted:
        found = [name for name in names if one in (name, name.partition(":")[2])]
        if not found:
            raise ValueError(
                f"No metric is called {one!r}. There are: {', '.join(names) or 'none'}."
            )
        chosen += found
    return list(dict.fromkeys(chosen if wanted else names))


def csv_rows(metrics: Mapping[str, Series]) -> Iterator[tuple[str, str, int, float]]:
    for name, series in metrics.items():
        source, _, tag = name.partition(":")
        yield from ((source, tag, step, value) for step, value in series)


def show(metrics: Mapping[str, Series]) -> None:
    if not metrics:
        print("\nHistory: none. There are no scalar summaries or evaluations.")
    for name, series in metrics.items():
        finite = [(step, value) for step, value in series if math.isfinite(value)]
        values = {value for _, value in finite}
        step, value = series[-1]
        facts = [f"{short(value)} at step {step}"]
        if len(values) > 1:
            facts += [f"min {short(min(values))}", f"max {short(max(values))}"]
        elif len(finite) > 1:
            facts += [f"constant since step {finite[0][0]}"]
        if odd := [step for step, value in series if not math.isfinite(value)]:
            facts += [f"first NaN or infinite at step {odd[0]}"]
        print(f"\n{name}  {', '.join(facts)}")
        if len(values) > 1:
            print(_plot(finite))


def _plot(series: Series) -> str:
    steps, values = zip(*series, strict=True)
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(min(_PLOT_WIDTH, shutil.get_terminal_size().columns), _PLOT_HEIGHT)
    figure.draw(figure.signal(steps, values).lines())
    ticks = sorted({steps[0] + (steps[-1] - steps[0]) * part // 4 for part in range(5)})
    figure.ruler("x").ticks(ticks, list(map(str, ticks)))
    levels = [min(values), (min(values) + max(values)) / 2, max(values)]
    figure.ruler("y").ticks(levels, [short(level, 4).rjust(9) for level in levels])
    text = "\n".join(map(str.rstrip, figure.build().string(colorless=True).rstrip().splitlines()))
    return text.encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)


def _scalars(folder: str) -> dict[str, Series]:
    """Where a step was written twice, as after a restart, the later value counts."""
    written: dict[str, dict[int, tuple[float, float]]] = collections.defaultdict(dict)
    for event in _events(folder):
        for item in event.summary.value:
            if item.HasField("simple_value"):
                value = item.simple_value
            # A `FileWriter` writes the metadata of a tag only once.
            elif item.metadata.plugin_data.plugin_name == "scalars" or (
                item.tag in written and item.HasField("tensor") and not item.HasField("metadata")
            ):
                value = float(tf.make_ndarray(item.tensor).item())
            else:
                continue
            if event.wall_time >= written[item.tag].get(event.step, (0, 0))[0]:
                written[item.tag][event.step] = event.wall_time, value
    return {tag: [(step, at[step][1]) for step in sorted(at)] for tag, at in written.items()}


def _events(folder: str) -> Iterator[tf.compat.v1.Event]:
    for name in sorted(name for name in storage.list_names(folder) if "tfevents" in name):
        path, step = os.path.join(folder, name), 0
        try:
            for event in map(tf.compat.v1.Event.FromString, read_records(path)):
                step = max(step, event.step)
                yield event
        except tf.errors.DataLossError as error:
            # A last record that is still being written, or was cut off by a kill, hides nothing.
            if "truncated record" not in error.message:
                print(
                    f"estimator: {path} is damaged after step {step}, and the history lacks the "
                    f"rest of that file: {error.message}",
                    file=sys.stderr,
                )
