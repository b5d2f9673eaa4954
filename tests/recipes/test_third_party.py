"""Unmodified packages of the Estimator era, and the example on one of them, against 2.15."""

import json

from tests.dropin.processes import python
from tests.recipes.third_party_programs import EXAMPLES, suite
from tests.reference.suite import differences


def test_mesh_tensorflow_and_tensorflow_ranking_give_the_figures_of_2_15(tmp_path):
    module, output = "tests.recipes.third_party_programs", tmp_path / "figures.json"
    python("-m", "estimator", "run", "--legacy", "-m", module, output, cwd=EXAMPLES.parent)
    figures = json.loads(output.read_text())
    assert not list(differences(figures, {name: suite.expected(name) for name in suite.programs}))
    assert figures["mesh_example"]["learns"]
    assert figures["ranking_groupwise"]["learns"]
    assert figures["ranking_dnn"]["learns"]
