import json
from unittest import mock

import pytest
import tensorflow as tf

from tests.tpu.tpu_programs import suite, summaries

v1 = tf.compat.v1
tpu = v1.estimator.tpu


def input_fn(params):
    return tf.data.Dataset.range(4, output_type=tf.float32).batch(params.get("batch_size", 1))


def model_fn(features, mode, params):
    """Returns a plain `EstimatorSpec`."""
    loss = tf.reduce_sum(features * v1.get_variable("scale", initializer=1.0))
    train_op = v1.train.GradientDescentOptimizer(0.5).minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, features, loss, train_op)


def receiver():
    values = v1.placeholder(tf.float32, [None])
    return tf.estimator.export.TensorServingInputReceiver(values, values)


@pytest.fixture
def make(tmp_path):
    def make(**options):
        defaults = {"model_fn": model_fn, "config": tpu.RunConfig(), "use_tpu": False}
        return tpu.TPUEstimator(model_dir=tmp_path / "model", **defaults | options)

    return make


@pytest.mark.parametrize("name", suite.programs)
def test_matches_reference(name, tmp_path):
    suite.check(name, tmp_path)


def test_context_describes_one_host_and_is_no_sign_of_a_tpu(make):
    seen = []

    def watching(fn):
        def watch(params, **arguments):
            context = params["context"]
            deployment = context.current_input_fn_deployment()[1:]
            seen.append((context.num_hosts, context.num_replicas, deployment, json.dumps(params)))
            assert "context" not in params
            with pytest.raises(KeyError):
                params["other"]
            return fn(params=params, **arguments)

        return watch

    model = make(
        model_fn=lambda features, mode, params: watching(model_fn)(
            params, features=features, mode=mode
        ),
        params={"a": 1},
        train_batch_size=2,
    )
    model.train(watching(input_fn))
    assert seen == [
        (1, 1, (0, 1, 1), '{"a": 1, "batch_size": 2}'),
        (1, 1, (0, 1, 1), '{"a": 1, "batch_size": 2, "use_tpu": false}'),
    ]
    assert model.params == {"a": 1}


class HParams:
    def __contains__(self, name):
        return name in vars(self)

    def get(self, name, default):
        return vars(self).get(name, default)

    def add_hparam(self, name, value):
        assert name not in self
        setattr(self, name, value)

    def set_hparam(self, name, value):
        assert name in self
        setattr(self, name, value)


def test_hparams_get_the_batch_size(make):
    params = HParams()
    params.add_hparam("use_tpu", True)
    model = make(params=params, train_batch_size=4).train(input_fn)
    assert model.get_variable_value("global_step") == 1


def test_speed_is_reported_with_no_batch_size(make):
    model = make(config=tpu.RunConfig(log_step_count_steps=1)).train(input_fn)
    assert summaries(model.model_dir) == {"loss": [1], "global_step/sec": [2, 3, 4]}


def test_trains_on_two_replicas(make):
    strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"])
    config = tpu.RunConfig(train_distribute=strategy, log_step_count_steps=1, progress=False)
    model = make(config=config, train_batch_size=2).train(input_fn)
    assert model.get_variable_value("scale") == 1 - 0.5 * (1 + 5) / 2


def test_only_what_needs_a_tpu_is_refused(make, tmp_path):
    make(train_batch_size=4).train(input_fn)
    model = make(use_tpu=True, train_batch_size=8)
    for run in (model.train, model.evaluate, lambda fn: next(model.predict(fn))):
        with pytest.raises(NotImplementedError, match="use_tpu=False"):
            run(input_fn)

    model = make(use_tpu=True, train_batch_size=8, eval_batch_size=4, eval_on_tpu=False)
    assert model.evaluate(input_fn) == {"loss": -12, "global_step": 1}
    with mock.patch.object(tf.get_logger(), "warning") as warning:
        path = model.export_saved_model(tmp_path, receiver)
    assert tf.saved_model.contains_saved_model(path.decode())
    assert any("export_to_tpu=False" in call.args[0] for call in warning.call_args_list)
    with pytest.raises(NotImplementedError, match="export_to_cpu=True"):
        make(export_to_cpu=False).export_saved_model(tmp_path, receiver)


def test_tpu_embeddings_are_refused():
    with pytest.raises(NotImplementedError, match="embedding_column"):
        tpu.experimental.EmbeddingConfigSpec(feature_columns=[])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"config": tf.estimator.RunConfig()}, ValueError, "tpu.RunConfig"),
        ({"params": {"batch_size": 1}}, ValueError, "batch_size"),
        ({"params": {"context": 1}}, ValueError, "context"),
        ({"use_tpu": True}, ValueError, "use_tpu=False"),
        ({"model_fn": None}, TypeError, "model_fn"),
        ({"model_fn": lambda features, other: None}, ValueError, "other"),
        ({"embedding_config_spec": object()}, NotImplementedError, "embeddings"),
        ({"export_saved_model_api_version": 7}, ValueError, "7"),
    ],
)
def test_bad_arguments(make, options, error, message):
    with pytest.raises(error, match=message):
        make(**options)


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (model_fn, lambda: None, "input_fn of a TPUEstimator"),
        (lambda features: None, input_fn, "model_fn of a TPUEstimator"),
        (model_fn, lambda params: (tf.ones(1), tf.ones(1)), "no `labels` argument"),
        (lambda features, params: 3, input_fn, "must return an EstimatorSpec"),
    ],
)
def test_bad_functions(make, model, inputs, message):
    with pytest.raises(ValueError, match=message):
        make(model_fn=model).train(inputs)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"iterations_per_loop": 0}, ValueError),
        ({"iterations_per_loop": "1.5h"}, ValueError),
        ({"num_shards": 0}, ValueError),
        ({"num_shards": 1.5}, TypeError),
        ({"num_cores_per_replica": 3}, ValueError),
        ({"initial_infeed_sleep_secs": -1}, ValueError),
        ({"input_partition_dims": [[1], None]}, ValueError),
        ({"eval_training_input_configuration": 3}, ValueError),
    ],
)
def test_bad_tpu_config(options, error):
    with pytest.raises(error, match=next(iter(options))):
        tpu.TPUConfig(**options)


def test_bad_run_config():
    cluster = tf.distribute.cluster_resolver.SimpleClusterResolver(tf.train.ClusterSpec({}))
    with pytest.raises(ValueError, match="both"):
        tpu.RunConfig(master="", cluster=cluster)
    with pytest.raises(TypeError, match="first argument"):
        tpu.RunConfig("model")


def test_settings_from_tf_config(monkeypatch):
    content = {
        "cluster": {"chief": ["localhost:1"], "worker": ["localhost:2"]},
        "task": {"type": "chief", "index": 0},
        "service": {"tpu_worker_job_name": "job"},
    }
    monkeypatch.setenv("TF_CONFIG", json.dumps(content))
    config = tpu.RunConfig()
    assert config.master == config.evaluation_master == "grpc://localhost:1"
    assert config.tpu_config.tpu_job_name == "job"
    assert config.session_config is None


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"eval_metrics": len}, ValueError, "eval_metrics"),
        ({"eval_metrics": (1, [])}, TypeError, "as the function: 1"),
        ({"host_call": (len, 1)}, ValueError, "as the arguments: 1"),
        ({"host_call": (lambda a: a, [1, 2])}, RuntimeError, r"2 arguments .* \(a\)"),
        ({"training_hooks": [1]}, TypeError, "training_hooks"),
        ({"loss": None}, ValueError, "loss"),
    ],
)
def test_bad_spec(options, error, message):
    with tf.Graph().as_default(), pytest.raises(error, match=message):
        tpu.TPUEstimatorSpec("eval", **{"loss": tf.constant(1.0)} | options)
