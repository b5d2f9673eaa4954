"""Gives the variables of Keras 2's layers the names that they had in TensorFlow 1.15.

An estimator restores by name, so 1.15's checkpoints would not open otherwise.
"""

import contextlib
import re
from types import ModuleType
from typing import Any


class _BackendWithoutNameScopes:
    """Stands in for Keras's `backend` module."""

    name_scope = contextlib.nullcontext

    def __init__(self, backend: ModuleType) -> None:
        self._backend = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


def _drop_cell_scope(module: Any) -> None:
    """Restores `lstm/kernel` for `lstm/lstm_cell/kernel`. The module opens no other name scope."""
    module.backend = _BackendWithoutNameScopes(module.backend)


def _start_words_at_numbered_capitals(module: Any) -> None:
    """Restores `conv_lst_m2d` for `conv_lstm2d`, as the name that a layer takes from its class."""
    layer_name = module.to_snake_case
    module.to_snake_case = lambda name: layer_name(re.sub(r"(?<=[A-Z])(?=[A-Z]\d)", "_", name))


# Modules of Keras 2, and the function that changes each once it is imported.
CHANGES = {
    "tf_keras.src.layers.rnn.base_rnn": _drop_cell_scope,
    "tf_keras.src.layers.rnn.stacked_rnn_cells": _drop_cell_scope,
    "tf_keras.src.utils.generic_utils": _start_words_at_numbered_capitals,
}
