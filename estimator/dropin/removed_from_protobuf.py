"""Lets `tf.train.Int64List` take booleans, as it did before protobuf 7."""

import functools
import sys
from typing import Any

from ..import_hooks import after_import

_FEATURES = "tensorflow.core.example.feature_pb2"


@functools.cache
def restore() -> None:
    """Changes the class when TensorFlow imports it. A second call does nothing."""
    after_import(_FEATURES, _accept_booleans)


def _accept_booleans() -> None:
    int64_list = sys.modules[_FEATURES].Int64List
    initialize = int64_list.__init__

    def initialize_with_integers(self: Any, **fields: Any) -> None:
        if fields.get("value") is not None:
            fields["value"] = [int(v) if isinstance(v, bool) else v for v in fields["value"]]
        initialize(self, **fields)

    int64_list.__init__ = initialize_with_integers
