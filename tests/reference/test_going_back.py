"""What this package stores opens on TensorFlow 2.15.1. `make reference-venv` installs that."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import tensorflow as tf

from tests import models
from tests.models import CPUS, classifier, make, table
from tests.reference.suite import differences, plain

PYTHON = Path(os.environ.get("REFERENCE_VENV", f"{models.ROOT}/.venvs/reference"), "bin/python")

ON_2_15 = """
import json, sys
import tensorflow as tf
from tests.models import classifier, make, table, variables
from tests.reference.suite import plain

assert tf.__version__ == "2.15.1"
models = [make(folder, classifier).train(table(), steps=3) for folder in sys.argv[1:]]
print(json.dumps([plain(variables(model)) for model in models]))
"""


@pytest.mark.skipif(not PYTHON.exists(), reason="needs `make reference-venv`")
def test_our_folders_resume_on_2_15(tmp_path):
    configs = {
        "plain": {},
        "mirrored": {"train_distribute": tf.distribute.MirroredStrategy(CPUS)},
        "with input": {"checkpoint_input": True},
    }
    expected = []
    for name, config in configs.items():
        for copy in ("here", "there"):
            model = make(tmp_path / copy / name, classifier, tf_random_seed=1, **config)
            model.train(table(), steps=4)
        resumed = make(tmp_path / "here" / name, classifier).train(table(), steps=3)
        expected.append(plain(models.variables(resumed)))
    command = [PYTHON, "-c", ON_2_15, *(tmp_path / "there" / name for name in configs)]
    done = subprocess.run(command, cwd=models.ROOT, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert not list(differences(expected, json.loads(done.stdout.splitlines()[-1])))
