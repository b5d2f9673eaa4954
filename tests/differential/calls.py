"""Makes the Estimator of a plan, and the calls that the plan lists."""

import itertools
import os
import tempfile

import tensorflow as tf

from tests.differential import model, observations
from tests.reference.suite import plain

v1 = tf.compat.v1
DEVICES = ["/cpu:0", "/cpu:1"]


def run_plan(plan, speed_options=None):
    """Carries out a plan in a new folder, and returns all that could be observed."""
    with tempfile.TemporaryDirectory() as folder:
        program = Program(plan, folder, speed_options or {})
        outcomes = []
        for call in plan["calls"]:
            outcomes.append(program.attempt(call))
            if "error" in outcomes[-1]:
                break
        v1.summary.FileWriterCache.clear()
        return plain(
            {
                "calls": outcomes,
                "files": observations.files(program.model_dir),
                "summaries": observations.summaries(program.model_dir),
            }
        )


class Program:
    def __init__(self, plan, folder, speed_options):
        self.plan, self.folder, self.speed_options = plan, folder, speed_options
        self.model_dir = os.path.join(folder, "model")
        self.log = []
        self.input_fn = model.make_input_fn(plan["input"])
        self.estimator = None

    def attempt(self, call):
        try:
            if self.estimator is None or call["call"] == "reopen":
                self.estimator = self._new_estimator()
            outcome = {"result": getattr(self, call["call"])(call)}
        except Exception as error:
            return {"error": type(error).__name__, "message": str(error)[:300]}
        log, self.log[:] = list(self.log), []
        return {**outcome, "hooks": log, "checkpoint": observations.checkpoint(self.model_dir)}

    def _new_estimator(self):
        plan = self.plan
        strategy = self._strategy()
        session_config = v1.ConfigProto(allow_soft_placement=True, device_count={"CPU": 2})
        rewrites = session_config.graph_options.rewrite_options
        rewrites.disable_meta_optimizer = not plan["optimizes_graphs"]
        config = tf.estimator.RunConfig(
            self.model_dir,
            session_config=session_config,
            train_distribute=strategy,
            eval_distribute=strategy if plan["distributed_evaluation"] else None,
            **plan["config"],
            **self.speed_options,
        )
        kind = v1.estimator.Estimator if plan["estimator"] == "v1" else tf.estimator.Estimator
        model_fn = model.make_model_fn(plan, self.log)
        return kind(model_fn, None, config, {"epochs": 2}, self._warm_start())

    def _strategy(self):
        distribute = tf.distribute if tf.executing_eagerly() else v1.distribute
        return {
            None: lambda: None,
            "one_device": lambda: distribute.OneDeviceStrategy(DEVICES[0]),
            "mirrored": lambda: distribute.MirroredStrategy(DEVICES),
            "central_storage": lambda: tf.distribute.experimental.CentralStorageStrategy(DEVICES),
        }[self.plan["strategy"]]()

    def _warm_start(self):
        kind = self.plan["warm_start"]
        if kind is None:
            return None
        source = os.path.join(self.folder, "source")
        dtype = tf.float16 if self.plan["variable"] == "half" else tf.float32
        with tf.Graph().as_default(), v1.Session() as session:
            v1.get_variable("w", initializer=tf.constant(-model.WEIGHTS, dtype))
            v1.get_variable("b", initializer=0.375)
            v1.get_variable("old_b", initializer=-0.375)
            v1.get_variable("global_step", initializer=tf.constant(1, tf.int64))
            session.run(v1.global_variables_initializer())
            v1.train.Saver().save(session, os.path.join(source, "start"), write_meta_graph=False)
        options = {
            "pattern": {"vars_to_warm_start": "w"},
            "list": {"vars_to_warm_start": ["b$"]},
            "renamed": {"var_name_to_prev_var_name": {"b": "old_b"}},
            "with_step": {"vars_to_warm_start": ["b$", "global_step"]},
        }
        return (
            tf.estimator.WarmStartSettings(source, **options[kind]) if kind in options else source
        )

    def _hooks(self, call):
        return [self._hook(kind) for kind in call["hooks"]]

    def _hook(self, kind):
        experimental = tf.estimator.experimental
        if kind == "in_memory_evaluator":
            return experimental.InMemoryEvaluatorHook(
                self.estimator, self.input_fn, steps=2, name="in_memory", every_n_iter=2
            )
        if kind == "early_stopping":
            answers = itertools.chain([False], itertools.repeat(True))
            return experimental.make_early_stopping_hook(
                self.estimator, lambda: next(answers), run_every_secs=None, run_every_steps=2
            )
        return model.make_hook(kind, self.model_dir, self.log)

    def _checkpoint(self, call):
        state = tf.train.get_checkpoint_state(self.model_dir)
        return state.all_model_checkpoint_paths[0] if state and call["checkpoint"] else None

    def train(self, call):
        stops = call["listener"] == "stop"
        listeners = [model.Listener(self.log, stops)] if call["listener"] else None
        steps, max_steps = call.get("steps"), call.get("max_steps")
        self.estimator.train(self.input_fn, self._hooks(call), steps, max_steps, listeners)

    reopen = train

    def evaluate(self, call):
        return self.estimator.evaluate(
            self.input_fn, call["steps"], self._hooks(call), self._checkpoint(call), call["name"]
        )

    def predict(self, call):
        predictions = self.estimator.predict(
            self.input_fn, call["keys"], self._hooks(call), self._checkpoint(call), call["single"]
        )
        try:
            return list(itertools.islice(predictions, 5))
        finally:
            predictions.close()

    def export(self, call):
        base = os.path.join(self.folder, "exports")
        if not call["all_modes"]:
            return observations.export(self.estimator.export_saved_model(base, _serving_input))
        inputs = {"infer": _serving_input, "train": _supervised_input, "eval": _supervised_input}
        return observations.export(
            self.estimator.experimental_export_all_saved_models(base, inputs)
        )

    def train_and_evaluate(self, call):
        exporter = {
            None: lambda: None,
            "latest": lambda: tf.estimator.LatestExporter(
                "served", _serving_input, exports_to_keep=1
            ),
            "final": lambda: tf.estimator.FinalExporter("served", _serving_input),
            "best": lambda: tf.estimator.BestExporter("served", _serving_input, exports_to_keep=1),
        }[call["exporter"]]()
        metrics, exports = tf.estimator.train_and_evaluate(
            self.estimator,
            tf.estimator.TrainSpec(self.input_fn, call["max_steps"], self._hooks(call)),
            tf.estimator.EvalSpec(self.input_fn, 2, exporters=exporter, throttle_secs=0),
        )
        return metrics, [path and observations.export(path) for path in exports or ()]


def _serving_input():
    features = {"x": v1.placeholder(tf.float32, [None, 4], "x")}
    return tf.estimator.export.ServingInputReceiver(features, features)


def _supervised_input():
    features = {"x": v1.placeholder(tf.float32, [None, 4], "x")}
    labels = v1.placeholder(tf.float32, [None, 1], "y")
    return tf.estimator.experimental.build_raw_supervised_input_receiver_fn(features, labels)()
