"""A classifier whose hidden layer is split over two devices by the real Mesh TensorFlow.

    pip install --no-deps mesh-tensorflow==0.1.21 gin-config==0.5.0
    estimator run --legacy examples/mesh_model.py [MODEL_DIR]

The data is real: the handwritten digits that scikit-learn ships.
"""

import sys
import tempfile

import mesh_tensorflow as mtf
import tensorflow.compat.v1 as tf
from sklearn import datasets, model_selection

BATCH = mtf.Dimension("batch", 50)
PIXELS, HIDDEN, CLASSES = map(mtf.Dimension, ["pixels", "hidden", "classes"], [64, 64, 10])


def input_fn(mode):
    images, labels = datasets.load_digits(return_X_y=True)
    images, labels = images.astype("float32") / 16, labels.astype("int32")
    parts = model_selection.train_test_split(images, labels, random_state=0)
    training = mode == tf.estimator.ModeKeys.TRAIN
    rows = tf.data.Dataset.from_tensor_slices(tuple(parts[::2] if training else parts[1::2]))
    return rows.repeat(None if training else 1).batch(BATCH.size, drop_remainder=True)


def model_fn(features, labels, mode, config):
    graph = mtf.Graph()
    mesh = mtf.Mesh(graph, "mesh")

    def dense(x, inputs, outputs):
        start = tf.random_normal_initializer(stddev=0.1, seed=outputs.size)
        return mtf.layers.dense(x, outputs, [inputs], kernel_initializer=start, name=outputs.name)

    images = mtf.import_tf_tensor(mesh, features, [BATCH, PIXELS])
    logits = dense(mtf.relu(dense(images, PIXELS, HIDDEN)), HIDDEN, CLASSES)
    targets = mtf.one_hot(mtf.import_tf_tensor(mesh, labels, [BATCH]), CLASSES)
    loss = mtf.reduce_mean(mtf.layers.softmax_cross_entropy_with_logits(logits, targets, CLASSES))
    if mode == tf.estimator.ModeKeys.TRAIN:
        variables = graph.trainable_variables
        gradients = mtf.gradients([loss], [variable.outputs[0] for variable in variables])
        # Otherwise a kernel could be updated while the backward pass has yet to read it.
        gradients = [mtf.depend(gradient, gradients) for gradient in gradients]
        updates = mtf.optimize.SgdOptimizer(0.3).apply_grads(gradients, variables)

    devices = mtf.placement_mesh_impl.PlacementMeshImpl("all:2", "hidden:all", ["/cpu:0", "/cpu:1"])
    lowering = mtf.Lowering(graph, {mesh: devices})
    loss = lowering.export_to_tf_tensor(loss)

    # A checkpoint holds whole variables, and each device works on slices. The hook copies them
    # one way after a restore, and the listener copies them back before a save.
    restore = mtf.MtfRestoreHook(lowering)
    if mode == tf.estimator.ModeKeys.EVAL:
        digits = tf.argmax(lowering.export_to_tf_tensor(logits), 1)
        metrics = {"accuracy": tf.metrics.accuracy(labels, digits)}
        return tf.estimator.EstimatorSpec(
            mode, loss=loss, eval_metric_ops=metrics, evaluation_hooks=[restore]
        )
    saver = tf.train.Saver(sharded=True, save_relative_paths=True)
    tf.add_to_collection(tf.GraphKeys.SAVERS, saver)
    listeners = [mtf.MtfCheckpointSaverListener(lowering)]
    save = tf.train.CheckpointSaverHook(config.model_dir, None, 100, saver, listeners=listeners)
    step = tf.assign_add(tf.train.get_global_step(), 1)
    train_op = tf.group(step, *map(lowering.lowered_operation, updates))
    return tf.estimator.EstimatorSpec(
        mode, loss=loss, train_op=train_op, training_chief_hooks=[restore, save]
    )


def main(model_dir, steps=300):
    config = tf.estimator.RunConfig(session_config=tf.ConfigProto(device_count={"CPU": 2}))
    model = tf.estimator.Estimator(model_fn, model_dir, config)
    model.train(input_fn, max_steps=steps // 2)
    model.train(input_fn, max_steps=steps)  # This resumes from the checkpoint.
    result = model.evaluate(input_fn)
    print(f"loss: {result['loss']:.5f}")
    print(f"accuracy: {result['accuracy']:.3f}")
    return result


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp())
