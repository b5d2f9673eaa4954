"""`docs/architecture.md` describes the package as it is."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")


def test_its_table_has_the_layers_that_lint_enforces():
    settings = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    listed = settings.partition("\nlayers = [")[2].partition("]")[0]
    enforced = [re.findall(r"\w+", layer) for layer in re.findall(r'"(.+)"', listed)]
    first_cells = re.findall(r"^\| (`.+?) \|", PAGE, re.MULTILINE)
    assert enforced
    assert [re.findall(r"`(\w+)", cell) for cell in first_cells] == enforced


def test_the_files_that_it_names_exist():
    named = re.findall(r"`([\w/]+(?:\.py|/))`", PAGE)
    folders = [ROOT, ROOT / "estimator", ROOT / "estimator/cli", ROOT / "estimator/distribute"]
    assert named
    assert [name for name in named if not any((f / name).exists() for f in folders)] == []
