"""Compares what a program did here with what it did on 2.15, and a fast run with a plain one."""

from tests.reference.suite import differences


def compare(plan, here, reference):
    """Returns a line for each difference that `docs/differences.md` does not list."""
    found = list(differences(*(_comparable(plan, run["plain"]) for run in (here, reference))))
    if "fast" in here:
        fast, plain = (_results(plan, here[name]) for name in ("fast", "plain"))
        found += differences(fast, plain, f"with {plan['speed']}")
    return found


def _comparable(plan, run):
    calls = [{key: call[key] for key in call if key != "message"} for call in run["calls"]]
    return {**run, "calls": calls}


def _results(plan, run):
    """What a speed option must not change."""
    return _comparable(plan, run)["calls"]
