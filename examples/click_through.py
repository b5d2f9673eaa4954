"""A click-through model whose embedding tables are split over parameter servers.

    estimator launch --workers 2 --ps 2 examples/click_through.py MODEL_DIR

`touch MODEL_DIR/STOP` ends the job early, with a checkpoint. Plain `python` runs it in one process.
The data is generated: users and items have hidden tastes, and a click is likely where they agree.
"""

import datetime
import os
import sys

import numpy as np
import tensorflow as tf

from estimator import recipes

v1 = tf.compat.v1

SIZES = {"user": 400, "item": 200}


def input_fn(mode, config):
    world = np.random.default_rng(0)
    tastes = {name: world.normal(size=[size, 3]) for name, size in SIZES.items()}
    training = mode == tf.estimator.ModeKeys.TRAIN
    random = np.random.default_rng(2 + config.global_id_in_cluster if training else 1)
    ids = {name: random.integers(size, size=[400, 256]) for name, size in SIZES.items()}
    agreement = (tastes["user"][ids["user"]] * tastes["item"][ids["item"]]).sum(-1)
    clicks = np.float32(3 * agreement > random.logistic(size=agreement.shape))
    batches = tf.data.Dataset.from_tensor_slices((ids, clicks))
    return batches.repeat() if training else batches.take(40)


def model_fn(features, labels, mode):
    with v1.variable_scope("embeddings", partitioner=v1.fixed_size_partitioner(2)):
        user, item = (
            tf.nn.embedding_lookup(v1.get_variable(name, [size, 8]), features[name])
            for name, size in SIZES.items()
        )
    weights = v1.get_variable("interaction", [8], initializer=v1.ones_initializer())
    logits = tf.reduce_sum(user * item * weights, 1) + v1.get_variable("bias", initializer=0.0)
    loss = v1.losses.sigmoid_cross_entropy(labels, logits)

    def metric_fn():
        return {"auc": v1.metrics.auc(labels, tf.sigmoid(logits))}

    if mode == tf.estimator.ModeKeys.EVAL:
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metric_fn())
    train_op = recipes.minimize(
        loss,
        recipes.summarize_gradients(),
        recipes.clip_by_global_norm(5.0),
        recipes.for_variables("^embeddings/", recipes.LazyAdamOptimizer(0.03)),
        v1.train.AdagradOptimizer(0.05),
    )
    watch = recipes.TrainingMetricsHook(metric_fn, every_n_batches=100)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, training_hooks=[watch])


def main(model_dir):
    config = tf.estimator.RunConfig(experimental_max_worker_delay_secs=0)
    model = tf.estimator.Estimator(model_fn, model_dir, config)
    hooks = [
        recipes.stop_at_deadline(datetime.timedelta(minutes=10)),
        recipes.stop_when_file_exists(os.path.join(model_dir, "STOP")),
    ]
    tf.estimator.train_and_evaluate(
        model, tf.estimator.TrainSpec(input_fn, 400, hooks), tf.estimator.EvalSpec(input_fn)
    )
    if config.is_chief:
        print(f"AUC: {model.evaluate(input_fn)['auc']:.3f}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    tf.get_logger().setLevel("INFO")
    main(sys.argv[1])
