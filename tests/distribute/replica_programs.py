"""Programs under strategies, on two CPU devices of one machine."""

import contextlib
import functools

import tensorflow as tf

from tests import models
from tests.models import CPUS, Watch, classifier, numbers, table
from tests.reference.suite import Suite

v1 = tf.compat.v1

with contextlib.suppress(RuntimeError):  # Tests have done so already.
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )

suite = Suite("replica")

STRATEGIES = {
    "mirrored": lambda: tf.distribute.MirroredStrategy(CPUS),
    "mirrored_v1": lambda: v1.distribute.MirroredStrategy(CPUS),
    "one_device": lambda: tf.distribute.OneDeviceStrategy(CPUS[1]),
    "one_device_v1": lambda: v1.distribute.OneDeviceStrategy(CPUS[0]),
    "central": lambda: tf.distribute.experimental.CentralStorageStrategy(CPUS),
    "central_v1": lambda: v1.distribute.experimental.CentralStorageStrategy(CPUS),
}


def distributed(directory, model_fn, name="mirrored"):
    return models.make(
        directory,
        model_fn,
        tf_random_seed=3,
        train_distribute=STRATEGIES[name](),
        eval_distribute=STRATEGIES[name](),
        session_config=v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True),
        save_summary_steps=1,
    )


def reported_losses(directory):
    values = (value for event in models.events(directory) for value in event.summary.value)
    return [value.simple_value for value in values if value.tag == "loss"]


def seeded_training(name, directory):
    contexts = []

    def input_fn(input_context):
        c = input_context
        contexts.append([c.num_input_pipelines, c.input_pipeline_id, c.num_replicas_in_sync])
        return table(repeat=1)()

    model = distributed(directory, classifier, name).train(input_fn, steps=3)
    return {
        "variables": models.variables(model),
        "losses": reported_losses(directory),
        "tags": models.summary_steps(directory),
        "evaluation": model.evaluate(input_fn),
        "two steps": model.evaluate(input_fn, steps=2),
        "contexts": contexts,
    }


for name in STRATEGIES:
    suite.add(name, functools.partial(seeded_training, name))


@suite.program()
def loss_reductions(directory):
    def model_fn(reduction, features, mode):
        w = v1.get_variable("w", initializer=1.0)
        loss = v1.losses.compute_weighted_loss(w * features, reduction=reduction)
        step = v1.train.get_global_step()
        train_op = v1.train.GradientDescentOptimizer(1.0).minimize(loss, step)
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    def no_optimizer(features, mode):
        train_op = v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, loss=tf.reduce_mean(features), train_op=train_op)

    reductions = (v1.losses.Reduction.SUM, v1.losses.Reduction.SUM_OVER_BATCH_SIZE)
    found = {}
    for key, fn in {
        **{r: functools.partial(model_fn, r) for r in reductions},
        "none": no_optimizer,
    }.items():
        model = distributed(f"{directory}/{key}", fn)
        model.train(lambda: tf.data.Dataset.from_tensor_slices([1.0, 1.0, 4.0]).batch(2))
        found[key] = [reported_losses(model.model_dir), models.variables(model)]
    return found


@suite.program()
def leftover_in_training(directory):
    seen = []

    def model_fn(features, mode):
        hook = Watch(features, seen)
        return models.summing(features, mode)._replace(training_hooks=[hook])

    return [models.variables(distributed(directory, model_fn).train(numbers(5))), seen]


@suite.program()
def python_control_flow_on_tensors(directory):
    def model_fn(features, mode):
        if features[0] > 1:
            features *= 10
        return models.summing(features, mode)

    return models.variables(distributed(directory, model_fn).train(numbers(2)))


@suite.program(prepare=lambda directory: distributed(directory, classifier).train(table(), steps=2))
def resumes_a_mirrored_2_15_folder(directory):
    return models.variables(distributed(directory, classifier).train(table(), steps=2))
