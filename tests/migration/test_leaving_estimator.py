"""Runs the examples of docs/leaving-estimator.md, which assert that the predictions agree."""

import re
from pathlib import Path

import pytest

from tests.models import ROOT


def test_the_examples(tmp_path, monkeypatch):
    page = Path(ROOT, "docs/leaving-estimator.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert (tmp_path / "classifier.keras").exists()

    with pytest.raises(ValueError) as caught:
        names["estimator"].load_into_keras(names["model"], "regressor")
    assert str(caught.value).replace(names["model"].name, "sequential") in page
