"""Makes Keras layers, metrics and optimizers work inside the graphs that an Estimator builds."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from .metrics import as_pairs

if TYPE_CHECKING:
    from ...spec import EstimatorSpec


@contextlib.contextmanager
def graph_scope() -> Iterator[None]:
    """Spans the `input_fn` and `model_fn` calls that build the default graph."""
    yield


def call_model_fn(call: "Callable[[], EstimatorSpec]", mode: str) -> "EstimatorSpec":
    """Runs one `model_fn` call, and returns its spec with no Keras objects left in it."""
    spec = call()
    metrics = getattr(spec, "eval_metric_ops", None) or {}
    if all(isinstance(metric, tuple) for metric in metrics.values()):
        return spec
    return spec._replace(eval_metric_ops=as_pairs(metrics))
