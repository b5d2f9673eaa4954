"""The input, model and hooks of a plan. They use nothing but `tf.estimator`."""

import os

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
X = np.linspace(-1, 1, 32, dtype=np.float32).reshape(8, 4)
Y = X[:, :1] - 0.5 * X[:, 2:3] ** 2
WEIGHTS = np.float32([[0.5], [-0.25], [0.125], [1.0]])


def make_input_fn(kind):
    def batches():
        return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(2)

    def generator():
        signature = ({"x": tf.TensorSpec([None, 4])}, tf.TensorSpec([None, 1]))
        pairs = [({"x": X[i : i + 2]}, Y[i : i + 2]) for i in range(0, 8, 2)] * 3
        return tf.data.Dataset.from_generator(lambda: pairs, output_signature=signature)

    def lookup():
        table = _static_table()
        return batches().repeat().map(lambda x, y: (x, y + table.lookup(tf.constant("a"))))

    def arguments(mode, params, config):
        return batches().repeat(params["epochs"] if mode == "train" and config.is_chief else 1)

    return {
        "endless": lambda: batches().repeat(),
        "finite": batches,
        "tensors": lambda: v1.data.make_one_shot_iterator(batches().repeat(2)).get_next(),
        "constants": lambda: ({"x": tf.constant(X)}, tf.constant(Y)),
        "numpy": v1.estimator.inputs.numpy_input_fn({"x": X}, Y, 2, 3, shuffle=False),
        "generator": generator,
        "lookup": lookup,
        "arguments": arguments,
    }[kind]


def _static_table():
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [0.25]), 0.0)


def _weights(kind):
    """Makes the model's main variable, and returns its value as a float32 tensor."""
    options = {
        "resource": {"use_resource": True},
        "reference": {"use_resource": False},
        "partitioned": {"partitioner": v1.fixed_size_partitioner(2)},
        "half": {"dtype": tf.float16},
    }.get(kind, {})
    initial = 0.5 if kind == "partitioned" else WEIGHTS
    variable = v1.get_variable("w", [4, 1], initializer=v1.constant_initializer(initial), **options)
    value = tf.gather(variable, [0, 0, 1, 3]) if kind == "embedding" else variable
    return tf.cast(tf.convert_to_tensor(value), tf.float32)


def _state(name, value, **options):
    first = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return v1.get_variable(name, initializer=value, trainable=False, aggregation=first, **options)


def _extra_state(kinds, bias):
    """A term that depends on each kind of state, and functions that update the state."""
    terms, updates = [tf.constant(0.0)], []
    if "static_table" in kinds:
        terms.append(_static_table().lookup(tf.constant("a")))
    if "mutable_table" in kinds:
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, name="memory")
        terms.append(remembered := table.lookup(tf.constant("a")))
        updates.append(lambda: table.insert("a", remembered + 0.125))
    if "average" in kinds:
        updates.append(lambda: tf.train.ExponentialMovingAverage(0.5).apply([bias]))
    if "counter" in kinds:
        counter = _state("counter", 0)
        terms.append(0.01 * tf.cast(counter, tf.float32))
        updates.append(lambda: counter.assign_add(1))
    if "local" in kinds:
        terms.append(_state("offset", 0.5, collections=[v1.GraphKeys.LOCAL_VARIABLES]) + 0.0)
    if "text" in kinds:
        _state("note", "trained")
    return tf.add_n(terms), updates


def _optimizer(kind):
    return {
        "sgd": lambda: v1.train.GradientDescentOptimizer(0.125),
        "momentum": lambda: v1.train.MomentumOptimizer(0.125, 0.5),
        "adam": lambda: v1.train.AdamOptimizer(0.125, epsilon=0.125),
        "adagrad": lambda: v1.train.AdagradOptimizer(0.125),
    }[kind]()


def _saver(kind):
    if kind is None:
        return None
    if kind == "dict":
        return v1.train.Saver({variable.op.name: variable for variable in v1.global_variables()})
    options = {
        "sharded": {"sharded": True},
        "keep_one": {"max_to_keep": 1},
        "padded": {"pad_step_number": True},
        "relative": {"save_relative_paths": True},
        "deferred": {"defer_build": True},
    }.get(kind, {})
    saver = v1.train.Saver(**options)
    if kind == "collection":
        v1.add_to_collection(v1.GraphKeys.SAVERS, saver)
        return None
    return saver


def _scaffold(plan, mode, bias, fed, log):
    fields, options = plan["scaffold"], {"saver": _saver(plan["saver"])}
    if not fields and not options["saver"]:
        return None
    if "init_op" in fields or "init_feed_dict" in fields:
        start = v1.placeholder_with_default(0.25, [])
        with tf.control_dependencies([v1.global_variables_initializer()]):
            options["init_op"] = v1.assign(bias, start)
        if "init_feed_dict" in fields:
            options["init_feed_dict"] = {start: 0.75}
    if "init_fn" in fields:
        options["init_fn"] = lambda scaffold, session: log.append(f"init_fn in {mode}")
    if "local_init_op" in fields or "local_init_feed_dict" in fields:
        needed = [v1.local_variables_initializer(), v1.tables_initializer()]
        if "local_init_feed_dict" in fields:
            options["local_init_feed_dict"] = {fed: 0.125}
        options["local_init_op"] = tf.group(needed)
    if "ready_op" in fields:
        options["ready_op"] = v1.report_uninitialized_variables()
    if "ready_for_local_init_op" in fields:
        options["ready_for_local_init_op"] = v1.report_uninitialized_variables(
            v1.global_variables()
        )
    if "summary_op" in fields:
        options["summary_op"] = v1.summary.scalar("own", 2.0, collections=[])
    if "copy_from_scaffold" in fields:
        return v1.train.Scaffold(copy_from_scaffold=v1.train.Scaffold(**options))
    return v1.train.Scaffold(**options)


def make_model_fn(plan, log):
    def model_fn(features, labels, mode, params, config):
        bias = v1.get_variable(
            "b",
            initializer=0.0,
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
            # The moving average of a reference variable reads it at no fixed time.
            use_resource=True if "average" in plan["extra_state"] else None,
        )
        extra, updates = _extra_state(plan["extra_state"], bias)
        fed = v1.placeholder_with_default(0.0, [])
        if "local_init_feed_dict" in plan["scaffold"]:
            extra += _state("fed", fed, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        scale = v1.placeholder_with_default(1.0, [], name="scale")
        output = scale * tf.matmul(features["x"], _weights(plan["variable"])) + bias + extra
        parts = {"predictions": {"output": output, "double": 2 * output}}
        if mode != "infer":
            parts["loss"] = v1.losses.mean_squared_error(labels, output)
            v1.add_to_collection("the_loss", parts["loss"])
            v1.summary.scalar("mean_output", tf.reduce_mean(output))
        if mode == "eval":
            parts["eval_metric_ops"] = {"error": v1.metrics.mean_absolute_error(labels, output)}
        if mode == "train":
            parts["train_op"] = _train_op(plan, parts["loss"], output, updates)
        kinds = [kind for kind in plan["spec_hooks"] if mode == "train" or kind in _ANY_MODE]
        training = "training_chief_hooks" if plan["hooks_are_chief_only"] else "training_hooks"
        field = {"train": training, "eval": "evaluation_hooks", "infer": "prediction_hooks"}[mode]
        parts[field] = [make_hook(kind, config.model_dir, log) for kind in kinds]
        return tf.estimator.EstimatorSpec(
            mode, scaffold=_scaffold(plan, mode, bias, fed, log), **parts
        )

    return model_fn


def _train_op(plan, loss, output, updates):
    """Every write follows the reads, so that no result depends on the timing of threads."""
    optimizer = _optimizer(plan["optimizer"])
    pairs = optimizer.compute_gradients(loss)
    gradients = [tf.group(gradient) for gradient, _ in pairs if gradient is not None]
    step_that_hooks_see = v1.get_collection("global_step_read_op_cache")
    with tf.control_dependencies([loss, output, *gradients, *step_that_hooks_see]):
        step = optimizer.apply_gradients(pairs, v1.train.get_global_step())
    with tf.control_dependencies([step]):
        return tf.group(step, *(update() for update in updates))


class Recorder(v1.train.SessionRunHook):
    """Logs each call, with the loss or the step that it sees."""

    def __init__(self, log):
        self._log = log

    def begin(self):
        self._log.append("begin")
        self._losses = v1.get_collection("the_loss")[:1]

    def after_create_session(self, session, coord):
        self._log.append(f"session at step {session.run(v1.train.get_global_step())}")

    def before_run(self, run_context):
        return v1.train.SessionRunArgs(self._losses)

    def after_run(self, run_context, run_values):
        self._log.append(run_values.results)

    def end(self, session):
        self._log.append("end")


class StopRequest(v1.train.SessionRunHook):
    def begin(self):
        self._runs = 0

    def after_run(self, run_context, run_values):
        self._runs += 1
        if self._runs == 2:
            run_context.request_stop()


class Updating(v1.train.SessionRunHook):
    """Changes a weight between steps, in a run of its own."""

    def begin(self):
        (bias,) = [variable for variable in v1.global_variables() if variable.name == "b:0"]
        self._shrink = v1.assign(bias, 0.5 * bias)

    def after_run(self, run_context, run_values):
        run_context.session.run(self._shrink)


class FinalStep(v1.train.FinalOpsHook):
    def __init__(self, log):
        super().__init__(None)
        self._log = log

    def begin(self):
        self._final_ops = v1.train.get_global_step()

    def end(self, session):
        super().end(session)
        self._log.append(f"final step {self.final_ops_values}")


class Listener(v1.train.CheckpointSaverListener):
    def __init__(self, log, stops=False):
        self._log, self._stops = log, stops

    def before_save(self, session, global_step_value):
        self._log.append(f"before saving {global_step_value}")

    def after_save(self, session, global_step_value):
        self._log.append(f"after saving {global_step_value}")
        return self._stops and global_step_value >= 2

    def end(self, session, global_step_value):
        self._log.append(f"listener ends at {global_step_value}")


class NanCheck(v1.train.NanTensorHook):
    def begin(self):
        self._loss_tensor = v1.get_collection("the_loss")[0]


_ANY_MODE = ("recorder", "stop_request", "updating", "logging", "final_ops", "feed")


def make_hook(kind, model_dir, log):
    hooks = v1.train
    return {
        "recorder": lambda: Recorder(log),
        "stop_at_step": lambda: hooks.StopAtStepHook(last_step=5),
        "stop_request": StopRequest,
        "updating": Updating,
        "logging": lambda: hooks.LoggingTensorHook(["scale"], every_n_iter=2),
        "final_ops": lambda: FinalStep(log),
        "feed": lambda: hooks.FeedFnHook(lambda: {"scale:0": 0.5}),
        "checkpoint_saver": lambda: hooks.CheckpointSaverHook(
            model_dir, save_steps=2, listeners=[Listener(log)]
        ),
        "summary_saver": lambda: hooks.SummarySaverHook(
            2, output_dir=os.path.join(model_dir, "more"), scaffold=LateSummaries()
        ),
        "step_counter": lambda: hooks.StepCounterHook(2),
        "nan": lambda: NanCheck(None),
    }[kind]()


class LateSummaries:
    """Stands for a Scaffold, whose summaries a hook made outside the graph looks up in its run."""

    @property
    def summary_op(self):
        return v1.get_collection(v1.GraphKeys.SUMMARIES)[:1]
