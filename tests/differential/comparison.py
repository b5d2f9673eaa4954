"""Compares what a program did here with what it did on 2.15, and a fast run with a plain one."""

import copy
import dataclasses
from collections.abc import Callable

from tests.differential.plans import hooks_of
from tests.reference.suite import differences


@dataclasses.dataclass(frozen=True)
class Failure:
    """A way in which 2.15 fails and we do not.

    Attributes:
        row: The first cell of its row in `docs/differences.md`.
        error: The name of the exception that 2.15 raises.
        words: A part of its message.
        applies: Says whether a plan has the features that the row is about.
    """

    row: str
    error: str
    words: str
    applies: Callable[[dict], object]

    def explains(self, plan, call):
        is_same = call.get("error") == self.error and self.words in call["message"]
        return is_same and self.applies(plan)


FAILURES_OF_THE_REFERENCE = [
    Failure(
        "`InMemoryEvaluatorHook` with a mutable table or other saved state",
        "ValueError",
        "does not support saveables",
        lambda plan: (
            "in_memory_evaluator" in hooks_of(plan) and "mutable_table" in plan["extra_state"]
        ),
    ),
    Failure(
        "An early stopping hook is added to a run that has a checkpoint",
        "NotFoundError",
        "Restoring from checkpoint failed",
        lambda plan: "early_stopping" in hooks_of(plan),
    ),
    Failure(
        "The replicas' `init_feed_dict` and `summary_op`",
        "TypeError",
        "FlattenDictItems",
        lambda plan: plan["strategy"] and "init_feed_dict" in plan["scaffold"],
    ),
    Failure(
        "The replicas' `init_feed_dict` and `summary_op`",
        "TypeError",
        "should be zero or more (nested) Tensors",
        lambda plan: plan["strategy"] and "init_feed_dict" in plan["scaffold"],
    ),
    Failure(
        "A `Saver` built from a dict, under a mirroring strategy",
        "RuntimeError",
        "Variables not initialized",
        lambda plan: plan["strategy"] == "mirrored" and plan["saver"] == "dict",
    ),
    Failure(
        "The replicas' `init_feed_dict` and `summary_op`",
        "AttributeError",
        "'NoneType' object has no attribute 'value'",
        lambda plan: plan["strategy"] and "summary_op" in plan["scaffold"],
    ),
    Failure(
        "A Scaffold's own `ready_op` or `ready_for_local_init_op`, under a strategy",
        "ValueError",
        "if scaffold.ready_",
        lambda plan: (
            plan["strategy"] and {"ready_op", "ready_for_local_init_op"} & {*plan["scaffold"]}
        ),
    ),
]

# Functions that take one documented difference out of both runs, by the first cell of its row.
ALLOWANCES = {}


def allows(row):
    return lambda function: ALLOWANCES.setdefault(row, function)


def _exporting_calls(plan, exporter):
    return [i for i, call in enumerate(plan["calls"]) if call.get("exporter") == exporter]


def _drop_files(run, is_unwanted):
    run["files"] = [name for name in run["files"] if not is_unwanted(name)]


@allows("`BestExporter`'s best result")
def _record_of_best_results(plan, ours, theirs):
    if _exporting_calls(plan, "best"):
        _drop_files(ours, lambda name: name == "best_exports.json")


@allows("`train_and_evaluate` ends before `max_steps`, with a `FinalExporter`")
def _final_export_after_an_early_end(plan, ours, theirs):
    for index in _exporting_calls(plan, "final"):
        metrics, exports = _result_of(theirs, index) or (None, None)
        ended_early = metrics and metrics["global_step"] < plan["calls"][index]["max_steps"]
        if ended_early and exports == [None] and _result_of(ours, index):
            _result_of(ours, index)[1] = [None]
            _drop_exports_that_only_we_have(ours, theirs)


@allows("A rerun at `max_steps`, with the final export missing")
def _missing_final_export(plan, ours, theirs):
    for index in _exporting_calls(plan, "final"):
        metrics, _ = _result_of(ours, index) or (None, None)
        if metrics and _result_of(theirs, index) == [None, []]:
            ours["calls"][index]["result"] = [None, []]
            ours["calls"][index]["hooks"] = []  # Those of the model saw the evaluation.
            _drop_exports_that_only_we_have(ours, theirs)
            _drop_evaluation(ours, theirs, metrics)


def _result_of(run, index):
    return run["calls"][index].get("result") if index < len(run["calls"]) else None


def _drop_exports_that_only_we_have(ours, theirs):
    _drop_files(ours, lambda name: name.startswith("export/") and name not in theirs["files"])


def _drop_evaluation(ours, theirs, metrics):
    for name in metrics.keys() - {"global_step"}:
        series = ours["summaries"][f"eval/{name}"]
        series.remove([metrics["global_step"], metrics[name]])
        if not series:
            del ours["summaries"][f"eval/{name}"]
    _drop_files(ours, lambda name: name.startswith("eval/") and name not in theirs["files"])


@allows("Training resumes")
def _graph_of_a_rewritten_checkpoint(plan, ours, theirs):
    """A saver hook that writes graphs gives one to the restored checkpoint, on 2.15 alone."""
    saved = [call["checkpoint"] for call in theirs["calls"][:-1] if call.get("checkpoint")]
    graphs = {f"{checkpoint['listed'][-1]}.meta" for checkpoint in saved}
    if "checkpoint_saver" in hooks_of(plan):
        _drop_files(theirs, lambda name: name in graphs and name not in ours["files"])


@allows("`InMemoryEvaluatorHook` with `numpy_input_fn`")
def _later_evaluations_from_a_queue(plan, ours, theirs):
    if plan["input"] == "numpy":
        for name in ("eval_in_memory/error", "eval_in_memory/loss"):
            pairs = zip(*(run["summaries"].get(name, []) for run in (ours, theirs)), strict=False)
            for our_point, their_point in pairs:
                if their_point[1] == 0:
                    our_point[1] = 0.0
    if plan["input"] == "numpy" and "recorder" in plan["spec_hooks"]:
        for run in (ours, theirs):
            for planned, call in zip(plan["calls"], run["calls"], strict=False):
                if "in_memory_evaluator" in planned.get("hooks", ()):
                    _drop_losses(call)


@allows("An early stopping hook that checks every few steps")
def _stop_one_step_apart(plan, ours, theirs):
    """From a call that stopped a step sooner or later, nothing more can be compared."""
    for index, (planned, *pair) in enumerate(
        zip(plan["calls"], ours["calls"], theirs["calls"], strict=False)
    ):
        if "early_stopping" in planned.get("hooks", ()) and all(c.get("checkpoint") for c in pair):
            our_step, their_step = (c["checkpoint"]["values"]["global_step"] for c in pair)
            if abs(our_step - their_step) == 1:
                for run in (ours, theirs):
                    run.update(calls=run["calls"][:index], files=[], summaries={})
                return


def _drop_losses(call):
    call["hooks"] = [entry for entry in call.get("hooks", ()) if isinstance(entry, str)]


def compare(plan, here, reference):
    """Returns a line for each difference that `docs/differences.md` does not list."""
    ours, theirs = _without_messages(here["plain"]), _without_messages(reference["plain"])
    *completed, last = reference["plain"]["calls"]
    if any(failure.explains(plan, last) for failure in FAILURES_OF_THE_REFERENCE):
        # The calls before that one must agree, and it must succeed here.
        count = len(completed)
        found = list(differences(ours["calls"][:count], theirs["calls"][:count], "calls"))
        errors = [call["error"] for call in ours["calls"][: count + 1] if "error" in call]
        if _has_a_saver_hook_with_no_saver(plan, here["plain"]):
            errors = []
        found += [f"{error} here, where only 2.15 should fail" for error in errors]
    else:
        for allow in ALLOWANCES.values() if "files" in ours and "files" in theirs else ():
            allow(plan, ours, theirs)
        found = list(_differences_by_call(ours, theirs))
    if "fast" in here:
        fast, plain = (_results(plan, here[name]) for name in ("fast", "plain"))
        found += (f"fast against plain: {line}" for line in _differences_by_call(fast, plain))
    return found


def _has_a_saver_hook_with_no_saver(plan, run):
    """A mistake of the program's own, which 2.15 reports too unless it has failed before that."""
    is_possible = plan["saver"] and "checkpoint_saver" in hooks_of(plan)
    return is_possible and "No items in collection savers" in run["calls"][-1].get("message", "")


def _differences_by_call(ours, theirs):
    """As `differences`, but a call that fails on one side is one line, and the last."""
    for index, pair in enumerate(zip(ours["calls"], theirs["calls"], strict=False)):
        errors = [call.get("error", "no error") for call in pair]
        if errors[0] != errors[1]:
            yield f"call {index}: {errors[0]} here, {errors[1]} on the reference"
            return
        yield from differences(*pair, f"call {index}")
    for name in sorted({*ours.get("files", ())} ^ {*theirs.get("files", ())}):
        yield f"{name} is {'only' if name in ours.get('files', ()) else 'missing'} here"
    yield from differences(ours.get("summaries"), theirs.get("summaries"), "summaries")


def _without_messages(run):
    calls = [{key: call[key] for key in call if key != "message"} for call in run["calls"]]
    return copy.deepcopy({**run, "calls": calls})


def _results(plan, run):
    """What a speed option must not change. The program's hooks run only between fused calls."""
    run = _without_messages(run)
    if "steps_per_execution" in plan["speed"]:
        for call in run["calls"]:
            _drop_losses(call)
        for name in [name for name in run.get("summaries", ()) if name.startswith("more/")]:
            del run["summaries"][name]  # The program's own `SummarySaverHook` wrote it.
    return run
