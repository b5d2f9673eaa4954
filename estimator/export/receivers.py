"""The inputs of an exported model: what a request feeds, and the features made from it."""

import collections
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.compat import v1

_ServingFields = collections.namedtuple(
    "_ServingFields", "features receiver_tensors receiver_tensors_alternatives"
)
_SupervisedFields = collections.namedtuple("_SupervisedFields", "features labels receiver_tensors")


class ServingInputReceiver(_ServingFields):
    """What a `serving_input_receiver_fn` returns.

        def serving_input_receiver_fn():
            pixels = tf.compat.v1.placeholder(tf.float32, [None, 64])
            return ServingInputReceiver({"x": pixels / 16}, {"pixels": pixels})

    Args:
        features: The tensors for `model_fn`. A lone tensor arrives as `{"feature": tensor}`.
        receiver_tensors: The tensors that a request feeds. A lone one is named "input".
        receiver_tensors_alternatives: Other groups of tensors that a request may feed instead,
            by name. Each adds signatures called "<name>:<output>".
    """

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> "ServingInputReceiver":
        features = _named(features, "features", "feature")
        return super().__new__(
            cls, features, *_receivers(receiver_tensors, receiver_tensors_alternatives)
        )


class TensorServingInputReceiver(_ServingFields):
    """A `ServingInputReceiver` for a `model_fn` whose features are one tensor, not a dict.

    x = tf.compat.v1.placeholder(tf.float32, [None, 64])
    receiver = TensorServingInputReceiver(x, x)
    """

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> "TensorServingInputReceiver":
        _check_tensor(features, "features")
        return super().__new__(
            cls, features, *_receivers(receiver_tensors, receiver_tensors_alternatives)
        )


class UnsupervisedInputReceiver(ServingInputReceiver):
    """The input of a training or evaluation graph that has no labels."""

    def __new__(cls, features: Any, receiver_tensors: Any) -> "UnsupervisedInputReceiver":
        return _ServingFields.__new__(cls, *ServingInputReceiver(features, receiver_tensors))


class SupervisedInputReceiver(_SupervisedFields):
    """The input of a training or evaluation graph. Features and labels arrive as they are."""

    def __new__(
        cls, features: Any, labels: Any, receiver_tensors: Any
    ) -> "SupervisedInputReceiver":
        _named(features, "features", "feature")
        _named(labels, "labels", "label")
        return super().__new__(cls, features, labels, _receivers(receiver_tensors, None)[0])


def build_parsing_serving_input_receiver_fn(
    feature_spec: dict[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Returns a receiver function for serialized `tf.train.Example`s, fed as "examples".

    build_parsing_serving_input_receiver_fn({"x": tf.io.FixedLenFeature([64], tf.float32)})
    """

    def serving_input_receiver_fn() -> ServingInputReceiver:
        examples = v1.placeholder(tf.string, [default_batch_size], "input_example_tensor")
        return ServingInputReceiver(
            v1.parse_example(examples, feature_spec), {"examples": examples}
        )

    return serving_input_receiver_fn


def build_raw_serving_input_receiver_fn(
    features: dict[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Returns a receiver function that is fed tensors like `features`, at any batch size.

    build_raw_serving_input_receiver_fn({"x": tf.zeros([1, 64])})
    """

    def serving_input_receiver_fn() -> ServingInputReceiver:
        fed = _placeholders(features, default_batch_size)
        return ServingInputReceiver(fed, fed)

    return serving_input_receiver_fn


def build_raw_supervised_input_receiver_fn(
    features: Any, labels: Any, default_batch_size: int | None = None
) -> Callable[[], SupervisedInputReceiver]:
    """Returns a receiver function for exporting a training or an evaluation graph.

    build_raw_supervised_input_receiver_fn({"x": tf.zeros([1, 64])}, tf.zeros([1]))
    """
    both_named = isinstance(features, dict) and isinstance(labels, dict)
    if both_named and (shared := features.keys() & labels.keys()):
        raise ValueError(
            f"Features and labels are fed by name, and both have {sorted(shared)}. Rename one."
        )

    def supervised_input_receiver_fn() -> SupervisedInputReceiver:
        x, y = (_placeholders(like, default_batch_size) for like in (features, labels))
        fed = {**_named(x, "features", "input"), **_named(y, "labels", "label")}
        return SupervisedInputReceiver(x, y, fed)

    return supervised_input_receiver_fn


def _placeholders(like: Any, batch_size: int | None) -> Any:
    if isinstance(like, dict):
        return {key: _placeholders(value, batch_size) for key, value in like.items()}
    shape = tf.TensorShape([batch_size]).concatenate(like.shape[1:])
    op = getattr(like, "op", None)  # An eager tensor has none.
    return v1.placeholder(like.dtype, shape, op.name if op is not None else None)


def _receivers(tensors: Any, alternatives: Any) -> tuple[dict[Any, Any], dict[str, Any] | None]:
    tensors = _named(tensors, "receiver_tensors", "input")
    if alternatives is None:
        return tensors, None
    name = "receiver_tensors_alternatives"
    if not isinstance(alternatives, dict):
        raise ValueError(f"`{name}` must be a dict. Received: {alternatives!r}")
    return tensors, {k: _named(v, f"{name}[{k!r}]", "input") for k, v in alternatives.items()}


def _named(tensors: Any, name: str, default_key: str) -> dict[Any, Any]:
    """Returns a checked dict of tensors, made from one or from a lone tensor."""
    if not isinstance(tensors, dict):
        _check_tensor(tensors, name)
        return {default_key: tensors}
    key_types = (str,) if name.startswith("receiver") else (str, int)
    for key, tensor in tensors.items():
        if not isinstance(key, key_types):
            raise ValueError(f"The keys of `{name}` must be strings. Received: {key!r}")
        _check_tensor(tensor, f"{name}[{key!r}]")
    return tensors


def _check_tensor(value: Any, name: str) -> None:
    if not isinstance(value, (tf.Tensor, tf.SparseTensor, tf.RaggedTensor)):
        raise ValueError(f"`{name}` must be a dense, sparse or ragged tensor. Received: {value!r}")
