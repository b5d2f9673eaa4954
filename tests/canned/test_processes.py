"""The ready-made models in processes that are set up unlike the one that runs the tests."""

from pathlib import Path

from tests.dropin.processes import program

ROOT = str(Path(__file__).parents[2])


def test_with_no_keras_2_and_then_with_v1_behaviour(tmp_path):
    source = """
        import sys

        sys.modules["tf_keras"] = None  # Importing it now fails.
        import tensorflow.compat.v1 as tf
        from tests.canned import kmeans_programs, models_programs, rnn_programs
        from tests.heads import heads_programs
        from tests.tpu import tpu_programs

        def check(programs, *names):
            for name in names:
                programs.suite.check(name, name)
                print(name)

        check(models_programs, "resumed_combined", "resumed_baseline", "seeded_v1_linear_estimator")
        check(rnn_programs, "stacked_lstm")

        tf.disable_v2_behavior()
        check(models_programs, "resumed_v1_combined", "resumed_v1_sdca")
        check(kmeans_programs, "gathered")
        check(heads_programs, "unknown_widths")
        check(tpu_programs, "warm_up_schedule")
    """
    assert len(program(tmp_path, source, PYTHONPATH=ROOT)) == 9


def test_on_parameter_servers_as_on_one_device(tmp_path):
    source = """
        import json, os, socket

        import tensorflow as tf
        from tests.canned.models_programs import HALVES, SDCA, V1, V2, both, create, linear
        from tests.canned.table import rows, variables
        from tests.reference.suite import differences, plain

        CASES = [
            (V2.DNNLinearCombinedClassifier, both(batch_norm=True)),
            (V1.LinearClassifier, linear(optimizer=SDCA("id"), partitioner=HALVES)),
        ]

        def trained(place):
            for index, (kind, options) in enumerate(CASES):
                model = create(kind, options, f"{place}{index}").train(rows("binary", 1), steps=3)
                yield plain({k: v for k, v in variables(model).items() if v.size < 1000})

        def address():
            with socket.create_server(("localhost", 0)) as free:
                return f"localhost:{free.getsockname()[1]}"

        alone = list(trained("alone"))
        cluster = {"chief": [address()], "ps": [address(), address()]}
        tasks = [("chief", 0), ("ps", 0), ("ps", 1)]
        servers = [tf.distribute.Server(cluster, *task) for task in tasks]
        task = {"type": "chief", "index": 0}
        os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": task})
        print(*differences(list(trained("cluster")), alone), alone[1]["global_step"])
    """
    assert program(tmp_path, source, PYTHONPATH=ROOT) == ["3"]
