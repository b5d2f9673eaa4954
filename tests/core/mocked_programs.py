"""What users' own tests do: they give a mock of an Estimator to the functions that take one."""

import json
import os
from unittest import mock

import tensorflow as tf

from tests.models import make, ones, serving_input
from tests.reference.suite import Suite

suite = Suite("mocked")
EXPORTERS = ["LatestExporter", "FinalExporter", "BestExporter"]
JOBS = {"chief": ["localhost:1"], "worker": ["localhost:2"]}


def mocked(config=None, **members):
    return mock.Mock(
        spec=tf.estimator.Estimator, config=config or tf.estimator.RunConfig(), **members
    )


def run(model, exporters=None):
    eval_spec = tf.estimator.EvalSpec(
        ones, 2, exporters=exporters, start_delay_secs=0, throttle_secs=0
    )
    result = tf.estimator.train_and_evaluate(model, tf.estimator.TrainSpec(ones, 4), eval_spec)
    names = ["train", "evaluate", "export_saved_model"]
    return {"result": result, "calls": {name: getattr(model, name).call_count for name in names}}


@suite.program()
def training_does_nothing(directory):
    figures = {"none": run(mocked())}
    for name in EXPORTERS:
        figures[name] = run(mocked(), getattr(tf.estimator, name)("served", serving_input))
    return figures


@suite.program()
def the_config_is_a_mock_too(directory):
    config = mock.Mock(spec=tf.estimator.RunConfig, cluster_spec=None, task_type=None)
    return run(mocked(config))


def trained_by_script(directory, config=None):
    """A mock whose `train` calls the listeners as if it saved at steps 0, 2 and 4."""
    model = mocked(config, model_dir=directory)
    model.export_saved_model.return_value = b"exported"

    def reach(step):
        model.latest_checkpoint.return_value = f"checkpoint-{step}"
        model.evaluate.return_value = {"global_step": step, "loss": 1.0 / (1 + step)}

    def train(saving_listeners, **_):
        for listener in saving_listeners:
            listener.begin()
            for step in (0, 2, 4):
                reach(step)
                listener.after_save(None, step)
            listener.end(None, 4)

    reach(4)
    model.train.side_effect = train
    return model


@suite.program()
def training_calls_the_listeners(directory):
    figures = {}
    for name in EXPORTERS:
        options = {} if name == "FinalExporter" else {"exports_to_keep": None}
        exporter = getattr(tf.estimator, name)("served", serving_input, **options)
        figures[name] = run(trained_by_script(os.path.join(directory, name)), exporter)
    return figures


@suite.program()
def an_evaluator_task(directory):
    task = {"cluster": JOBS, "task": {"type": "evaluator", "index": 0}}
    with mock.patch.dict(os.environ, TF_CONFIG=json.dumps(task)):
        config = tf.estimator.RunConfig()
    exporter = tf.estimator.FinalExporter("served", serving_input)
    # Waiting for a checkpoint is a fault here, as the mock has the last one already.
    with mock.patch("time.sleep", side_effect=TimeoutError):
        return run(trained_by_script(directory, config), exporter)


@suite.program()
def early_stopping(directory):
    real = make(directory)
    real.train(ones, steps=2).evaluate(ones, steps=1)
    model = mocked()
    model.eval_dir.return_value = real.eval_dir()
    hook = tf.estimator.experimental.stop_if_lower_hook(
        model, "loss", 0.0, run_every_secs=None, run_every_steps=1
    )
    return make(os.path.join(directory, "other")).train(ones, [hook], 9).get_variable_value("w") < 9
