"""Every field of a model's own Scaffold works in every mode."""

import shutil

import pytest
import tensorflow as tf

from tests.models import CPUS, make, ones, serving_input, summing

v1 = tf.compat.v1


def with_every_field(features, mode):
    """`summing`, with a `w` that starts at 10 and a table that only the scaffold fills."""
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, checkpoint=False)
    spec = summing(features * table.lookup("factor"), mode)
    (w,) = v1.trainable_variables()
    start, factor = v1.placeholder(tf.float32, []), v1.placeholder_with_default(1.0, [])
    with tf.control_dependencies([v1.global_variables_initializer()]):
        init_op = w.assign(start, read_value=False)
    double = w.assign(2 * w, read_value=False)
    scaffold = v1.train.Scaffold(
        init_op=init_op,
        init_feed_dict={start: 5.0},
        init_fn=lambda scaffold, session: session.run(double),
        ready_op=v1.report_uninitialized_variables(),
        ready_for_local_init_op=v1.report_uninitialized_variables(v1.global_variables()),
        local_init_op=table.insert("factor", factor),
        local_init_feed_dict={factor: 1.0},
        summary_op=v1.summary.scalar("own", 1.0),
        saver=v1.train.Saver(),
    )
    return spec._replace(scaffold=scaffold)


@pytest.mark.parametrize("reuse_graphs", [False, True])
def test_every_field_in_every_mode(tmp_path, reuse_graphs):
    model = make(tmp_path, with_every_field, reuse_graphs=reuse_graphs)
    assert model.evaluate(ones, steps=2) == {"loss": -10, "global_step": 0}
    model.train(ones, steps=2)
    for _ in range(2):
        assert model.evaluate(ones, steps=2) == {"loss": -12, "global_step": 2}
    assert next(model.predict(ones))["y"] == 12
    with model.predictor(serving_input) as predict:
        assert predict([[1.0]])["y"] == 12
    export = model.export_saved_model(tmp_path / "exports", serving_input)
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.load(session, ["serve"], export).signature_def["serving_default"]
        assert (
            session.run(signature.outputs["y"].name, {signature.inputs["input"].name: [[1]]}) == 12
        )


@pytest.mark.parametrize("settings", [{}, {"reuse_graphs": True}, "mirrored"])
def test_metrics_are_initialized_beside_a_local_init_op(tmp_path, settings):
    def model_fn(features, mode):
        spec = summing(features, mode)
        scaffold = v1.train.Scaffold(local_init_op=v1.local_variables_initializer())
        return spec._replace(scaffold=scaffold, eval_metric_ops={"x": v1.metrics.mean(features)})

    make(tmp_path).train(ones, steps=2)
    if settings == "mirrored":
        settings = {"eval_distribute": tf.distribute.MirroredStrategy(CPUS)}
    model = make(tmp_path, model_fn, **settings)
    for value in (1.0, 3.0):
        results = model.evaluate(lambda value=value: ones().map(lambda x: value * x), steps=2)
        assert results["x"] == value


def test_a_resumed_run_does_not_need_its_warm_start(tmp_path):
    source = make(tmp_path / "source").train(ones, steps=3).latest_checkpoint()
    model = tf.estimator.Estimator(summing, tmp_path / "model", warm_start_from=source)
    model.train(ones, steps=2)
    shutil.rmtree(tmp_path / "source")
    assert model.train(ones, steps=2).get_variable_value("w") == 7
    assert model.evaluate(ones, steps=1)["loss"] == -7
    assert next(model.predict(ones))["y"] == 7
    assert model.export_saved_model(tmp_path / "exports", serving_input)
