"""A sample of the generated programs, against what they did on TensorFlow 2.15.1.

To record it anew, give its seeds and `--record` to `python -m tests.differential.campaign`.
"""

import json
import sys

from tests.differential import campaign, comparison, plans

RECORDED = {int(seed): run for seed, run in json.loads(campaign.SAMPLE.read_text()).items()}


def test_they_do_what_they_did_on_the_reference(tmp_path):
    # One test for all seeds, or each process that gets a share of them would run them all.
    observed, differences = campaign.observe(sys.executable, list(RECORDED), tmp_path), {}
    for seed, recorded in RECORDED.items():
        plan = plans.make_plan(seed)
        assert recorded["plan"] == plans.describe(plan), f"Plan {seed} has changed. Record it anew."
        if lines := comparison.compare(plan, observed[seed], recorded):
            differences[seed] = lines
    assert differences == {}


def test_another_weight_is_noticed():
    seed, run = next(
        (seed, run) for seed, run in RECORDED.items() if run["plain"]["calls"][-1].get("checkpoint")
    )
    changed = json.loads(json.dumps(run))
    changed["plain"]["calls"][-1]["checkpoint"]["values"]["b"] += 0.001
    (line,) = comparison.compare(plans.make_plan(seed), changed, run)
    assert "['b']" in line


def test_each_rule_names_a_row_of_the_docs():
    page = (campaign.ROOT / "docs" / "differences.md").read_text()
    rows = [*comparison.ALLOWANCES, *(f.row for f in comparison.FAILURES_OF_THE_REFERENCE)]
    assert not [row for row in rows if f"\n| {row} |" not in page]
