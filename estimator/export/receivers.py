"""The inputs of an exported model: what a request feeds, and the features made from it."""

import collections
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.compat import v1

AnyTensor: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor
Tensors: TypeAlias = AnyTensor | dict[str, AnyTensor]
ParseSpec: TypeAlias = dict[str, tf.io.FixedLenFeature | tf.io.VarLenFeature]

_ServingFields = collections.namedtuple(
    "_ServingFields", "features receiver_tensors receiver_tensors_alternatives"
)
_SupervisedFields = collections.namedtuple("_SupervisedFields", "features labels receiver_tensors")


class ServingInputReceiver(_ServingFields):
    """What a `serving_input_receiver_fn` returns: the inputs of a request, and their features.

    Args:
        features: A dict of dense, sparse or ragged tensors for the `model_fn`. A single tensor
            reaches it as `{"feature": tensor}`.
        receiver_tensors: A dict of the tensors that a request feeds, usually placeholders. A single
            tensor is named `"input"`.
        receiver_tensors_alternatives: Other groups of tensors that a request may feed instead, by
            name. Each adds serving signatures called `"<name>:<output>"`.

    Raises:
        ValueError: A value is not a tensor, or a key is not a string. The keys of `features` may
            also be integers.

    Example:
        def serving_input_receiver_fn():
            pixels = tf.compat.v1.placeholder(tf.float32, [None, 64])
            return tf.estimator.export.ServingInputReceiver({"x": pixels / 16}, {"pixels": pixels})

        model.export_saved_model("export", serving_input_receiver_fn)
    """

    def __new__(
        cls,
        features: Tensors,
        receiver_tensors: Tensors,
        receiver_tensors_alternatives: dict[str, Tensors] | None = None,
    ) -> "ServingInputReceiver":
        return super().__new__(
            cls,
            _named(features, "features", "feature"),
            _named(receiver_tensors, "receiver_tensors", "input"),
            _named_alternatives(receiver_tensors_alternatives),
        )


class TensorServingInputReceiver(_ServingFields):
    """A `ServingInputReceiver` for a `model_fn` whose features are one tensor, and not a dict.

    Args:
        features: The dense, sparse or ragged tensor for the `model_fn`.
        receiver_tensors: A dict of the tensors that a request feeds. A single tensor is named
            `"input"`.
        receiver_tensors_alternatives: Other groups of tensors that a request may feed instead, by
            name.

    Raises:
        ValueError: A value is not a tensor, or a key is not a string.

    Example:
        def serving_input_receiver_fn():
            x = tf.compat.v1.placeholder(tf.float32, [None, 64])
            return tf.estimator.export.TensorServingInputReceiver(x, x)
    """

    def __new__(
        cls,
        features: AnyTensor,
        receiver_tensors: Tensors,
        receiver_tensors_alternatives: dict[str, Tensors] | None = None,
    ) -> "TensorServingInputReceiver":
        _check_tensor(features, "features")
        return super().__new__(
            cls,
            features,
            _named(receiver_tensors, "receiver_tensors", "input"),
            _named_alternatives(receiver_tensors_alternatives),
        )


class UnsupervisedInputReceiver(ServingInputReceiver):
    """The input of an exported training or evaluation graph that has no labels.

    Args:
        features: The tensors for the `model_fn`, as for `ServingInputReceiver`.
        receiver_tensors: The tensors that a request feeds.

    Raises:
        ValueError: A value is not a tensor, or a key is not a string.
    """

    def __new__(cls, features: Tensors, receiver_tensors: Tensors) -> "UnsupervisedInputReceiver":
        return _ServingFields.__new__(cls, *ServingInputReceiver(features, receiver_tensors))


class SupervisedInputReceiver(_SupervisedFields):
    """The input of an exported training or evaluation graph.

    Args:
        features: A tensor or a dict of tensors, which reaches the `model_fn` as it is.
        labels: The labels, likewise.
        receiver_tensors: A dict of the tensors that a request feeds. A single tensor is named
            `"input"`.

    Raises:
        ValueError: A value is not a tensor, or a key is not a string.
    """

    def __new__(
        cls, features: Tensors, labels: Tensors, receiver_tensors: Tensors
    ) -> "SupervisedInputReceiver":
        _named(features, "features", "feature")
        _named(labels, "labels", "label")
        receiver_tensors = _named(receiver_tensors, "receiver_tensors", "input")
        return super().__new__(cls, features, labels, receiver_tensors)


def build_parsing_serving_input_receiver_fn(
    feature_spec: ParseSpec, default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Makes a `serving_input_receiver_fn` for requests that hold serialized `tf.train.Example`s.

    Args:
        feature_spec: How to parse each feature, as for `tf.io.parse_example`.
        default_batch_size: The number of examples in every request. By default, any number.

    Returns:
        A function for `export_saved_model`. Its receiver has one input, named `"examples"`.

    Example:
        spec = tf.feature_column.make_parse_example_spec(columns)
        receiver_fn = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
        model.export_saved_model("export", receiver_fn)
    """

    def serving_input_receiver_fn() -> ServingInputReceiver:
        examples = v1.placeholder(tf.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(
            v1.parse_example(examples, feature_spec), {"examples": examples}
        )

    return serving_input_receiver_fn


def build_raw_serving_input_receiver_fn(
    features: dict[str, tf.Tensor], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Makes a `serving_input_receiver_fn` for requests that hold the features themselves.

    Args:
        features: A sample of each feature. Only its type and its shape after the first axis count.
        default_batch_size: The number of examples in every request. By default, any number.

    Returns:
        A function for `export_saved_model`. Its receiver has an input for each feature.

    Example:
        sample = {"x": tf.zeros([1, 64])}
        receiver_fn = tf.estimator.export.build_raw_serving_input_receiver_fn(sample)
        model.export_saved_model("export", receiver_fn)
    """

    def serving_input_receiver_fn() -> ServingInputReceiver:
        inputs = _placeholders(features, default_batch_size)
        return ServingInputReceiver(inputs, inputs)

    return serving_input_receiver_fn


def build_raw_supervised_input_receiver_fn(
    features: Tensors, labels: Tensors, default_batch_size: int | None = None
) -> Callable[[], SupervisedInputReceiver]:
    """Makes a receiver function for exporting a training or an evaluation graph.

    Args:
        features: A sample tensor, or a dict of them. Only the types and the shapes after the first
            axis count. A single tensor is fed as `"input"`.
        labels: A sample of the labels, likewise. A single tensor is fed as `"label"`.
        default_batch_size: The number of examples in every request. By default, any number.

    Returns:
        A function for `experimental_export_all_saved_models`.

    Raises:
        ValueError: `features` and `labels` have a key in common.

    Example:
        receiver_fn = tf.estimator.experimental.build_raw_supervised_input_receiver_fn(
            {"x": tf.zeros([1, 64])}, tf.zeros([1])
        )
        model.experimental_export_all_saved_models("export", {"eval": receiver_fn})
    """
    both_named = isinstance(features, dict) and isinstance(labels, dict)
    if both_named and (shared := features.keys() & labels.keys()):
        raise ValueError(
            f"`features` and `labels` are fed by name, and both have {sorted(shared)}. Rename one."
        )

    def supervised_input_receiver_fn() -> SupervisedInputReceiver:
        x, y = (_placeholders(sample, default_batch_size) for sample in (features, labels))
        inputs = {**_named(x, "features", "input"), **_named(y, "labels", "label")}
        return SupervisedInputReceiver(x, y, inputs)

    return supervised_input_receiver_fn


def _placeholders(sample: Tensors, batch_size: int | None) -> Tensors:
    """Returns placeholders with the types and shapes of `sample`, but for the batch size."""
    if isinstance(sample, dict):
        return {key: _placeholders(value, batch_size) for key, value in sample.items()}
    shape = tf.TensorShape([batch_size]).concatenate(sample.shape[1:])
    op = getattr(sample, "op", None)  # An eager tensor has none.
    return v1.placeholder(sample.dtype, shape, op.name if op is not None else None)


def _named_alternatives(alternatives: dict[str, Tensors] | None) -> dict[str, Tensors] | None:
    if alternatives is None:
        return None
    argument = "receiver_tensors_alternatives"
    if not isinstance(alternatives, dict):
        raise ValueError(f"`{argument}` must be a dict. Received: {alternatives!r}")
    return {
        name: _named(tensors, f"{argument}[{name!r}]", "input")
        for name, tensors in alternatives.items()
    }


def _named(tensors: Tensors, argument: str, default_key: str) -> dict[Any, AnyTensor]:
    """Checks a dict of tensors and returns it. A single tensor is put under `default_key`."""
    if not isinstance(tensors, dict):
        _check_tensor(tensors, argument)
        return {default_key: tensors}
    # The keys of receiver tensors become the names of a signature's inputs.
    key_types = (str,) if argument.startswith("receiver") else (str, int)
    for key, tensor in tensors.items():
        if not isinstance(key, key_types):
            raise ValueError(f"The keys of `{argument}` must be strings. Received: {key!r}")
        _check_tensor(tensor, f"{argument}[{key!r}]")
    return tensors


def _check_tensor(value: object, argument: str) -> None:
    """Accepts tensors, and wrappers that hold one as `.tensor` and that TensorFlow can convert."""
    if isinstance(value, tf.Tensor | tf.SparseTensor | tf.RaggedTensor):
        return
    error = ValueError(
        f"`{argument}` must be a dense, sparse or ragged tensor. Received: {value!r}"
    )
    if not hasattr(value, "tensor"):
        raise error
    try:
        tf.convert_to_tensor(value)
    except (TypeError, ValueError) as cause:
        raise error from cause
