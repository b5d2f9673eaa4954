"""Compares what a program did here with what it did on 2.15, and a fast run with a plain one."""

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
]


def compare(plan, here, reference):
    """Returns a line for each difference that `docs/differences.md` does not list."""
    ours, theirs = _without_messages(here["plain"]), _without_messages(reference["plain"])
    *completed, last = reference["plain"]["calls"]
    if any(failure.explains(plan, last) for failure in FAILURES_OF_THE_REFERENCE):
        # The calls before that one must agree, and it must succeed here.
        count = len(completed)
        found = list(differences(ours["calls"][:count], theirs["calls"][:count], "calls"))
        errors = [call["error"] for call in ours["calls"][: count + 1] if "error" in call]
        found += [f"{error} here, where only 2.15 should fail" for error in errors]
    else:
        found = list(_differences_by_call(ours, theirs))
    if "fast" in here:
        fast, plain = (_results(plan, here[name]) for name in ("fast", "plain"))
        found += (f"fast against plain: {line}" for line in _differences_by_call(fast, plain))
    return found


def _differences_by_call(ours, theirs):
    """As `differences`, but a call that fails on one side is one line, and the last."""
    for index, pair in enumerate(zip(ours["calls"], theirs["calls"], strict=False)):
        errors = [call.get("error", "no error") for call in pair]
        if errors[0] != errors[1]:
            yield f"call {index}: {errors[0]} here, {errors[1]} on the reference"
            return
        yield from differences(*pair, f"call {index}")
    yield from differences({**ours, "calls": None}, {**theirs, "calls": None}, "afterwards")


def _without_messages(run):
    calls = [{key: call[key] for key in call if key != "message"} for call in run["calls"]]
    return {**run, "calls": calls}


def _results(plan, run):
    """What a speed option must not change. Hooks see only the last loss of fused steps."""
    run = _without_messages(run)
    if "steps_per_execution" in plan["speed"]:
        for call in run["calls"]:
            call["hooks"] = [entry for entry in call.get("hooks", ()) if isinstance(entry, str)]
    return run
