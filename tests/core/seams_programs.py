"""Subclasses that wrap, call and replace the Estimator's private methods, as they do on 2.15."""

import contextlib
import inspect
import os
from unittest import mock

import tensorflow as tf

from tests.models import CPUS, numbers, saved_steps, serving_input, summing
from tests.reference.suite import Suite

v1 = tf.compat.v1

suite = Suite("seams")

METHODS = (
    *("_train_model", "_train_model_default", "_train_model_distributed"),
    *("_train_with_estimator_spec", "_convert_train_steps_to_hooks"),
    *("_get_features_and_labels_from_input_fn", "_get_features_from_input_fn"),
    *("_get_iterator_from_input_fn", "_validate_features_in_predict_input", "_extract_keys"),
    *("_convert_eval_steps_to_hooks", "_evaluate_build_graph", "_evaluate_run"),
    *("_maybe_warm_start", "_export_all_saved_models", "_add_meta_graph_for_mode"),
    *("_call_input_fn", "_call_model_fn", "_create_and_assert_global_step"),
)


@contextlib.contextmanager
def overriding_allowed():
    with mock.patch.object(tf.estimator.Estimator, "_assert_members_are_not_overridden"):
        yield


def kind_of(value, in_list=False):
    """Describes an argument or a result in terms that do not depend on the implementation."""
    if isinstance(value, tf.estimator.EstimatorSpec):
        return "spec"
    if isinstance(value, (list, tuple)):
        return [kind_of(item, isinstance(value, list)) for item in value]
    if isinstance(value, dict):
        return sorted(value)
    if isinstance(value, str):
        return os.path.basename(value)
    if value is None or isinstance(value, int):
        return value
    if hasattr(value, "get_next") and not in_list:  # Here an iterator is also its own hook.
        return "iterator"
    kinds = (v1.train.StopAtStepHook, v1.train.SessionRunHook, v1.train.Scaffold, tf.Operation)
    kinds += (tf.Variable, tf.Tensor, v1.saved_model.Builder, tf.distribute.Strategy)
    return next((kind.__name__ for kind in kinds if isinstance(value, kind)), "other")


class OwnGraph(tf.estimator.Estimator):
    """Builds the training graph by itself, with doubled features, and leaves the loop as it is."""

    def _train_model(self, input_fn, hooks, saving_listeners):
        with tf.Graph().as_default() as graph, graph.device(self._device_fn):
            step = self._create_and_assert_global_step(graph)
            x, _, input_hooks = self._get_features_and_labels_from_input_fn(input_fn, "train")
            spec = self._call_model_fn(2 * x, None, "train", self.config)
            return self._train_with_estimator_spec(spec, input_hooks, hooks, step, saving_listeners)


@suite.program()
def signatures(directory):
    def described(parameter):
        has_default = parameter.default is not parameter.empty
        return f"{parameter.name}={parameter.default!r}" if has_default else parameter.name

    methods = {name: getattr(tf.estimator.Estimator, name) for name in METHODS}
    return {
        name: ", ".join(map(described, inspect.signature(method).parameters.values()))
        for name, method in methods.items()
    }


@suite.program()
def calls_and_results(directory):
    calls = []

    def recording(name):
        method = getattr(tf.estimator.Estimator, name)

        def wrapper(self, *args, **kwargs):
            given = inspect.signature(method).bind(self, *args, **kwargs).arguments
            shown = [kind_of(value) for value in list(given.values())[1:]]
            calls.append(call := [name, shown, tf.distribute.has_strategy()])
            result = method(self, *args, **kwargs)
            call.append(kind_of(result))
            return result

        return wrapper

    recorded = type("Recorded", (tf.estimator.Estimator,), {m: recording(m) for m in METHODS})
    strategy = tf.distribute.MirroredStrategy(CPUS[:1])
    config = tf.estimator.RunConfig(train_distribute=strategy, eval_distribute=strategy)
    with overriding_allowed():
        plain, replicated = recorded(summing, directory), recorded(summing, directory, config)
    for model in (plain, replicated):
        model.train(numbers(), steps=1).evaluate(numbers(), steps=1)
    list(plain.predict(numbers(1)))
    plain.export_saved_model(f"{directory}/export", serving_input)
    return calls


@suite.program()
def own_graph(directory):
    with overriding_allowed():
        model = OwnGraph(summing, directory)
    model.train(numbers(), steps=2).train(numbers(), max_steps=3)
    return [model.get_variable_value("w"), saved_steps(directory)]


@suite.program()
def own_loop_and_own_metric(directory):
    class Own(tf.estimator.Estimator):
        def _train_with_estimator_spec(self, spec, worker_hooks, hooks, step, listeners):
            hooks = [*worker_hooks, *hooks]
            with v1.train.MonitoredTrainingSession(
                checkpoint_dir=directory, hooks=hooks
            ) as session:
                while not session.should_stop():
                    session.run(spec.train_op)

        def _evaluate_build_graph(self, *args):
            scaffold, update_op, values, hooks = super()._evaluate_build_graph(*args)
            total, add = v1.metrics.true_positives([1], [1])
            return scaffold, tf.group(update_op, add), {**values, "batches": total}, hooks

    with overriding_allowed():
        model = Own(summing, directory)
    return model.train(numbers(), steps=3).evaluate(numbers(), steps=2)


@suite.program()
def another_graph_in_an_export(directory):
    refusals = []

    class Twice(tf.estimator.Estimator):
        def _add_meta_graph_for_mode(self, builder, receivers, checkpoint, save, **options):
            add = super()._add_meta_graph_for_mode
            try:
                add(builder, receivers, checkpoint, True, check_variables=False)
            except ValueError as error:
                refusals.append("check_variables" in str(error))
            add(builder, receivers, checkpoint, save, **options)
            add(builder, receivers, checkpoint, False, export_tags=["other"], check_variables=False)

    with overriding_allowed():
        model = Twice(summing, directory).train(numbers(), steps=2)
    path = model.export_saved_model(f"{directory}/export", serving_input)
    serve = tf.saved_model.load(path, ["other"]).signatures["serving_default"]
    return [refusals, serve(tf.ones([1, 1]))["y"].numpy()]
