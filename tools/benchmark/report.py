"""Turns the benchmark's measurements into Markdown tables and an SVG chart."""

import importlib
import math
import os
import pathlib
import platform
import re
import statistics

from rows import FLOOR, KERAS, OURS, UPSTREAM, Target

_FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)
_COLORS = {OURS: "#0969da", UPSTREAM: "#8c959f", FLOOR: "#1a7f37", KERAS: "#bc4c00"}


def tables(rows):
    targets = ["| Work | Ratio | Target | Measured | Met |", "|---|---|---|---|---|"]
    times = ["| Work | Peer | Median | Range | Peak memory |", "|---|---|---|---|---|"]
    for row in rows:
        for index, target in enumerate(row.targets):
            ratio = target.ratio(row.peers)
            bound = f"at least {target.least:g}" if target.least else f"at most {target.most:g}"
            met = "yes" if target.least <= ratio <= target.most else "**no**"
            title = "" if index else row.title
            targets.append(f"| {title} | {target.words} | {bound} | {_number(ratio)} | {met} |")
        for index, (name, peer) in enumerate(row.peers.items()):
            median = statistics.median(peer.seconds)
            unit, scale = (
                ("s", 1) if median > 0.3 else ("ms", 1e3) if median > 0.01 else ("µs", 1e6)
            )
            low, high = (_number(pick(peer.seconds) * scale) for pick in (min, max))
            times.append(
                f"| {'' if index else row.title} | {name} "
                f"| {_number(median * scale)} {unit} a {row.unit} | {low} to {high} "
                f"| {peer.megabytes:,.0f} MiB |"
            )
    return "\n".join([_machine(), "", *targets, "", *times, ""])


def chart(rows):
    """Bars of each peer's speed over upstream's. One that is off the scale ends in a point."""
    left, per_unit, widest, y = 230, 55, 8, 50
    shapes = [_text(left, 16, f"Speed, as a multiple of tf.estimator {UPSTREAM}")]
    for index, (name, color) in enumerate(_COLORS.items()):
        x = left + 110 * index
        shapes += [f'<path d="M{x} 26h10v10h-10z" fill="{color}"/>', _text(x + 14, 35, name)]
    for row in (row for row in rows if UPSTREAM in row.peers):
        shapes.append(_text(left - 8, y + 10, row.title, anchor="end"))
        for name in (name for name in row.peers if name in _COLORS):
            speed = Target("", UPSTREAM, name).ratio(row.peers)
            width, tip = round(min(speed, widest) * per_unit), 10 * (speed > widest)
            outline = f"M{left} {y}h{width}l{tip} 6l-{tip} 6h-{width}z"
            shapes.append(f'<path d="{outline}" fill="{_COLORS[name]}"/>')
            shapes.append(_text(left + width + tip + 4, y + 10, _number(speed)))
            y += 14
        y += 10
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{y}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def write_docs(rows, docs):
    page = docs / "performance.md"
    text, found = _FIGURES.subn(lambda _: tables(rows), page.read_text("utf-8"))
    if not found:
        raise SystemExit(f"{page} has lost the comments that mark its figures. Put them back.")
    page.write_text(text, "utf-8")
    (docs / "performance.svg").write_text(chart(rows), "utf-8")


def _text(x, y, words, anchor="start"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{words}</text>'


def _number(value):
    """Three significant digits, and no exponent."""
    return f"{value:,.{max(0, 2 - math.floor(math.log10(value)))}f}"


def _machine():
    info = pathlib.Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    # The installed packages may have other names, such as tensorflow-cpu and tf-nightly.
    tensorflow, keras = (importlib.import_module(n).__version__ for n in ("tensorflow", "keras"))
    return (
        f"Measured on {os.cpu_count()} cores of {named[1] if named else platform.machine()}, with "
        f"Python {platform.python_version()}, TensorFlow {tensorflow} and Keras {keras}."
    )
