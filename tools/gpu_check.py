"""Checks training on this machine's GPUs, and prints a verdict.

    python tools/gpu_check.py

Each case trains a tiny model under a strategy, and compares its weights with those of one device
that is given the same rows. One GPU is split into two logical ones. With no GPU, the cases run on
two logical CPUs, which checks this program and the graphs, but says nothing about GPUs.

Each group of cases has its own processes, because TensorFlow sets up its devices only once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from estimator.distribute import feeding

v1 = tf.compat.v1

STEPS = 4
MEMORY_LIMIT_MB = 512


def id_batches(strategy, input_context=None):
    """Batches of two rows with 1 to 8 ids each. One device gets those of two replicas at once."""

    def batch(number):
        ids = tf.reshape(tf.range(2 * (number + 1)) % 5, [2, -1])
        return {"ids": tf.RaggedTensor.from_tensor(ids), "word": tf.constant(["a", "b"])}

    data = tf.data.Dataset.range(2 * STEPS)
    if input_context:
        data = data.shard(input_context.num_input_pipelines, input_context.input_pipeline_id)
    data = data.map(batch)
    if strategy is None:
        data = data.unbatch().ragged_batch(4)
    return data.map(
        lambda rows: (
            {**rows, "ids": rows["ids"].to_sparse()},
            tf.ones_like(rows["word"], tf.float32),
        )
    )


def ready_made_model(folder, config):
    ids = tf.feature_column.categorical_column_with_identity("ids", 5)
    word = tf.feature_column.categorical_column_with_vocabulary_list("word", ["a", "b"])
    return tf.estimator.DNNLinearCombinedRegressor(
        folder,
        linear_feature_columns=[ids, word],
        linear_optimizer=lambda: tf.keras.optimizers.SGD(0.01),
        dnn_feature_columns=[tf.feature_column.embedding_column(ids, 2)],
        dnn_optimizer=lambda: tf.keras.optimizers.SGD(0.01, momentum=0.5),
        dnn_hidden_units=[2],
        dnn_activation_fn=tf.tanh,
        config=config,
    )


def keras_model(folder, config):
    def model_fn(features, labels, mode):
        table, out = (
            tf.keras.layers.Embedding(5, 2, name="table"),
            tf.keras.layers.Dense(1, name="out"),
        )
        loss = tf.reduce_sum((out(table(features["ids"].values)) - 1) ** 2)
        weights = [*table.trainable_weights, *out.trainable_weights]
        optimizer = tf.keras.optimizers.SGD(0.01, momentum=0.5)
        optimizer.iterations = v1.train.get_global_step()
        step = optimizer.apply_gradients(zip(tf.gradients(loss, weights), weights, strict=True))
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    return tf.estimator.Estimator(model_fn, folder, config)


def train(make_model, folder, strategy, steps, **settings):
    config = tf.estimator.RunConfig(train_distribute=strategy, **settings)
    model = make_model(str(folder), config)
    return model.train(lambda input_context=None: id_batches(strategy, input_context), steps=steps)


def weights_of(model):
    return {name: model.get_variable_value(name) for name in model.get_variable_names()}


def check_against_one_device(make_model, folder, strategy):
    """Trains under `strategy`, and again on one device from the same first checkpoint."""
    model = train(make_model, folder / "spread", strategy, STEPS)
    assert model.get_variable_value("global_step") == STEPS
    alone = Path(tempfile.mkdtemp(dir=folder))
    v1.train.update_checkpoint_state(str(alone), str(folder / "spread/model.ckpt-0"))
    with mock.patch.dict(os.environ, TF_CONFIG="{}"):
        expected = weights_of(train(make_model, alone, None, STEPS))
    actual = weights_of(model)
    for name, value in expected.items():
        np.testing.assert_allclose(actual[name], value, atol=1e-3, err_msg=name)


def ready_made_embeddings(folder, strategy):
    check_against_one_device(ready_made_model, folder, strategy)


def keras_embeddings(folder, strategy):
    check_against_one_device(keras_model, folder, strategy)


def resumed_input(folder, strategy):
    """With a saved input position, two calls of `train` end where one does."""
    settings = {"checkpoint_input": True, "tf_random_seed": 1}
    whole = train(ready_made_model, folder / "whole", strategy, STEPS, **settings)
    for steps in (1, STEPS - 1):
        pieces = train(ready_made_model, folder / "pieces", strategy, steps, **settings)
    for name, value in weights_of(whole).items():
        np.testing.assert_allclose(pieces.get_variable_value(name), value, atol=1e-5, err_msg=name)


def gpu_options_come_first(folder):
    """No session, nor the eager runtime, sets up the GPUs without the config's `gpu_options`."""
    session_config = v1.ConfigProto(allow_soft_placement=True)
    session_config.gpu_options.visible_device_list = "0"
    session_config.gpu_options.experimental.virtual_devices.add(memory_limit_mb=[MEMORY_LIMIT_MB])
    configs, create_session = [], v1.Session.__init__

    def record(session, target="", graph=None, config=None):
        if not configs:
            tf.config.threading.set_inter_op_parallelism_threads(2)  # Raises if eager has begun.
        configs.append(config or v1.ConfigProto())
        create_session(session, target, graph, config)

    def serving_input():
        features = {
            "ids": v1.placeholder(tf.int64, [None, 1]),
            "word": v1.placeholder(tf.string, [None]),
        }
        return tf.estimator.export.ServingInputReceiver(features, features)

    with mock.patch.object(v1.Session, "__init__", record):
        for _ in range(2):
            model = train(ready_made_model, folder, None, 1, session_config=session_config)
        model.evaluate(lambda: id_batches(None))
        next(model.predict(lambda: id_batches(None)))
        model.export_saved_model(folder / "export", serving_input)
    with_gpus = [config for config in configs if config.device_count.get("GPU", 1)]
    assert with_gpus and all(c.gpu_options == session_config.gpu_options for c in with_gpus)
    with v1.Session(config=session_config) as session:
        for device in session.list_devices():
            assert device.device_type != "GPU" or device.memory_limit_bytes <= MEMORY_LIMIT_MB << 20


def prefetching_to_cpus():
    """Within this, logical CPUs get their batches as GPUs do."""
    return mock.patch.object(feeding, "_HOST_DEVICE_TYPE", None)


def first_session_cases():
    return {"gpu_options reach the first session": gpu_options_come_first}


def one_machine_cases():
    gpus = tf.config.list_physical_devices("GPU")
    if len(gpus) < 2:
        device = (gpus or tf.config.list_physical_devices("CPU"))[0]
        half = tf.config.LogicalDeviceConfiguration(MEMORY_LIMIT_MB if gpus else None)
        tf.config.set_logical_device_configuration(device, [half, half])
    devices = [f"/{'gpu' if gpus else 'cpu'}:{index}" for index in (0, 1)]
    return cases_under(tf.distribute.MirroredStrategy(devices)) | cases_under(
        tf.distribute.experimental.CentralStorageStrategy(devices)
    )


def two_workers_cases():
    gpus = tf.config.list_physical_devices("GPU")
    if gpus:
        is_chief = json.loads(os.environ["TF_CONFIG"])["task"]["type"] == "chief"
        own = gpus[0 if is_chief else -1]
        tf.config.set_visible_devices(own, "GPU")
        tf.config.experimental.set_memory_growth(own, True)
    # NCCL refuses two workers on one GPU.
    kind = "RING" if len(gpus) == 1 else "NCCL"
    options = tf.distribute.experimental.CommunicationOptions(implementation=kind)
    return cases_under(tf.distribute.MultiWorkerMirroredStrategy(communication_options=options))


def cases_under(strategy):
    return {
        f"{case.__name__} under {type(strategy).__name__}": lambda folder, case=case: case(
            folder, strategy
        )
        for case in (ready_made_embeddings, keras_embeddings, resumed_input)
    }


GROUPS = {
    "first-session": first_session_cases,
    "one-machine": one_machine_cases,
    "two-workers": two_workers_cases,
}


def run_cases(group, folder):
    """Runs a group's cases in this process. Returns whether all have passed."""
    passed = True
    for index, (name, case) in enumerate(GROUPS[group]().items()):
        try:
            with prefetching_to_cpus():
                case(folder / str(index))
        except Exception:
            traceback.print_exc()
            print(f"FAILED  {name}", flush=True)
            passed = False
        else:
            print(f"passed  {name}", flush=True)
    return passed


def run_group(group, timeout):
    """Runs a group in processes of its own. Returns whether all its cases have passed."""
    launch = ["-m", "estimator", "launch", "--workers", "2"] if group == "two-workers" else []
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *launch, __file__, "--group", group, "--folder", folder]
        try:
            return subprocess.run(command, timeout=timeout).returncode == 0
        except subprocess.TimeoutExpired:
            print(f"FAILED  {group}: no end after {timeout:g} s, which suggests a deadlock")
            return False


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--timeout", type=float, default=600, help="seconds for each group")
    parser.add_argument("--group", choices=GROUPS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.group:
        return 0 if run_cases(args.group, args.folder) else 1

    failed = [group for group in GROUPS if not run_group(group, args.timeout)]
    gpus = len(tf.config.list_physical_devices("GPU"))
    where = f"{gpus} GPU(s)" if gpus else "logical CPUs only; no GPU was found, so none was tested"
    outcome = f"{', '.join(failed)} FAILED" if failed else "all cases passed"
    print(f"Verdict: with TensorFlow {tf.__version__}, {outcome} on {where}.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
