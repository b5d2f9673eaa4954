"""Lays out findings and advice as text."""

import textwrap
from collections.abc import Iterator, Sequence

from .advice import Advice
from .events import Role
from .findings import Findings
from .timeline import Kind, Phase, Work
from .units import counted, duration, percent

_WIDTH = 88
_BAR_WIDTH = 20
_OP_TYPES_SHOWN = 6
_NO_BREAK = "\0"
# Work that has another title outside of training.
_TITLES = {
    (Phase.START_UP, Kind.INPUT): "Starting the input",
    (Phase.START_UP, Kind.SAVES): "First save, writing the graph",
    (Phase.START_UP, Kind.LOOP): "Built-in hooks",
    (Phase.ENDING, Kind.SAVES): "Last save",
    (Phase.ENDING, Kind.LOOP): "Built-in hooks",
}


def format_report(
    findings: Findings, advice: Sequence[Advice], outcome: str, trace: str | None
) -> str:
    """The whole report. `outcome` says how the call stands, and `trace` is that file's path."""
    config = findings.config
    task = f" on {config.task_type} {config.task_id}" if config.cluster_spec else ""
    total = duration(sum(map(findings.total_secs, Phase)))
    title = f"Profile of train{task}: {counted(findings.all_steps, 'step')} in {total}, {outcome} "
    sections = [
        [f"── {title}".ljust(_WIDTH, "─")],
        _once(findings, Phase.START_UP),
        _training(findings),
        _once(findings, Phase.ENDING),
        _ops(findings),
        _advice(findings, advice),
        _footer(findings, trace),
    ]
    return "\n\n".join(filter(None, ("\n".join(lines) for lines in sections))) + "\n"


def _once(findings: Findings, phase: Phase) -> Iterator[str]:
    """The section of a phase that does not grow with the number of steps."""
    total = findings.total_secs(phase)
    if total:
        yield f"{phase.value}: {duration(total)}"
        shown = [(work, secs) for work, secs in findings.secs[phase].items() if secs >= total / 50]
        rows = [
            [_TITLES.get((phase, work.kind), work.title), duration(secs)]
            for work, secs in _costliest(shown)
        ]
        yield from _table(rows, "<>")


def _training(findings: Findings) -> Iterator[str]:
    total, steps = findings.total_secs(), findings.steps
    if not steps:
        yield "Training: there were no steps after the first ones, which count as start-up."
        return
    per_step = duration(total / steps)
    yield f"Training: {per_step} a step ({counted(steps, 'step')} in {duration(total)})"
    counts = {Kind.SAVES: findings.saves.count, Kind.EVALUATION: findings.evaluations}
    rows = []
    for work, secs in _costliest(list(findings.secs[Phase.TRAINING].items())):
        title = "Input and computation" if work.kind is Kind.STEP else work.title
        if count := counts.get(work.kind):
            title += f" ({count:,})"
        bar = "█" * round(_BAR_WIDTH * secs / total)
        rows.append([title, duration(secs / steps), percent(secs / total), bar])
    yield from _table(rows, "<>><")


def _ops(findings: Findings) -> Iterator[str]:
    usual = findings.usual
    if not usual or not (by_type := usual.secs_by_type(Role.COMPUTES)):
        return
    total, by_name = sum(by_type.values()), usual.secs_by_name(Role.COMPUTES)
    per_step = duration(total / findings.usual_steps)
    yield f"Costliest ops: {per_step} a step over all threads, by type, with each type's costliest"
    rows = []
    for op_type, secs in list(by_type.items())[:_OP_TYPES_SHOWN]:
        names = [name for kind, name in by_name if kind == op_type]
        title = op_type if len(names) == 1 else f"{op_type} ({len(names):,})"
        costliest = names[0] if len(names[0]) <= 32 else f"…{names[0][-31:]}"
        rows.append(
            [title, duration(secs / findings.usual_steps), percent(secs / total), costliest]
        )
    yield from _table(rows, "<>><")


def _advice(findings: Findings, advice: Sequence[Advice]) -> Iterator[str]:
    if advice or findings.usual:
        yield "What would help"
    if findings.usual and not advice:
        text = "No setting is likely to gain much."
        if findings.share_of(Kind.COMPUTATION) >= 0.5:
            text += " The time goes to the model's own ops, so change those or the hardware."
        yield _wrapped(text, "  ", "  ")
    for number, (_, finding, remedy) in enumerate(advice, 1):
        yield _wrapped(finding, f"  {number}. ", "     ")
        yield _wrapped(remedy, "     ", "     ")


def _footer(findings: Findings, trace: str | None) -> Iterator[str]:
    if findings.usual:
        sampled = counted(max(round(findings.sampled_steps), 1), "sampled step")
        cost = duration(findings.total_secs(Phase.PROFILING))
        yield f"Input, computation and ops are estimated from {sampled}. Profiling took {cost}."
    elif findings.steps:
        yield f"No step was sampled, because {findings.why_unsampled}."
    if trace:
        yield f"Trace, for ui.perfetto.dev: {trace}"


def _costliest(rows: list[tuple[Work, float]]) -> list[tuple[Work, float]]:
    return sorted(rows, key=lambda row: -row[1])


def _table(rows: list[list[str]], alignments: str) -> Iterator[str]:
    """Lays out rows. The least widths line up the columns of all the report's tables."""
    widths = [
        max([least, *(len(row[column]) for row in rows)])
        for column, least in enumerate([34, 8, 4, 0][: len(alignments)])
    ]
    for row in rows:
        cells = zip(row, alignments, widths, strict=True)
        yield "".join(f"  {cell:{side}{width}}" for cell, side, width in cells).rstrip()


def _wrapped(text: str, first_indent: str, indent: str) -> str:
    """Wraps a paragraph, but not inside the code that it quotes."""
    parts = text.split("`")
    parts[1::2] = [code.replace(" ", _NO_BREAK) for code in parts[1::2]]
    return textwrap.fill(
        "`".join(parts),
        _WIDTH,
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace(_NO_BREAK, " ")
