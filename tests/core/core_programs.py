"""Custom-model_fn programs on one device."""

import functools
import os

import numpy as np
import tensorflow as tf

from tests import models
from tests.models import Watch, classifier, make, numbers, ones, summing, summing_with, table
from tests.reference.suite import Suite

v1 = tf.compat.v1

suite = Suite("core")


def seeded(directory, losses=None, **config):
    def model_fn(features, labels, mode, params):
        spec = classifier(features, labels, mode, params)
        return spec if losses is None else spec._replace(training_hooks=[Watch(spec.loss, losses)])

    config = tf.estimator.RunConfig(tf_random_seed=3, **config)
    return tf.estimator.Estimator(model_fn, directory, config, params={"dropout": 0.25})


def listing(directory):
    names = (name for name in os.listdir(directory))
    return sorted("events" if "tfevents" in name else name for name in names)


@suite.program()
def seeded_training(directory):
    losses = []
    model = seeded(directory, losses)
    model.train(lambda: table()().shuffle(8), steps=6).train(table(), max_steps=9)
    return {
        "losses": losses,
        "variables": models.variables(model),
        "evaluation": model.evaluate(table(batch=5, repeat=1)),
        "two batches": model.evaluate(table(), steps=2),
        "rows": list(model.predict(table(rows=3, batch=2, repeat=1))),
        "batches": list(model.predict(table(3, 2, 1), ["class"], yield_single_examples=False)),
    }


@suite.program(prepare=lambda directory: seeded(directory).train(table(), steps=5))
def resumes_a_2_15_folder(directory):
    model = seeded(directory)
    before = model.evaluate(table(repeat=1))
    return {"before": before, "variables": models.variables(model.train(table(), steps=4))}


@suite.program()
def files_and_summaries(directory):
    model = seeded(
        directory,
        save_checkpoints_steps=4,
        keep_checkpoint_max=3,
        save_summary_steps=3,
        log_step_count_steps=4,
    )
    model.train(table(), steps=10).train(table(), steps=5)
    model.evaluate(table(), steps=1, name="held_out")
    with open(os.path.join(directory, "checkpoint")) as state:
        listed = state.read()
    found = models.events(directory)
    return {
        "files": sorted(set(listing(directory))),
        "listed": listed,
        "tags": models.summary_steps(directory),
        "session log": [(e.step, e.session_log.status) for e in found if e.HasField("session_log")],
        "event kinds": sorted({event.WhichOneof("what") for event in found}),
        "evaluation tags": models.summary_steps(model.eval_dir("held_out")),
    }


@suite.program()
def saving_settings(directory):
    settings = {
        "no graph": {"checkpoint_save_graph_def": False, "save_summary_steps": 0},
        "keep all": {"save_checkpoints_steps": 1, "keep_checkpoint_max": None},
        "no checkpoints": {"save_checkpoints_secs": None},
        "quiet": {"save_summary_steps": None, "log_step_count_steps": None},
    }
    found = {}
    for name, config in settings.items():
        folder = os.path.join(directory, name)
        make(folder, **config).train(ones, steps=2)
        state = tf.train.get_checkpoint_state(folder)
        listed = [os.path.basename(p) for p in state.all_model_checkpoint_paths] if state else None
        found[name] = [listing(folder), listed, models.summary_steps(folder)]
    return found


@suite.program()
def hook_order(directory):
    calls = []

    def recorder(base, name, methods):
        def method(called):
            return lambda self, *args: calls.append(
                " ".join([name, called, *(str(a) for a in args if isinstance(a, np.integer))])
            )

        return type(name, (base,), {called: method(called) for called in methods.split()})()

    def hook(name):
        methods = "begin after_create_session before_run after_run end"
        return recorder(tf.estimator.SessionRunHook, name, methods)

    fields = ("training_hooks", "training_chief_hooks", "evaluation_hooks", "prediction_hooks")
    model_fn = summing_with(lambda spec: {field: [hook(field)] for field in fields})
    model = make(directory, model_fn, save_checkpoints_steps=2)
    listener = recorder(
        tf.estimator.CheckpointSaverListener, "listener", "begin before_save after_save end"
    )
    model.train(ones, [hook("given")], steps=3, saving_listeners=[listener])
    model.train(numbers(1), [hook("given")], saving_listeners=[listener])
    model.evaluate(ones, 2, [hook("given")])
    list(model.predict(numbers(1), hooks=[hook("given")]))
    return calls


@suite.program()
def public_hooks(directory):
    found = {}

    def model_fn(features, mode):
        fed = v1.placeholder(tf.float32, [])
        spec = summing(features * fed, mode)
        found["final"] = tf.estimator.FinalOpsHook(v1.trainable_variables()[0])
        hooks = [
            tf.estimator.FeedFnHook(lambda: {fed: 2.0}),
            tf.estimator.LoggingTensorHook(
                {"x": features}, 2, formatter=lambda v: logged.append(v)
            ),
            tf.estimator.LoggingTensorHook([fed.name], 3, formatter=lambda v: logged.append(v)),
            tf.estimator.SummarySaverHook(
                2, output_dir=f"{directory}/own", summary_op=v1.summary.scalar("fed", fed)
            ),
            tf.estimator.ProfilerHook(save_steps=3, output_dir=f"{directory}/own"),
            tf.estimator.GlobalStepWaiterHook(0),
            found["final"],
        ]
        return spec._replace(training_hooks=hooks)

    logged = []
    make(directory, model_fn).train(numbers(), hooks=[tf.estimator.StopAtStepHook(num_steps=5)])
    return {
        "w": found["final"].final_ops_values,
        "logged": logged,
        "own summaries": len(models.summary_steps(f"{directory}/own")["fed"]),
        "has timelines": any(n.startswith("timeline-") for n in os.listdir(f"{directory}/own")),
    }


@suite.program()
def own_saver_and_hook(directory):
    def with_saver(spec):
        return {
            "scaffold": v1.train.Scaffold(saver=v1.train.Saver(max_to_keep=2, pad_step_number=True))
        }

    def with_hook(spec):
        saver = v1.train.Saver(max_to_keep=3)
        v1.add_to_collection(v1.GraphKeys.SAVERS, saver)
        hook = tf.estimator.CheckpointSaverHook(
            f"{directory}/hook", save_steps=2, saver=saver, checkpoint_basename="mine"
        )
        return {"training_hooks": [hook]}

    def with_objects(spec):
        state = tf.train.Checkpoint(w=v1.trainable_variables()[0], step=v1.train.get_global_step())
        return {"scaffold": v1.train.Scaffold(saver=state)}

    found = {}
    for name, change in {"saver": with_saver, "hook": with_hook, "objects": with_objects}.items():
        model = make(f"{directory}/{name}", summing_with(change), save_checkpoints_steps=3)
        model.train(ones, steps=7).train(ones, steps=2)
        found[name] = [sorted(set(listing(model.model_dir))), model.evaluate(ones, 1)]
    return found


@suite.program()
def listener_stops_training(directory):
    class Stop(tf.estimator.CheckpointSaverListener):
        def after_save(self, session, step):
            return step >= 4

    model = make(directory, save_checkpoints_steps=2).train(
        ones, steps=9, saving_listeners=[Stop()]
    )
    return models.variables(model)


@suite.program()
def step_advanced_elsewhere(directory):
    """By a hook, in twos, and on every second run."""

    def by_hook(features, mode):
        step = v1.train.get_global_step()
        hook = Watch(v1.assign_add(step, 1), [])
        return tf.estimator.EstimatorSpec(
            mode, loss=tf.constant(0.0), train_op=weight_up(), training_hooks=[hook]
        )

    def weight_up():
        return v1.assign_add(models.weight(), 1.0)

    def by(increment):
        def model_fn(features, mode):
            w = weight_up()
            train_op = v1.assign_add(v1.train.get_global_step(), increment(tf.cast(w, tf.int64)))
            return tf.estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=train_op)

        return model_fn

    found = {}
    for name, fn in {
        "hook": by_hook,
        "twos": by(lambda w: 2 + 0 * w),
        "half": by(lambda w: 1 - w % 2),
    }.items():
        model = make(f"{directory}/{name}", fn, save_checkpoints_steps=2).train(ones, steps=5)
        found[name] = [models.variables(model), models.saved_steps(model.model_dir)]
    return found


@suite.program()
def step_set_by_a_hook(directory):
    class SetStep(tf.estimator.SessionRunHook):
        def __init__(self, step):
            self.step = step

        def begin(self):
            self.assign = v1.assign(v1.train.get_global_step(), self.step)
            self.after_run = lambda context, values: runs.append(self.step)

        def after_create_session(self, session, coord):
            session.run(self.assign)

    runs, model = [], make(directory)
    found = [models.variables(model.train(ones, [SetStep(20)], steps=2))]
    found.append(models.variables(model.train(ones, [SetStep(0)], steps=3)))
    for field in ("training_chief_hooks", "training_hooks"):
        model_fn = summing_with(lambda spec, field=field: {field: [SetStep(30)]})
        found.append(models.variables(make(f"{directory}/{field}", model_fn).train(ones, steps=3)))
    return [found, runs]


@suite.program()
def trainable_variable_that_is_never_initialized(directory):
    def model_fn(features, mode):
        spec = summing(features, mode)
        v1.get_variable("lazy", [], collections=["own"])
        return spec

    return models.variables(make(directory, model_fn).train(ones, steps=1))


@suite.program()
def function_forms(directory):
    seen = []

    def full(config, params, mode, labels, features, extra=0):
        seen.append([mode, params, labels is None, config.model_dir == directory, extra])
        return summing(features, mode)

    class Callable:
        def __call__(self, features, mode):
            return summing(features, mode)

        def method(self, features, mode):
            return summing(features, mode)

    def input_fn(mode, params, config, input_context=None):
        seen.append([mode, params, config.save_summary_steps, input_context])
        return numbers(2)()

    model = tf.estimator.Estimator(functools.partial(full, extra=7), directory, params={"a": [1]})
    model.train(input_fn).evaluate(input_fn)
    list(model.predict(lambda: (tf.ones([0]), 1), yield_single_examples=False).__next__())
    for model_fn in (Callable(), Callable().method):
        model = tf.estimator.Estimator(model_fn, directory)
        model.train(functools.partial(lambda value: tf.constant([value]), 10.0), steps=1)
    return {"seen": seen, "variables": models.variables(model)}


@suite.program()
def queues_and_one_shot_iterators(directory):
    def queued():
        (value,) = v1.train.slice_input_producer([[1.0, 2.0, 3.0, 4.0]], 2, shuffle=False)
        return v1.train.batch([value], 2)

    model = make(directory).train(queued)
    model.train(lambda: v1.data.make_one_shot_iterator(numbers(3)()).get_next())
    return [models.variables(model), model.evaluate(queued), list(model.predict(queued))]


@suite.program()
def sparse_ragged_and_tables(directory):
    def input_fn():
        words = tf.ragged.constant([["a", "b"], ["c"], [], ["b", "b", "z"]])
        rows = {"ragged": words, "sparse": words.to_sparse()}
        return tf.data.Dataset.from_tensor_slices(rows).batch(2)

    def model_fn(features, mode):
        ids = tf.lookup.StaticVocabularyTable(
            tf.lookup.KeyValueTensorInitializer(["a", "b", "c"], tf.range(3, dtype=tf.int64)), 1
        )
        embedding = v1.get_variable("embedding", [4, 2], partitioner=v1.fixed_size_partitioner(2))
        ragged = tf.ragged.map_flat_values(ids.lookup, features["ragged"])
        sparse = ids.lookup(features["sparse"])
        loss = tf.reduce_sum(tf.nn.embedding_lookup(embedding, ragged.values) ** 2)
        loss += tf.reduce_sum(tf.nn.safe_embedding_lookup_sparse(embedding, sparse))
        train_op = v1.train.AdagradOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        predictions = {"ids": sparse.values, "lengths": ragged.row_lengths()}
        return tf.estimator.EstimatorSpec(mode, predictions, loss, train_op)

    model = make(directory, model_fn, tf_random_seed=1).train(input_fn).train(input_fn)
    batches = list(model.predict(input_fn, yield_single_examples=False))
    return [models.variables(model), model.evaluate(input_fn), batches]


@suite.program()
def metric_kinds(directory):
    def change(spec):
        count = v1.metrics.mean(tf.constant(2.0))
        nested = ([count[0], {"twice": 2 * count[0]}], count[1])
        image = (v1.summary.scalar("inner", 5.0), tf.no_op())
        array = v1.metrics.mean_tensor(tf.constant([1.0, 2.0]))
        whole = (tf.constant(3), tf.no_op())
        return {
            "eval_metric_ops": {"nested": nested, "summary": image, "array": array, "int": whole}
        }

    model = make(directory, summing_with(change)).train(ones, steps=1)
    extended = tf.estimator.add_metrics(
        model, lambda predictions, features: {"int": v1.metrics.mean(predictions["y"] + features)}
    )
    results = [m.evaluate(numbers(3), name=name) for name, m in {"a": model, "b": extended}.items()]
    for result in results:
        result["summary"] = v1.Summary.FromString(result["summary"]).value[0].tag
    return [results, models.summary_steps(model.eval_dir("a"))]


@suite.program()
def untrained_and_named_checkpoints(directory):
    model = make(directory, save_checkpoints_steps=1)
    untrained = [model.evaluate(ones, 1), next(model.predict(ones)), model.latest_checkpoint()]
    model.train(ones, steps=3)
    first = os.path.join(directory, "model.ckpt-1")
    return [
        untrained,
        model.evaluate(ones, 1, checkpoint_path=first),
        next(model.predict(ones, checkpoint_path=first)),
        os.path.relpath(model.latest_checkpoint(), directory),
        model.get_variable_value("w:0"),
        model.evaluate(numbers(0)),
    ]


@suite.program()
def warm_starts(directory):
    def vocabulary(name, words):
        path = os.path.join(directory, name)
        with open(path, "w") as file:
            file.write("\n".join(words))
        return path

    def model_fn(features, mode, params):
        v1.get_variable(params["name"], initializer=params["rows"])
        return summing(features, mode)

    def model(folder, source=None, name="rows", rows=((0.0,), (0.0,), (0.0,))):
        params = {"name": name, "rows": np.float32(rows)}
        return tf.estimator.Estimator(model_fn, f"{directory}/{folder}", None, params, source)

    old = model("old", rows=[[1.0], [2.0], [3.0]]).train(ones, steps=2)
    exported = old.export_saved_model(f"{directory}/export", models.serving_input)
    info = tf.estimator.VocabInfo(vocabulary("new.txt", "cxa"), 3, 0, vocabulary("old.txt", "abc"))
    settings = functools.partial(tf.estimator.WarmStartSettings, old.model_dir)
    started = {
        "folder": model("a", old.model_dir),
        "checkpoint": model("b", old.latest_checkpoint()),
        "export": model("c", exported),
        "pattern": model("d", settings("rows")),
        "vocabulary": model("e", settings(None, {"rows": info})),
        "renamed": model("f", settings(var_name_to_prev_var_name={"other": "rows"}), "other"),
    }
    found = {"untrained": started["folder"].evaluate(ones, 1)}
    for name, one in started.items():
        found[name] = models.variables(one.train(ones, steps=1).train(ones, steps=1))
    return found


@suite.program()
def subclassing(directory):
    class Mine(v1.estimator.Estimator):
        def __init__(self):
            super().__init__(self._model_fn, directory)

        def _model_fn(self, features, mode):
            return summing(features, mode)

        def _create_and_assert_global_step(self, graph):
            v1.get_variable("extra", initializer=4.0)
            return super()._create_and_assert_global_step(graph)

        def _export_all_saved_models(self, export_dir_base, input_receiver_fn_map, **options):
            return [sorted(input_receiver_fn_map), options]

    original = v1.estimator.Estimator._assert_members_are_not_overridden
    v1.estimator.Estimator._assert_members_are_not_overridden = lambda self: None
    try:
        model = Mine().train(ones, None, 2)
    finally:
        v1.estimator.Estimator._assert_members_are_not_overridden = original
    with tf.Graph().as_default():
        spec = model.model_fn(tf.ones([1]), None, "eval", model.config)
    return [
        models.variables(model),
        spec.mode,
        model.export_saved_model("unused", models.serving_input),
        model._model_dir == model._config.model_dir == directory,
        str(model._session_config),
        isinstance(model, tf.estimator.Estimator),
        isinstance(make(directory), v1.estimator.Estimator),
    ]
