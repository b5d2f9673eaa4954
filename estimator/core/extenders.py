"""Functions that make one Estimator out of another."""

from collections.abc import Callable

from ..calling import call_with, fn_args
from ..config import RunConfig
from ..spec import EstimatorSpec, ModeKeys, Nest
from .estimator import Estimator

_METRIC_FN_ARGUMENTS = ("features", "labels", "predictions", "config")


def add_metrics(estimator: Estimator, metric_fn: Callable[..., dict[str, Nest]]) -> Estimator:
    """Returns an Estimator of the same model and folder that evaluates more metrics.

        def recall(labels, predictions):
            return {"recall": tf.compat.v1.metrics.recall(labels, predictions["class"])}

        model = add_metrics(model, recall)

    Args:
        estimator: The Estimator whose model is evaluated. It stays as it is.
        metric_fn: Takes any of `features`, `labels`, `predictions` and `config`, and returns a dict
            like the `eval_metric_ops` of a spec. Its metrics replace those of the same name.

    Returns:
        The new Estimator.

    Raises:
        ValueError: If `metric_fn` takes any other argument.
    """
    if unknown := [name for name in fn_args(metric_fn) if name not in _METRIC_FN_ARGUMENTS]:
        raise ValueError(f"`metric_fn` may take {_METRIC_FN_ARGUMENTS}. It also takes: {unknown}")

    def model_fn(features: Nest, labels: Nest, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        added = call_with(
            metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config
        )
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **added})

    return Estimator(
        model_fn, config=estimator.config, warm_start_from=estimator._warm_start_settings
    )
