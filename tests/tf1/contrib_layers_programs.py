"""Layers, slim and the other graph functions of `tf.contrib`, on TensorFlow 1.15 and here."""

import hashlib
import os

import numpy as np
import tensorflow as tf
from tensorflow.contrib import layers, slim
from tensorflow.contrib.framework.python.ops import add_arg_scope, arg_scope
from tensorflow.contrib.layers.python.layers import initializers, utils
from tensorflow.contrib.slim.nets import inception, resnet_v1, resnet_v2, vgg
from tensorflow.contrib.slim.python.slim.data import parallel_reader, tfexample_decoder

from tests.reference.tf1_suite import Tf1Suite

suite = Tf1Suite("contrib_layers")


def numbers(*shape):
    return tf.constant(np.random.RandomState(0).normal(size=shape), tf.float32)


def evaluate(fetches, updates=()):
    with tf.train.MonitoredSession() as session:
        for _ in range(2):
            session.run(updates)
        return session.run(fetches)


def names(variables):
    return [variable.op.name for variable in variables]


def network(training):
    """Most of the layers that programs use, in one model."""
    options = {
        "weights_regularizer": layers.l1_l2_regularizer(0.01, 0.02),
        "weights_initializer": initializers.variance_scaling_initializer(seed=1),
        "outputs_collections": "ends",
    }
    weighted = slim.arg_scope([slim.conv2d, slim.fully_connected], **options)
    normalized = slim.arg_scope([slim.batch_norm], is_training=training, decay=0.5)
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE), weighted, normalized:
        x = slim.repeat(numbers(3, 6, 6, 2), 2, slim.conv2d, 2, 3, normalizer_fn=slim.batch_norm)
        x = layers.separable_conv2d(x, 2, 2, depth_multiplier=1)
        x = layers.conv2d_transpose(layers.max_pool2d(x, 2), 2, 2, stride=2, activation_fn=None)
        x = layers.batch_norm(x, scale=True, updates_collections=None, fused=False, scope="eager")
        x = layers.group_norm(layers.instance_norm(layers.avg_pool2d(x, 2)), groups=1)
        x = layers.flatten(layers.conv1d(x[:, 0], 3, 2, activation_fn=tf.tanh))
        x = x + layers.flatten(layers.embed_sequence([[0, 1, 1], [2, 3, 0], [1, 1, 1]], 4, 3))
        x = layers.dropout(layers.layer_norm(x), 0.5, is_training=False)
        return layers.bias_add(slim.stack(x, slim.fully_connected, [4, 2], activation_fn=tf.tanh))


def train_op(loss):
    return layers.optimize_loss(
        loss,
        tf.train.get_or_create_global_step(),
        0.05,
        "Momentum",
        clip_gradients=1.0,
        summaries=layers.OPTIMIZER_SUMMARIES,
    )


def write_network(directory):
    tf.reset_default_graph()
    train_op(tf.reduce_sum(network(True)))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, os.path.join(directory, "model"))


@suite.program(prepare=write_network)
def layers_train_from_a_checkpoint(directory):
    outputs = network(True)
    step = train_op(tf.reduce_mean(tf.square(outputs - 1)) + tf.losses.get_regularization_loss())
    inferred = network(False)
    with tf.Session() as session:
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(directory))
        losses = [session.run(step) for _ in range(2)]
        summary = tf.Summary.FromString(session.run(tf.summary.merge_all()))
        return {
            "losses": losses,
            "inferred": session.run(inferred),
            "model variables": names(slim.get_model_variables()),
            "trainable": names(tf.trainable_variables()),
            "saved": tf.contrib.framework.list_variables(checkpoint_dir=directory),
            "ends": list(utils.convert_collection_to_dict("ends")),
            "summaries": sorted(value.tag for value in summary.value),
        }


@suite.program(prepare=write_network)
def slim_restores_and_trains(directory):
    outputs = network(True)
    restored = slim.get_variables_to_restore(exclude=["net/BiasAdd"])
    restore = slim.assign_from_checkpoint_fn(tf.train.latest_checkpoint(directory), restored)
    loss = tf.reduce_mean(tf.square(outputs))
    step = tf.contrib.training.create_train_op(loss, tf.train.GradientDescentOptimizer(0.1))
    last = slim.learning.train(step, None, init_fn=restore, number_of_steps=2)
    return {
        "loss": last,
        "restored": names(restored),
        "found": names(slim.get_variables("net/Repeat")),
    }


NETS = {
    "resnet_v1_50": (resnet_v1.resnet_arg_scope, resnet_v1.resnet_v1_50, 33),
    "resnet_v2_50": (resnet_v2.resnet_arg_scope, resnet_v2.resnet_v2_50, 33),
    "inception_v3": (inception.inception_v3_arg_scope, inception.inception_v3, 299),
    "vgg_16": (vgg.vgg_arg_scope, vgg.vgg_16, 224),
}


def described(make_scope, build, size):
    """A digest of the names and shapes that a published checkpoint of the net must match."""
    with slim.arg_scope(make_scope()):
        logits, ends = build(tf.zeros([1, size, size, 3]), 10, is_training=False)
    variables = sorted((v.op.name, v.shape.as_list()) for v in tf.global_variables())
    return {
        "variables": [len(variables), hashlib.sha256(repr(variables).encode()).hexdigest()],
        "ends": [len(ends), hashlib.sha256(repr(sorted(ends)).encode()).hexdigest()],
        "logits": logits.shape.as_list(),
        "regularized": len(tf.losses.get_regularization_losses()),
    }


for name, net in NETS.items():
    suite.add(name, lambda _, net=net: described(*net))


@suite.program()
def resnet_blocks(_):
    blocks = [resnet_v2.resnet_v2_block("block", base_depth=1, num_units=2, stride=2)]
    with arg_scope(resnet_v2.resnet_arg_scope()):
        scope = tf.variable_scope("net", custom_getter=_with_fixed_weights)
        with scope:
            return evaluate(resnet_v2.resnet_v2(numbers(2, 9, 9, 2), blocks, 3)[0])


def _with_fixed_weights(getter, name, shape, **options):
    if name.endswith("weights"):
        values = np.random.RandomState(1).normal(size=tf.TensorShape(shape).as_list())
        options["initializer"] = tf.constant_initializer(values)
    return getter(name, shape, **options)


@suite.program()
def scopes_and_helpers(_):
    @add_arg_scope
    def scaled(x, factor=1):
        return x * factor

    framework = tf.contrib.framework
    with arg_scope([scaled], factor=3), tf.name_scope("outer"):
        plain = [scaled(2), framework.get_name_scope(), len(framework.current_arg_scope())]
    plain += [framework.is_tensor(numbers(1)), framework.nest.is_sequence([])]
    plain += [tf.contrib.util.constant_value(tf.range(3)), sorted(layers.OPTIMIZER_CLS_NAMES)]
    plain += [tf.contrib.util.make_ndarray(tf.contrib.util.make_tensor_proto([1.5]))]
    penalty = layers.sum_regularizer([layers.l1_regularizer(0.1), layers.l2_regularizer(0.2)])
    sparse = layers.dense_to_sparse(tf.constant([[1, 2], [0, 3]]))
    table = numbers(4, 2)
    layers.summarize_activation(tf.nn.relu(table, "hidden"))
    tensors = [
        layers.apply_regularization(penalty, [table]),
        layers.safe_embedding_lookup_sparse(table, sparse),
        layers.embedding_lookup_unique(table, [[3, 1], [1, 1]]),
        layers.one_hot_encoding(tf.constant([1]), 3),
        layers.spatial_softmax(numbers(1, 2, 3, 2)),
        framework.argsort(table),
        tf.contrib.nn.nth_element(table, 1),
        tf.abs(tf.contrib.signal.stft(numbers(8), 4, 2)),
        tf.contrib.stateless.stateless_random_uniform([2], [1, 2]),
        tf.contrib.stateless.stateless_random_normal([2], [1, 2]),
        tf.contrib.losses.metric_learning.triplet_semihard_loss([0, 0, 1, 1], table),
        tf.contrib.losses.mean_squared_error(table, table * 2),
    ]
    return [plain, evaluate(tensors)]


@suite.program()
def recomputed_gradients(_):
    x, small = numbers(2, 4), tf.constant_initializer(0.1)

    def dense(inputs):
        return tf.layers.dense(inputs, 4, tf.tanh, kernel_initializer=small, name="dense")

    with tf.variable_scope("block", use_resource=True):
        y = layers.recompute_grad(dense)(x) + tf.add(*layers.rev_block(x, x, dense, dense))
    variables = tf.trainable_variables()
    return [names(variables), evaluate(tf.gradients(y, [x, *variables]))]


@suite.program()
def metrics(_):
    metrics = tf.contrib.metrics
    guesses, truth = tf.sigmoid(numbers(6)), tf.constant([1.0, 0, 1, 1, 0, 0])
    scores, classes = numbers(2, 3), tf.constant([[0], [2]], tf.int64)
    values, updates = metrics.aggregate_metric_map(
        {
            "pearson": metrics.streaming_pearson_correlation(guesses, truth),
            "concat": metrics.streaming_concat(truth),
            "mean": metrics.streaming_mean(guesses),
            "auc": metrics.streaming_auc(guesses, truth),
            "accuracy": metrics.streaming_accuracy(tf.round(guesses), truth),
            "rmse": metrics.streaming_root_mean_squared_error(guesses, truth),
            "recall": metrics.streaming_sparse_recall_at_k(scores, classes, 2),
            "f1": metrics.f1_score(truth, guesses),
        }
    )
    return evaluate(values, updates)


@suite.program()
def images(_):
    image = tf.contrib.image
    batch = numbers(2, 3, 4, 1)
    turn = image.angles_to_projective_transforms(0.3, 3, 4)
    shift = image.translations_to_projective_transforms([1, 0])
    results = [
        image.rotate(batch, [0.4, -1.0], "BILINEAR"),
        image.rotate(tf.cast(tf.abs(batch[0]) * 50, tf.uint8), 1.3),
        image.translate(batch[0, :, :, 0], [1, -1]),
        image.translate(batch, [[0.5, 0], [0, 1]], "BILINEAR"),
        image.transform(batch[0], [1, 0.3, 0, 0, 1, 0, 0.1, 0], output_shape=[2, 2]),
        image.compose_transforms(turn, shift),
        tf.gradients(image.rotate(batch, 0.4, "BILINEAR") ** 2, batch)[0],
    ]
    return [[result.shape.as_list() for result in results[:6]], evaluate(results)]


@suite.program()
def datasets(_):
    data = tf.contrib.data
    five = tf.data.Dataset.range(5)
    ranges = five.map(tf.range)
    made = [
        five.apply(data.batch_and_drop_remainder(2)),
        five.apply(data.map_and_batch(tf.square, 2, num_parallel_batches=2, drop_remainder=True)),
        ranges.apply(data.padded_batch_and_drop_remainder(2, [4])),
        ranges.apply(data.bucket_by_sequence_length(tf.size, [2], [2, 3], [4])).take(1),
        five.apply(data.parallel_interleave(tf.data.Dataset.range, 2)),
        five.apply(data.sloppy_interleave(tf.data.Dataset.range, 1)),
        five.apply(data.shuffle_and_repeat(1, 2)).prefetch(data.AUTOTUNE),
        five.apply(data.group_by_window(lambda x: x % 2, lambda _, group: group, 2)),
    ]
    return evaluate([data.get_single_element(dataset.batch(99)) for dataset in made])


@suite.program()
def slim_reads_records(directory):
    path = directory + ".records"
    example = tf.train.Example()
    feature = example.features.feature
    feature["image/encoded"].bytes_list.value.append(
        evaluate(tf.image.encode_png(tf.fill([1, 2, 3], tf.constant(7, tf.uint8))))
    )
    feature["image/format"].bytes_list.value.append(b"png")
    sides = ["ymin", "xmin", "ymax", "xmax"]
    for index, side in enumerate(sides):
        feature[side].float_list.value.append(index / 4)
    with tf.python_io.TFRecordWriter(path) as writer:
        writer.write(example.SerializeToString())
    keys = {key: tf.FixedLenFeature([], tf.string) for key in ("image/encoded", "image/format")}
    keys.update({side: tf.VarLenFeature(tf.float32) for side in sides})
    handlers = {
        "image": tfexample_decoder.Image(),
        "box": tfexample_decoder.BoundingBox(sides),
        "right": tfexample_decoder.Tensor("xmax"),
    }
    decoder = tfexample_decoder.TFExampleDecoder(keys, handlers)
    dataset = slim.dataset.Dataset(path, tf.TFRecordReader, decoder, 1, {})
    provider = slim.dataset_data_provider.DatasetDataProvider(dataset)
    _, record = parallel_reader.parallel_read([path], tf.TFRecordReader, num_readers=1)
    return evaluate([provider.get(list(handlers)), decoder.decode(record, ["right"])])
