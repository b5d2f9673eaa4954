"""`train_and_evaluate`, exporters and stopping hooks on one machine."""

import os

import tensorflow as tf

from tests.reference.suite import Suite

v1 = tf.compat.v1
suite = Suite("lifecycle")

# The loss of `scripted` at each global step.
LOSSES = [9.0, 8.0, 5.0, 7.0, 3.0, 3.0, 4.0, 6.0, 6.5, 7.0, 8.0, 9.0, 9.0]


def ones():
    return tf.data.Dataset.from_tensors([[1.0]]).repeat()


def scripted(features, mode):
    step = v1.train.get_global_step()
    loss = tf.gather(LOSSES, step)
    with tf.control_dependencies([loss, features]):
        train_op = v1.assign_add(step, 1)
    metrics = {"score": v1.metrics.mean(-loss)}
    predictions = {"step": features * tf.cast(step, tf.float32)}
    return tf.estimator.EstimatorSpec(mode, predictions, loss, train_op, metrics)


def serving_fn():
    x = v1.placeholder(tf.float32, [None, 1])
    return tf.estimator.export.TensorServingInputReceiver(x, x)


def model(directory, every=2, **settings):
    config = tf.estimator.RunConfig(save_checkpoints_steps=every, **settings)
    return tf.estimator.Estimator(scripted, directory, config)


def exported_steps(folder):
    versions = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    paths = (os.path.join(folder, version, "variables", "variables") for version in versions)
    return [int(tf.train.load_variable(path, "global_step")) for path in paths]


def evaluated_steps(folder):
    paths = (os.path.join(folder, name) for name in sorted(os.listdir(folder)))
    events = [event for path in paths for event in v1.train.summary_iterator(path)]
    return [e.step for e in events if any(value.tag == "loss" for value in e.summary.value)]


class Recorder(tf.estimator.Exporter):
    name = "recorder"

    def __init__(self):
        self.calls = []

    def export(self, estimator, export_path, checkpoint_path, eval_result, is_the_final_export):
        paths = [os.path.relpath(p, estimator.model_dir) for p in (export_path, checkpoint_path)]
        self.calls.append([*paths, dict(eval_result), bool(is_the_final_export)])
        return len(self.calls)


def schedule(max_steps, throttle_secs, batches=None, every=2, repeat=1):
    def run(directory):
        recorder = Recorder()
        train = tf.estimator.TrainSpec(lambda: ones().take(batches or -1), max_steps)
        held_out = tf.estimator.EvalSpec(ones, 1, "dev", None, recorder, 120, throttle_secs)
        returned = [
            tf.estimator.train_and_evaluate(model(directory, every), train, held_out)
            for _ in range(repeat)
        ]
        return {"returned": returned, "calls": recorder.calls}

    return run


suite.add("every_checkpoint", schedule(5, 0))
suite.add("last_step_on_a_checkpoint", schedule(4, 0))
suite.add("throttled", schedule(7, 600))
suite.add("throttled_last_step_on_a_checkpoint", schedule(6, 600))
suite.add("one_checkpoint", schedule(3, 600, every=100))
suite.add("already_trained", schedule(2, 0, repeat=2))
suite.add("input_ends", schedule(9, 0, batches=5))
suite.add("input_ends_on_a_checkpoint", schedule(None, 0, batches=4))
suite.add("input_ends_on_a_throttled_checkpoint", schedule(None, 600, batches=4))


@suite.program()
def listeners_and_hooks(directory):
    calls = []

    class Listener(tf.estimator.CheckpointSaverListener):
        def after_save(self, session, step):
            calls.append(["saved", step])

        def end(self, session, step):
            calls.append(["listener ends", step])

    class Hook(tf.estimator.SessionRunHook):
        def __init__(self, name):
            self.name = name

        def end(self, session):
            calls.append([self.name, "ends"])

    tf.estimator.train_and_evaluate(
        model(directory),
        tf.estimator.TrainSpec(ones, 3, [Hook("training")], [Listener()]),
        tf.estimator.EvalSpec(ones, 1, hooks=[Hook("evaluation")], throttle_secs=0),
    )
    return calls


@suite.program()
def exporters(directory):
    higher = lambda best_eval_result, current_eval_result: (  # noqa: E731
        current_eval_result["loss"] > best_eval_result["loss"]
    )
    all_exporters = [
        tf.estimator.LatestExporter("latest", serving_fn, exports_to_keep=2),
        tf.estimator.FinalExporter("final", serving_fn),
        tf.estimator.BestExporter("best", serving_fn),
        tf.estimator.BestExporter("worst", serving_fn, None, higher, exports_to_keep=1),
    ]
    _, paths = tf.estimator.train_and_evaluate(
        model(directory),
        tf.estimator.TrainSpec(ones, 8),
        tf.estimator.EvalSpec(ones, 1, exporters=all_exporters, throttle_secs=0),
    )
    return {
        "returned": [type(path).__name__ for path in paths],
        **{e.name: exported_steps(f"{directory}/export/{e.name}") for e in all_exporters},
    }


def with_best_exporter(directory, max_steps):
    best = tf.estimator.BestExporter("best", serving_fn)
    held_out = tf.estimator.EvalSpec(ones, 1, exporters=best, throttle_secs=0)
    tf.estimator.train_and_evaluate(
        model(directory), tf.estimator.TrainSpec(ones, max_steps), held_out
    )
    return exported_steps(f"{directory}/export/best")


@suite.program(prepare=lambda directory: with_best_exporter(directory, 4))
def old_best_export(directory):
    return exported_steps(f"{directory}/export/best")


def stopping(factory, *arguments, **settings):
    def run(directory):
        estimator = model(directory, every=1)
        make = getattr(tf.estimator.experimental, factory)
        hook = make(estimator, *arguments, **settings, run_every_secs=None, run_every_steps=1)
        result, _ = tf.estimator.train_and_evaluate(
            estimator,
            tf.estimator.TrainSpec(ones, 10, [hook]),
            tf.estimator.EvalSpec(ones, 1, throttle_secs=0),
        )
        return [result["global_step"], estimator.get_variable_names()]

    return run


suite.add("lower", stopping("stop_if_lower_hook", "loss", 5.0))
suite.add("higher_after_min_steps", stopping("stop_if_higher_hook", "score", -6.0, min_steps=3))
suite.add("no_decrease", stopping("stop_if_no_decrease_hook", "loss", 2))
suite.add("no_increase", stopping("stop_if_no_increase_hook", "score", 1, min_steps=4))


@suite.program()
def stopping_schedule(directory):
    steps, asked = [], []

    class Counter(tf.estimator.SessionRunHook):
        def after_run(self, run_context, run_values):
            steps.append(None)

    def should_stop():
        asked.append(len(steps))
        return len(asked) == 3

    estimator = model(directory, every=100)
    hook = tf.estimator.experimental.make_early_stopping_hook(estimator, should_stop, None, 3)
    estimator.train(ones, [Counter(), hook], max_steps=12)
    return [asked, estimator.get_variable_value("global_step")]


@suite.program()
def in_memory_evaluation(directory):
    estimator = model(directory, every=100)
    hook = tf.estimator.experimental.InMemoryEvaluatorHook(estimator, ones, 1, None, "dev", 3)
    estimator.train(ones, [hook], max_steps=8)
    folder = estimator.eval_dir("dev")
    events = [e for n in os.listdir(folder) for e in v1.train.summary_iterator(f"{folder}/{n}")]
    return [[e.step, v.tag, v.simple_value] for e in events for v in e.summary.value]


@suite.program()
def stop_at_checkpoint_step(directory):
    estimator = model(directory, every=100)
    hook = tf.estimator.experimental.make_stop_at_checkpoint_step_hook(estimator, 3)
    estimator.train(ones, [hook])
    return [isinstance(hook, tf.estimator.StopAtStepHook), estimator.latest_checkpoint()[-2:]]


def bad_calls(directory):
    """Calls with a doubtful argument, by name."""
    e, x, estimator = tf.estimator, tf.estimator.experimental, model(directory)
    train, held_out = e.TrainSpec(ones, 1), e.EvalSpec(ones, 1)
    latest = lambda name: e.LatestExporter(name, serving_fn)  # noqa: E731
    best = e.BestExporter("best", serving_fn)
    return {
        "train input": lambda: e.TrainSpec(3),
        "max_steps": lambda: e.TrainSpec(ones, 0),
        "train hooks": lambda: e.TrainSpec(ones, hooks=[1]),
        "listeners": lambda: e.TrainSpec(ones, saving_listeners=[1]),
        "eval input": lambda: e.EvalSpec(None),
        "steps": lambda: e.EvalSpec(ones, 0),
        "name": lambda: e.EvalSpec(ones, name=3),
        "eval hooks": lambda: e.EvalSpec(ones, hooks=[1]),
        "exporter": lambda: e.EvalSpec(ones, exporters=[1]),
        "bare exporter": lambda: e.EvalSpec(ones, exporters=1),
        "same names": lambda: e.EvalSpec(ones, exporters=[latest("a"), latest("a")]),
        "empty name": lambda: e.EvalSpec(ones, exporters=latest("")),
        "no name": lambda: e.EvalSpec(ones, exporters=latest(None)),
        "number as name": lambda: e.EvalSpec(ones, exporters=latest(3)),
        "delay": lambda: e.EvalSpec(ones, start_delay_secs=-1),
        "throttle": lambda: e.EvalSpec(ones, throttle_secs=-1),
        "estimator": lambda: e.train_and_evaluate(None, train, held_out),
        "train_spec": lambda: e.train_and_evaluate(estimator, held_out, held_out),
        "eval_spec": lambda: e.train_and_evaluate(estimator, train, None),
        "no saving": lambda: e.train_and_evaluate(model(directory, None), train, held_out),
        "latest to keep": lambda: e.LatestExporter("a", serving_fn, exports_to_keep=0),
        "best to keep": lambda: e.BestExporter(exports_to_keep=0),
        "best without receiver": lambda: e.BestExporter(),
        "no compare_fn": lambda: e.BestExporter(compare_fn=None),
        "compare_fn names": lambda: e.BestExporter(compare_fn=lambda a, b: True),
        "compare_fn extra": lambda: e.BestExporter(
            compare_fn=lambda best_eval_result, current_eval_result, more=1: True
        ),
        "abstract exporter": lambda: e.Exporter(),
        "no loss": lambda: [
            best.export(estimator.train(ones, steps=1), f"{directory}/b", None, result, False)
            for result in ({"loss": 1.0}, {"score": 1.0})
        ],
        "stopping estimator": lambda: x.make_early_stopping_hook(None, bool),
        "stopping function": lambda: x.make_early_stopping_hook(estimator, None),
        "two periods": lambda: x.make_early_stopping_hook(estimator, bool, 1, 1),
        "no period": lambda: x.make_early_stopping_hook(estimator, bool, None),
        "every_n_iter": lambda: x.InMemoryEvaluatorHook(estimator, ones, every_n_iter=0),
        "no every_n_iter": lambda: x.InMemoryEvaluatorHook(estimator, ones, every_n_iter=None),
        "last_step": lambda: x.make_stop_at_checkpoint_step_hook(estimator, None),
    }


@suite.program()
def bad_arguments(directory):
    train, held_out = tf.estimator.TrainSpec(ones, 1), tf.estimator.EvalSpec(ones, 1)
    outcomes = {"fields": [train._fields, held_out._fields, train[2:], held_out[1:]]}
    for name, attempt in bad_calls(directory).items():
        try:
            attempt()
            outcomes[name] = "accepted"
        except Exception as error:
            outcomes[name] = type(error).__name__
    return outcomes
