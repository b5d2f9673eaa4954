"""The heads and Estimator extenders of `tf.contrib.estimator`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

from ...calling import call_with
from ...config import RunConfig
from ...core import EstimatorV1
from ...export import PredictOutput
from ...heads import v1 as heads
from ...heads.types import Features, Labels, WeightColumn
from ...spec import EstimatorSpec, ModeKeys

_MEAN = v1.losses.Reduction.SUM_OVER_BATCH_SIZE


def multi_class_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> heads._Head:
    """Makes a `MultiClassHead` for v1 models, which takes v1 optimizers.

    Args:
        n_classes: As for `MultiClassHead`.
        weight_column: As for `MultiClassHead`.
        label_vocabulary: As for `MultiClassHead`.
        loss_reduction: One of `tf.compat.v1.losses.Reduction`.
        loss_fn: As for `MultiClassHead`.
        name: As for `MultiClassHead`.

    Returns:
        The head.
    """
    return heads._multi_class_head_with_softmax_cross_entropy_loss(
        n_classes, weight_column, label_vocabulary, loss_reduction, loss_fn, name
    )


def binary_classification_head(
    weight_column: WeightColumn = None,
    thresholds: Sequence[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> heads._Head:
    """Makes a `BinaryClassHead` for v1 models, which takes v1 optimizers.

    Args:
        weight_column: As for `BinaryClassHead`.
        thresholds: As for `BinaryClassHead`.
        label_vocabulary: As for `BinaryClassHead`.
        loss_reduction: One of `tf.compat.v1.losses.Reduction`.
        loss_fn: As for `BinaryClassHead`.
        name: As for `BinaryClassHead`.

    Returns:
        The head.
    """
    return heads._binary_logistic_head_with_sigmoid_cross_entropy_loss(
        weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, name
    )


def regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str | None = None,
) -> heads._Head:
    """Makes a `RegressionHead` for v1 models, which takes v1 optimizers.

    Args:
        weight_column: As for `RegressionHead`.
        label_dimension: As for `RegressionHead`.
        loss_reduction: One of `tf.compat.v1.losses.Reduction`.
        loss_fn: As for `RegressionHead`.
        inverse_link_fn: As for `RegressionHead`.
        name: As for `RegressionHead`.

    Returns:
        The head.
    """
    return heads._regression_head(
        weight_column, label_dimension, loss_reduction, loss_fn, inverse_link_fn, name
    )


def forward_features(
    estimator: EstimatorV1,
    keys: str | Sequence[str] | None = None,
    sparse_default_values: Mapping[str, Any] | None = None,
) -> EstimatorV1:
    """Makes an Estimator of the same model whose predictions also hold some of the features.

    Args:
        estimator: An Estimator whose predictions are a dict.
        keys: The features to pass on, such as an example's id. The default is all of them.
        sparse_default_values: For each sparse feature among them, the value that fills its gaps.

    Returns:
        The new Estimator.

    Raises:
        TypeError: If `keys` holds anything but strings.
    """
    names = [keys] if isinstance(keys, str) else keys
    if names is not None and not all(isinstance(name, str) for name in names):
        raise TypeError(f"`keys` must be a string or a list of strings. Received: {keys!r}")

    def model_fn(features: Features, labels: Labels, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.PREDICT:
            return spec
        if not isinstance(spec.predictions, dict):
            raise ValueError(f"Features need a dict of predictions, not {spec.predictions!r}.")
        added = {
            name: _forwarded(features, name, sparse_default_values or {})
            for name in (features if names is None else names)
        }
        if taken := sorted(added.keys() & spec.predictions.keys()):
            raise ValueError(f"Predictions named {taken} exist already. Leave them out of `keys`.")
        outputs = dict(spec.export_outputs)
        for signature in "predict", tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY:
            if isinstance(outputs.get(signature), PredictOutput):
                outputs[signature] = PredictOutput(outputs[signature].outputs | added)
        return spec._replace(predictions=spec.predictions | added, export_outputs=outputs)

    return EstimatorV1(model_fn, config=estimator.config)


def _forwarded(features: Features, name: str, defaults: Mapping[str, Any]) -> tf.Tensor:
    if name not in features:
        raise ValueError(f"`keys` has {name!r}, but the features are {sorted(features)}.")
    feature = v1.convert_to_tensor_or_sparse_tensor(features[name])
    if not isinstance(feature, tf.SparseTensor):
        return feature
    if name not in defaults:
        raise ValueError(f"The feature {name!r} is sparse, so `sparse_default_values` needs it.")
    return tf.sparse.to_dense(feature, defaults[name])


def replicate_model_fn(
    model_fn: Callable[..., EstimatorSpec],
    loss_reduction: str = v1.losses.Reduction.SUM_BY_NONZERO_WEIGHTS,
    devices: Sequence[str] | None = None,
) -> Callable[..., EstimatorSpec]:
    """Runs a model on one device. 1.15's towers on several devices are not provided.

    Args:
        model_fn: The model.
        loss_reduction: How towers' losses would be combined. It does not matter for one.
        devices: A list of one device. The default is the machine's GPUs, or else its CPU.

    Returns:
        A `model_fn`.

    Raises:
        NotImplementedError: If there is more than one device.
    """
    devices = devices or [gpu.name for gpu in tf.config.list_logical_devices("GPU")] or ["/CPU:0"]
    if len(devices) > 1:
        raise NotImplementedError(
            f"replicate_model_fn is provided for one device, and `devices` is {devices}. To train "
            "on all of them, remove it and use RunConfig(train_distribute=MirroredStrategy())."
        )

    def on_device(
        features: Features,
        labels: Labels,
        mode: str,
        params: Any = None,
        config: RunConfig | None = None,
    ) -> EstimatorSpec:
        with v1.device(devices[0]):
            return call_with(
                model_fn, features=features, labels=labels, mode=mode, params=params, config=config
            )

    return on_device
