"""`tf.contrib` gives 1.15's numbers and variable names."""

import pytest

from tests.reference.tf1_suite import check_tf1_programs


@pytest.mark.parametrize("suite", ["contrib_hparams", "contrib_training"])
def test_programs_agree_with_1_15(suite, tmp_path):
    check_tf1_programs(suite, tmp_path)
