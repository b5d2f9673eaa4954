"""`estimator diff`."""

import numpy as np
import pytest

from tests.checkpoints import damage
from tests.migration.checkpoints import counting, save

NAN = float("nan")


@pytest.fixture
def diff(tmp_path, command):
    def run(a, b, *options, code=1):
        return command(
            "diff", save(tmp_path / "a", a), save(tmp_path / "b", b), *options, code=code
        )

    return run


def changes(report):
    return {(p["a"]["name"], p["b"]["name"]): p["changes"] for p in report["pairs"]}


def test_equal_checkpoints(diff):
    values = {"w": [1.0, NAN, float("inf")], "words": ["a"], "empty": counting(0), "on": True}
    assert "The same in both: 4 of 4 variables." in diff(values, values, code=0)


def test_every_kind_of_change(diff):
    a = {
        "gone": [1.0, 2.0],
        "old": counting(4),
        "dense/kernel": counting(5),
        "grown": counting(3),
        "turned": counting(2, 3),
        "half": counting(7),
        "w": [3.0, 4.0, 0.0],
    }
    b = {
        "added": [5.0, 6.0],
        "new": counting(4),
        "model/dense/kernel": counting(5, start=1),
        "grown": counting(6),
        "turned": counting(2, 3).T,
        "half": counting(7).astype(np.float16),
        "w": [3.0, 2.0, 0.0],
    }
    report = diff(a, b, "--json")
    assert [v["name"] for v in report["only_in_a"] + report["only_in_b"]] == ["gone", "added"]
    assert changes(report) == {
        ("old", "new"): ["renamed"],
        ("dense/kernel", "model/dense/kernel"): ["renamed", "values"],
        ("grown", "grown"): ["reshaped"],
        ("turned", "turned"): ["reshaped"],
        ("half", "half"): ["retyped"],
        ("w", "w"): ["values"],
    }
    assert report["pairs"][-1]["distance"] == {"differing": 1, "largest": 2, "relative": 0.4}
    lines = [line.split() for line in diff(a, b).splitlines()]
    assert ["w", "1", "of", "3", "2", "0.4"] in lines
    assert ["old", "new", "same"] in lines
    assert next(line for line in lines if "turned" in line)[-2:] == ["same,", "transposed"]


def test_zeros_are_renamed_only_if_their_names_agree(diff):
    zeros = [0.0, 0.0]
    a = {"x/first/bias": zeros, "x/second/bias": zeros, "mean": zeros}
    b = {"y/second/bias": zeros, "z/first/bias": zeros, "offset": zeros}
    assert list(changes(diff(a, b, "--json"))) == [
        ("x/first/bias", "z/first/bias"),
        ("x/second/bias", "y/second/bias"),
    ]


def test_tolerance_and_weights_only(diff):
    a = {"w": [1.0], "w/Adam": [1.0], "global_step": 1}
    b = {"w": [1.25], "w/Adam": [9.0], "global_step": 2, "beta1_power": 0.5}
    diff(a, b, "--tolerance=0.25")
    diff(a, b, "--tolerance=0.2", "--weights-only")
    assert "to within 0.25" in diff(a, b, "--tolerance=0.25", "--weights-only", code=0)


def test_a_feature_that_is_named_like_an_optimizer_is_a_weight(diff):
    a, b = ({"linear/SGD/weights": [x], "training/SGD/m/weights": [x]} for x in (1.0, 2.0))
    report = diff(a, b, "--weights-only", "--json")
    assert changes(report) == {("linear/SGD/weights", "linear/SGD/weights"): ["values"]}


@pytest.mark.parametrize("pair", [(1.0, NAN), (2**60, 2**60 + 1), ("a", "b")])
def test_differences_that_floats_would_hide(diff, pair):
    report = diff({"w": [pair[0]]}, {"w": [pair[1]]}, "--json", "--tolerance=0.5")
    assert report["pairs"][0]["distance"]["differing"] == 1


def test_a_missing_or_damaged_checkpoint(tmp_path, command):
    a, b = (save(tmp_path / name, {"w": counting(9)}) for name in "ab")
    assert "Nothing is there" in command("diff", a, tmp_path / "c", code=2)
    assert f"Name one of {a}, {b}" in command("diff", a, tmp_path, code=2)
    damage.KINDS["flipped weight"](b)
    assert f"{b} is damaged" in command("diff", a, b, code=2)
