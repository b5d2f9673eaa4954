"""Says why steps wait for their input, and what would shorten the wait."""

from .breakdown import Breakdown
from .events import Role
from .findings import Findings
from .timeline import Kind
from .units import duration

_AUTOTUNE = "tf.data.AUTOTUNE"
_PYTHON_OPS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")
_PYTHON = (
    "Python code runs on one core at a time unless it sleeps or waits, so prefer TensorFlow's ops, "
    "or prepare the data once and read it from files."
)
_CACHE = "If the data fits in memory and is the same in each epoch, `.cache()` it after that stage."
_READ_IN_PARALLEL = (
    f"Read several files at once, with `interleave(..., num_parallel_calls={_AUTOTUNE})`, or from "
    "a faster disk."
)
_PARALLEL_MAP = (
    "It runs in parallel already. Raise its `num_parallel_calls` if cores are free or its "
    f"function mostly waits, or map whole batches instead of examples. {_CACHE}"
)
# For the beginning of a stage's name in the runtime: what a program calls it, and its remedy.
_STAGES = {
    "Generator": (
        "the Python generator",
        "Have it yield whole batches, run several generators through `interleave` with "
        "`num_parallel_calls`, or write the data to TFRecord files once.",
    ),
    "MapAndBatch": ("`map`", _PARALLEL_MAP),
    "ParallelMap": ("`map`", _PARALLEL_MAP),
    "Map": ("`map`", f"Give it `num_parallel_calls={_AUTOTUNE}`. {_CACHE}"),
    "TFRecord": ("reading TFRecord files", _READ_IN_PARALLEL),
    "TextLine": ("reading text files", _READ_IN_PARALLEL),
    "CSV": ("reading CSV files", _READ_IN_PARALLEL),
    "FixedLengthRecord": ("reading files", _READ_IN_PARALLEL),
    "FlatMap": ("`flat_map`", f"Use `interleave(..., num_parallel_calls={_AUTOTUNE})` instead."),
    "Interleave": ("`interleave`", f"Give it `num_parallel_calls={_AUTOTUNE}`."),
    "Filter": ("`filter`", "Filter the data once, ahead of training."),
    "Shuffle": ("`shuffle`", "Give it a smaller buffer, or put `repeat` before it."),
    "TensorSlice": ("slicing single examples", "Keep ready batches, with `.batch(...).cache()`."),
}


def input_remedy(findings: Findings) -> str:
    """What the samples say about the source of the input, and how to speed it up."""
    usual = findings.usual
    waits = usual.secs_by_name(Role.WAITS_FOR_INPUT) if usual else {}
    if not usual or not waits:
        return f"End the dataset with `.prefetch({_AUTOTUNE})`, and see the trace for its stages."
    op_type, name = next(iter(waits))
    if op_type in _PYTHON_OPS:
        return (
            f"The Python function of the op {name!r} runs inside each step. Move it into a "
            f"`tf.data.Dataset` that ends with `.prefetch({_AUTOTUNE})`, so that it runs ahead. "
            f"{_PYTHON}"
        )
    if "Iterator" not in op_type:
        return (
            f"The {op_type} op {name!r} finds no batch ready. {_costliest_op(findings, usual)}"
            "Fill its queue from more threads (`num_threads`), or read through `tf.data` with "
            f"`num_parallel_calls={_AUTOTUNE}`."
        )
    return _dataset_remedy(findings, usual)


def _dataset_remedy(findings: Findings, usual: Breakdown) -> str:
    stages = usual.secs_by_name(Role.STAGE)
    sentences = []
    if stages:
        # A stage that waits for another thread seems as slow as the stage that it waits for. So of
        # the slow ones, the cause is the one nearest to the source.
        slow = [stage for stage, secs in stages.items() if 2 * secs >= max(stages.values())]
        stage, _ = max(slow, key=lambda stage: stage[1].count("::"))
        known = (entry for start, entry in _STAGES.items() if stage.startswith(start))
        title, remedy = next(known, (f"the stage {stage}", _CACHE))
        detail = "" if stage == "Generator" else _costliest_op(findings, usual)
        sentences.append(f"The slowest part of the dataset is {title}. {detail}{remedy}")
        if detail and next(iter(usual.secs_by_type(Role.MAKES_INPUT))) in _PYTHON_OPS:
            sentences.append(_PYTHON)

    if any(stage == "Prefetch" and path.count("::") <= 2 for stage, path in stages):
        sentences.append(
            "More prefetching will not help: the program or TensorFlow prefetches already."
        )
    else:
        waiting = findings.secs_of(Kind.INPUT)
        hidden = duration(min(waiting, findings.total_secs() - waiting) / findings.steps)
        sentences.append(
            f"Ending the dataset with `.prefetch({_AUTOTUNE})` would hide up to {hidden} a step."
        )
    return " ".join(sentences)


def _costliest_op(findings: Findings, usual: Breakdown) -> str:
    """A sentence about the op that takes longest to make the input, if one takes long."""
    for op_type, secs in usual.secs_by_type(Role.MAKES_INPUT).items():
        if "Queue" not in op_type and 4 * secs >= usual.input_secs:
            what = "a Python function" if op_type in _PYTHON_OPS else op_type
            per_step = duration(secs / findings.usual_steps)
            return f"Making the input spends {per_step} a step in {what}. "
    return ""
