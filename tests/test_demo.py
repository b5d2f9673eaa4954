import re

from tests import models
from tests.dropin.processes import python


def test_digits(tmp_path):
    output = python(f"{models.ROOT}/examples/digits.py", tmp_path, cwd=tmp_path).stdout
    assert float(re.search(r"held-out digits: ([\d.]+)", output)[1]) >= 0.95
    read, true = re.findall(r"\[([\d ]+)\]", output)
    assert sum(a == b for a, b in zip(read.split(), true.split(), strict=True)) >= 9
    assert f"tensorboard --logdir {tmp_path}" in output
