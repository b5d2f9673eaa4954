"""Programs that go through `TPUEstimator` with `use_tpu=False`."""

import numpy as np
import tensorflow as tf

from tests.reference.suite import Suite

v1 = tf.compat.v1
tpu = v1.estimator.tpu
suite = Suite("tpu")

TOKENS = np.random.RandomState(0).randint(0, 5, (10, 3))
LABELS = TOKENS.sum(axis=1) % 2


def summaries(directory):
    """The steps at which each tag was written."""
    found = {}
    for path in tf.io.gfile.glob(f"{directory}/events.out.*"):
        for event in v1.train.summary_iterator(path):
            for value in event.summary.value:
                found.setdefault(value.tag, []).append(event.step)
    return found


def encode(tokens):
    table = v1.get_variable("encoder/table", [5, 4], initializer=v1.zeros_initializer)
    return tf.tanh(tf.reduce_sum(tf.gather(table, tokens), axis=1))


def pretrain(directory):
    with tf.Graph().as_default(), v1.Session() as session:
        encode(TOKENS)
        session.run(v1.global_variables()[0].assign(np.sin(np.arange(20.0)).reshape(5, 4)))
        return v1.train.Saver().save(session, f"{directory}/pretrained", write_state=False)


def classifier(directory, pretrained, seen):
    """A fine-tuning model, put together in the way of BERT's `run_classifier.py`."""

    def model_fn(features, labels, mode, params):
        seen.append([mode, dict(params)])
        weights = v1.get_variable("output", initializer=np.eye(4, 2, dtype=np.float32))
        logits = encode(features["tokens"]) @ weights
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(features["label"], logits)
        loss = tf.reduce_mean(losses)
        v1.train.init_from_checkpoint(pretrained, {"encoder/table": "encoder/table"})
        if mode == tf.estimator.ModeKeys.TRAIN:
            step = v1.train.get_or_create_global_step()
            with tf.control_dependencies([loss]):
                update = v1.train.AdamOptimizer(0.1).minimize(loss)
            train_op = tf.group(update, [step.assign(step + 1)])
            return tpu.TPUEstimatorSpec(mode=mode, loss=loss, train_op=train_op, scaffold_fn=None)
        if mode == tf.estimator.ModeKeys.EVAL:

            def metric_fn(losses, label, logits):
                accuracy = v1.metrics.accuracy(label, tf.argmax(logits, -1))
                return {"eval_accuracy": accuracy, "eval_loss": v1.metrics.mean(losses)}

            metrics = (metric_fn, [losses, features["label"], logits])
            return tpu.TPUEstimatorSpec(mode=mode, loss=loss, eval_metrics=metrics)
        return tpu.TPUEstimatorSpec(mode=mode, predictions={"probabilities": tf.nn.softmax(logits)})

    config = tpu.RunConfig(
        cluster=None,
        master=None,
        model_dir=directory,
        save_checkpoints_steps=1000,
        tpu_config=tpu.TPUConfig(
            iterations_per_loop=1000,
            num_shards=8,
            per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2,
        ),
    )
    return tpu.TPUEstimator(
        use_tpu=False,
        model_fn=model_fn,
        config=config,
        train_batch_size=4,
        eval_batch_size=3,
        predict_batch_size=6,
        export_to_tpu=False,
    )


@suite.program()
def fine_tuning(directory):
    seen = []

    def input_fn(params):
        seen.append(["input", dict(params)])
        rows = tf.data.Dataset.from_tensor_slices({"tokens": TOKENS, "label": LABELS})
        return rows.batch(params["batch_size"])

    def receiver():
        shapes = {"tokens": [None, 3], "label": [None]}
        inputs = {key: v1.placeholder(tf.int64, shape, key) for key, shape in shapes.items()}
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    model = classifier(f"{directory}/tuned", pretrain(directory), seen)
    before = list(model.predict(input_fn=input_fn))
    model.train(input_fn=lambda params: input_fn(params).repeat(), max_steps=5)
    figures = {
        "before": before,
        "evaluation": model.evaluate(input_fn=input_fn, steps=None),
        "after": list(model.predict(input_fn=input_fn)),
        "variables": model.get_variable_names(),
        "tags": sorted(summaries(model.model_dir)),
    }
    served = tf.saved_model.load(model.export_savedmodel(f"{directory}/export", receiver))
    answer = served.signatures["serving_default"](
        tokens=tf.constant(TOKENS), label=tf.constant(LABELS)
    )
    return figures | {"served": answer["probabilities"].numpy(), "params": seen}


@suite.program()
def warm_up_schedule(directory):
    """A value that was read from the step is used after the increment, as BERT's rate can be."""
    step_types = {}

    def model_fn(features, mode, params):
        step = v1.train.get_or_create_global_step()
        step_types[mode] = type(step).__name__
        total = v1.get_variable("sum_of_rates", initializer=0.0)
        step_read = step.value()
        with tf.control_dependencies([step_read]):
            increment = step.assign_add(1)
        with tf.control_dependencies([increment]):
            train_op = tf.group(total.assign_add(tf.cast(step_read, tf.float32)))
        return tpu.TPUEstimatorSpec(mode, features, tf.constant(0.0), train_op)

    def input_fn(params):
        return tf.data.Dataset.from_tensors([1.0]).repeat()

    model = tpu.TPUEstimator(model_fn, directory, tpu.RunConfig(), use_tpu=False)
    model.train(input_fn, steps=5).evaluate(input_fn, steps=1)
    next(model.predict(input_fn))
    return {"step_types": step_types, "sum_of_rates": model.get_variable_value("sum_of_rates")}


class Counter(v1.train.SessionRunHook):
    def __init__(self):
        self.runs = 0

    def after_run(self, run_context, run_values):
        self.runs += 1


@suite.program()
def host_call_scaffold_and_hooks(directory):
    hooks = {f"{kind}_hooks": [Counter()] for kind in ("training", "evaluation", "prediction")}
    on_host = []

    def model_fn(features, mode, params):
        scale = v1.get_variable("scale", initializer=1.0)
        loss = tf.reduce_mean(features * scale)
        with tf.control_dependencies([loss]):
            train_op = tf.group(v1.train.get_global_step().assign_add(1))

        def host_call(batch):
            note = v1.py_func(lambda values: on_host.append([mode, values.tolist()]), [batch], [])
            with tf.summary.create_file_writer(f"{directory}/{mode}_host").as_default():
                tf.summary.write("first", batch[0], step=tf.cast(batch[0], tf.int64))
            return [note, *v1.summary.all_v2_summary_ops()]

        def scaffold_fn():
            tripled = scale.assign(3.0)
            return v1.train.Scaffold(init_fn=lambda _, session: session.run(tripled))

        return tpu.TPUEstimatorSpec(
            mode,
            predictions=features * scale,
            loss=loss,
            train_op=train_op,
            eval_metrics=(lambda values: {"mean": v1.metrics.mean(values)}, {"values": features}),
            scaffold_fn=scaffold_fn,
            host_call=(host_call, [features]),
            **hooks,
        )

    def input_fn(params):
        return tf.data.Dataset.range(16, output_type=tf.float32).batch(params.get("batch_size", 8))

    config = tpu.RunConfig(tpu.TPUConfig(2), log_step_count_steps=5)
    model = tpu.TPUEstimator(model_fn, directory, config, use_tpu=False, train_batch_size=2)
    return {
        "evaluation": model.train(input_fn, steps=8).evaluate(input_fn, steps=1),
        "predictions": list(model.predict(input_fn)),
        "on_host": on_host,
        "runs": {key: hook.runs for key, [hook] in hooks.items()},
        "summaries": {
            name: summaries(f"{directory}/{name}")
            for name in ("train_host", "eval_host", "infer_host")
        },
        "tags": sorted(summaries(directory)),
        "speed_reports": len(summaries(directory)["examples/sec"]),
    }


@suite.program()
def configs(directory):
    spec = tf.train.ClusterSpec({"worker": ["localhost:2"]})
    cluster = tf.distribute.cluster_resolver.SimpleClusterResolver(spec, master="localhost:2")

    def describe(config):
        session = config.session_config and config.session_config.SerializeToString().hex()
        places = config.master, config.evaluation_master, config.cluster_spec.as_dict()
        return [*places, session, config.tpu_config._asdict(), config.tf_random_seed]

    return [
        describe(config)
        for config in (
            tpu.RunConfig(),
            tpu.RunConfig(tpu.TPUConfig("5m", 8, 2, False), master="m", tf_random_seed=1),
            tpu.RunConfig(master="m", evaluation_master="").replace(tpu_config=tpu.TPUConfig(7)),
            tpu.RunConfig(tpu.TPUConfig(9), cluster=cluster).replace(tf_random_seed=2),
            tpu.RunConfig(
                cluster=cluster, session_config=v1.ConfigProto(log_device_placement=True)
            ),
        )
    ]
