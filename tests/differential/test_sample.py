"""A sample of the generated programs, against what they did on TensorFlow 2.15.1.

To record it anew, give its seeds and `--record` to `python -m tests.differential.campaign`.
"""

import json
import sys

import pytest

from tests.differential import campaign, comparison, plans

RECORDED = {int(seed): run for seed, run in json.loads(campaign.SAMPLE.read_text()).items()}


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    return campaign.observe(sys.executable, list(RECORDED), tmp_path_factory.mktemp("observed"))


@pytest.mark.parametrize("seed", RECORDED)
def test_it_does_what_it_did_on_the_reference(observed, seed):
    plan = plans.make_plan(seed)
    assert RECORDED[seed]["plan"] == plans.describe(plan), "The plan has changed. Record it anew."
    assert not comparison.compare(plan, observed[seed], RECORDED[seed])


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
