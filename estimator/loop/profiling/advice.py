"""Turns findings into advice. Each rule quotes the measurement that made it speak."""

import collections
import re
from collections.abc import Iterator
from typing import NamedTuple

from .. import profiling
from .events import Role
from .findings import Findings
from .input_advice import input_remedy
from .timeline import Kind, Phase
from .units import counted, duration, percent

_WORTH_ADVICE = 0.1  # A share of the training time.
# Taking a batch that is ready costs less than this, and no change to the dataset would save it.
_REAL_WAIT_SECS = 0.0005
_SHORT_STEP_SECS = 0.002
# XLA gains little on these, which already run in tuned libraries.
_LIBRARY_OPS = re.compile("MatMul|Conv|Einsum|Cudnn|BlockLSTM")
_NOT_FOR_XLA = re.compile(
    "Sparse(?!Softmax)|Unique|Where|PyFunc|String|Lookup|Parse|Decode|CTC|Ragged|Cudnn|BlockLSTM"
    "|TensorList|TensorArray|Switch|Merge$"
)


class Advice(NamedTuple):
    """A measurement, the time that is at stake, and what to do about it."""

    secs: float
    finding: str
    remedy: str


def advise(findings: Findings) -> list[Advice]:
    """All advice that follows from `findings`, from the one with the most time at stake."""
    rules = [_input, _hooks, _summaries, _saves, _evaluation, _other_tasks, _computation, _stalls]
    found = [advice for rule in rules for advice in rule(findings)] if findings.steps else []
    return sorted([*found, *_start_up(findings)], key=lambda advice: -advice.secs)


def _cost(findings: Findings, secs: float) -> str:
    share = percent(secs / findings.total_secs())
    return f"{share} of the time, {duration(secs / findings.steps)} a step"


def _input(findings: Findings) -> Iterator[Advice]:
    secs, usual = findings.secs_of(Kind.INPUT), findings.usual
    stages = usual.secs_by_name(Role.STAGE) if usual and usual.input_secs else {}
    if usual and stages and 4 * sum(stages.values()) < usual.input_secs:
        waits = usual.secs_by_type(Role.WAITS_FOR_INPUT)
        if all("Iterator" in op_type for op_type in waits):
            return  # The batches are ready, and the time goes to handing them between threads.
    if findings.share_of(Kind.INPUT) >= _WORTH_ADVICE and secs >= _REAL_WAIT_SECS * findings.steps:
        finding = f"The model waits for its input: {_cost(findings, secs)}."
        yield Advice(secs, finding, input_remedy(findings))


def _hooks(findings: Findings) -> Iterator[Advice]:
    for work, secs in findings.secs[Phase.TRAINING].items():
        if work.kind not in (Kind.HOOK, Kind.LISTENER) or findings.share_of(work) < _WORTH_ADVICE:
            continue
        if work.kind is Kind.LISTENER:
            remedy = "Training waits for it at every save. Save less often, or move its work away."
        elif work in findings.feeders:
            remedy = (
                "It feeds every step, and the model waits meanwhile. If it feeds the batches, "
                "return them from `input_fn` as a dataset that ends with `.prefetch(2)`."
            )
        elif 2 * findings.added_secs.get(work, 0) >= secs:
            remedy = "Most of that is what its `before_run` adds to steps. Ask for it less often."
        else:
            remedy = (
                "Most of that is its own `before_run` and `after_run`. Have it act only once in "
                "many steps, or hand its work to another thread."
            )
        yield Advice(
            secs,
            f"The {work.kind.value.lower()} {work.name} takes {_cost(findings, secs)}.",
            remedy,
        )


def _summaries(findings: Findings) -> Iterator[Advice]:
    if findings.share_of(Kind.SUMMARIES) >= _WORTH_ADVICE:
        secs, every = findings.secs_of(Kind.SUMMARIES), findings.config.save_summary_steps
        remedy = "Drop the costly ones, which are usually histograms and images."
        if every:
            remedy = (
                f"They are written every {counted(every, 'step')}. Set "
                f"`RunConfig(save_summary_steps={10 * every})`, or drop the costly ones, which are "
                "usually histograms and images."
            )
        yield Advice(secs, f"Summaries take {_cost(findings, secs)}.", remedy)


def _saves(findings: Findings) -> Iterator[Advice]:
    secs, share = findings.secs_of(Kind.SAVES), findings.share_of(Kind.SAVES)
    if share >= _WORTH_ADVICE and (count := findings.saves.count):
        unit = "steps" if findings.config.save_checkpoints_steps else "secs"
        setting = f"`save_checkpoints_{unit}`"
        if findings.saves.have_own_hook:
            setting = "`save_steps` or `save_secs` in the program's own saver hook"
        remedy = f"Save less often, with a higher {setting}."
        if findings.saves.could_be_in_background:
            remedy += " Or set `RunConfig(async_checkpoints=True)`, to train while it is written."
        each = f"{counted(count, 'save')} of {duration(secs / count)}"
        yield Advice(secs, f"Saves take {percent(share)} of the time: {each}.", remedy)


def _evaluation(findings: Findings) -> Iterator[Advice]:
    secs, share = findings.secs_of(Kind.EVALUATION), findings.share_of(Kind.EVALUATION)
    if share >= _WORTH_ADVICE and (count := findings.evaluations):
        set_up = findings.evaluation_set_up_secs / secs
        remedy = "Evaluate less often, as with a higher `EvalSpec(throttle_secs=...)`"
        remedy += ", or on fewer batches (`steps`)." if set_up < 0.7 else "."
        if set_up >= 0.3 and not findings.config.reuse_graphs:
            remedy = (
                f"Building and restoring the model is {percent(set_up)} of that. Set "
                f"`RunConfig(reuse_graphs=True)`, to build it only once. {remedy}"
            )
        each = f"{counted(count, 'evaluation')} of {duration(secs / count)}"
        yield Advice(secs, f"Evaluation takes {percent(share)} of the time: {each}.", remedy)
    if (share := findings.share_of(Kind.EXPORTS)) >= _WORTH_ADVICE:
        remedy = "Evaluate less often, or export only once, with a `FinalExporter`."
        finding = f"Exports take {percent(share)} of the time."
        yield Advice(findings.secs_of(Kind.EXPORTS), finding, remedy)


def _other_tasks(findings: Findings) -> Iterator[Advice]:
    if findings.share_of(Kind.OTHER_TASKS) >= 2 * _WORTH_ADVICE:
        secs = findings.secs_of(Kind.OTHER_TASKS)
        if findings.config.num_ps_replicas:
            remedy = (
                "That is the network and the parameter servers' work. A larger batch does more "
                "with each exchange, and a partitioner spreads a large variable over the servers."
            )
        else:
            remedy = (
                "Compare the workers' reports: the one that waits least holds the others up. If "
                "all wait alike, it is the network. A larger batch does more with each exchange."
            )
        yield Advice(secs, f"This task waits for the others: {_cost(findings, secs)}.", remedy)


def _computation(findings: Findings) -> Iterator[Advice]:
    usual, config, model = findings.usual, findings.config, findings.model
    if not usual or not model or not (by_type := usual.secs_by_type(Role.COMPUTES)):
        return
    if on_tables := list(_whole_tables(findings)):
        yield from on_tables
        return
    if findings.is_in_cluster or not model.can_be_fused:
        return

    step_secs, total = usual.secs / findings.usual_steps, findings.total_secs()
    overhead = usual.idle_secs + findings.secs_of(Kind.LOOP)
    is_short = step_secs < _SHORT_STEP_SECS and overhead >= 2 * _WORTH_ADVICE * total
    if is_short and (config.steps_per_execution or 1) == 1 and not findings.feeders:
        yield Advice(
            overhead,
            f"Steps are short, and no op runs for {_cost(findings, overhead)}.",
            "Set `RunConfig(steps_per_execution=100)`, to take many steps in each call into "
            "TensorFlow. Hooks then run between those calls.",
        )

    small = sum(secs for name, secs in by_type.items() if not _LIBRARY_OPS.search(name))
    small_share = small / sum(by_type.values())
    is_compilable = not any(map(_NOT_FOR_XLA.search, by_type)) and not config.train_distribute
    small_secs = small_share * (findings.secs_of(Kind.COMPUTATION) - usual.idle_secs)
    is_worth_it = small_secs >= 2 * _WORTH_ADVICE * total
    if is_worth_it and is_compilable and not config.jit_compile and not findings.feeders:
        yield Advice(
            small_secs,
            f"{percent(small_share)} of the ops' time is outside matrix products and convolutions.",
            "Try `RunConfig(jit_compile=True)`, with which XLA merges such ops. It changes "
            "rounding and random numbers.",
        )


def _whole_tables(findings: Findings) -> Iterator[Advice]:
    assert findings.usual and findings.model
    ops = findings.usual.secs_by_name(Role.COMPUTES)
    by_table: dict[str, float] = collections.defaultdict(float)
    types = []
    for (op_type, name), secs in ops.items():
        if table := findings.model.table_covered_by(name, op_type):
            by_table[table] += secs
            types.append(op_type)
    share = sum(by_table.values()) / sum(ops.values())
    if share * findings.share_of(Kind.COMPUTATION) >= 2 * _WORTH_ADVICE:
        table = max(by_table, key=by_table.__getitem__)
        others = f" and {counted(len(by_table) - 1, 'other')}" if len(by_table) > 1 else ""
        yield Advice(
            share * findings.secs_of(Kind.COMPUTATION),
            f"Each step goes through all of the table {table}{others}, though it looks up "
            f"only some rows: {percent(share)} of the ops' time, led by {types[0]}.",
            "Adam, weight decay, a regularizer and a dense gradient each touch every row. Give the "
            "table an optimizer that updates only the rows in use, such as Adagrad, FTRL or SGD, "
            "and leave it out of the rest. Pass the variable itself to `tf.nn.embedding_lookup`, "
            "outside any `tf.function` or `tf.cond`.",
        )


def _stalls(findings: Findings) -> Iterator[Advice]:
    if not findings.usual or not findings.sampled_steps:
        return
    sampled = findings.sampled_secs / findings.sampled_steps
    average = findings.usual.secs / findings.usual_steps
    if average >= 2 * sampled:
        yield Advice(
            (average - sampled) * findings.usual_steps,
            f"A sampled step took {duration(sampled)}, but the average step {duration(average)}.",
            "Something slows steps down now and then, so the split between input and computation "
            "is uncertain. The usual causes are a shuffle buffer that refills at each epoch, slow "
            "storage, XLA compiling for new shapes, and other work on the machine.",
        )


def _start_up(findings: Findings) -> Iterator[Advice]:
    secs = findings.total_secs(Phase.START_UP)
    calls = profiling.calls_by_model_dir[findings.config.model_dir]
    if calls >= 3 and findings.all_steps and secs > findings.total_secs():
        yield Advice(
            secs,
            f"Start-up took longer than training, and `train` has run {calls} times on this model.",
            "Each call builds and restores the model again. Take more steps in each call, or "
            "use `train_and_evaluate`, which keeps its session.",
        )
