"""A small table, and the ways in which the Keras tests feed it."""

import numpy as np
import tensorflow as tf

_rng = np.random.RandomState(0)
X = (_rng.randn(16, 3) + 1).astype("float32")
Y = (X.sum(axis=1, keepdims=True) > 3).astype("float32")
WEIGHTS = _rng.rand(16).astype("float32")
CPUS = ["/cpu:0", "/cpu:1"]


def batches(features=X, labels=Y, size=4):
    return lambda: tf.data.Dataset.from_tensor_slices((features, labels)).batch(size)


def mirrored():
    return tf.distribute.MirroredStrategy(CPUS)


def central():
    return tf.distribute.experimental.CentralStorageStrategy(CPUS, "/cpu:0")


def config(directory, strategy=None, seed=1):
    return tf.estimator.RunConfig(
        model_dir=str(directory),
        tf_random_seed=seed,
        train_distribute=strategy and strategy(),
        eval_distribute=strategy and strategy(),
        session_config=tf.compat.v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True),
    )


def saved(estimator):
    """The newest checkpoint's tensors, by key."""
    names = set(estimator.get_variable_names()) - {"_CHECKPOINTABLE_OBJECT_GRAPH"}
    return {name: estimator.get_variable_value(name) for name in names}


def serving(*names):
    """Feeds one placeholder to the features called `names`."""

    def receiver():
        x = tf.compat.v1.placeholder(tf.float32, [None, 3])
        features = {name: tf.identity(x, name) for name in names}
        return tf.estimator.export.ServingInputReceiver(features, {"x": x})

    return receiver


def served(path):
    """What each signature of an export returns for the first rows."""
    signatures = tf.saved_model.load(path).signatures
    return {
        name: {key: value.numpy() for key, value in function(x=tf.constant(X[:2])).items()}
        for name, function in signatures.items()
    }
