"""Contrib's cells, CRF and decoders give 1.15's values, shapes, variables and gradients."""

import pytest

from tests.reference.tf1_suite import check_tf1_programs


@pytest.mark.parametrize("suite", ["rnn_cells", "crf", "seq2seq"])
def test_matches_tensorflow_1_15(suite, tmp_path):
    check_tf1_programs(suite, tmp_path)
