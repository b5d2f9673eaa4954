"""The benchmark's arithmetic, and its rewriting of the docs, on made-up measurements."""

import pathlib
import runpy
import shutil
import xml.etree.ElementTree as ET

ROOT = pathlib.Path(__file__).parents[2]


def test_only_the_figures_are_rewritten(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools/benchmark")
    report = runpy.run_path(ROOT / "tools/benchmark/report.py")
    row = runpy.run_path(ROOT / "tools/benchmark/rows.py")["ROWS"]["small"]
    for peer, micros in zip(row.peers.values(), (400, 1000, 250, 2000), strict=True):
        peer.seconds, peer.megabytes = [micros * n / 1e6 for n in (1, 0.5, 3)], 512
    page = pathlib.Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))
    before = page.read_text("utf-8")

    report["write_docs"]([row], tmp_path)

    after = page.read_text("utf-8")
    assert "| Small MLP | speed over 2.15.1 | at least 2 | 2.50 | yes |" in after
    assert "| time over the floor's | at most 1.15 | 1.60 | **no** |" in after
    assert "| this package | 400 µs a step | 200 to 1,200 | 512 MiB |" in after
    assert "Medium MLP | speed" not in after
    assert after.split("<!-- figures")[0] == before.split("<!-- figures")[0]
    assert after.split("end of figures")[1] == before.split("end of figures")[1]
    labels = ET.parse(tmp_path / "performance.svg").findall("{*}text")
    assert [label.text for label in labels[-4:]] == ["2.50", "1.00", "4.00", "0.500"]
