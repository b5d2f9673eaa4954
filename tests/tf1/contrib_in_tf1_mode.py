"""Tests of `tf.contrib` that need TensorFlow 1 mode. `test_contrib.py` runs them in a child."""

import json
import operator
import pickle
from pathlib import Path

import pytest
import tensorflow as tf

from estimator.tf1.contrib.modules import ContribModule, refusal
from tests.tf1.contrib_signatures import accepts, parameters

# TensorFlow or tf-slim has since changed the default, or the position, of one late parameter.
KNOWN_DIFFERENCES = {
    "cluster_resolver.SlurmClusterResolver",
    "data.make_batched_features_dataset",
    "eager.function",
    "eager.run_test_in_graph_and_eager_modes",
    "slim.python.slim.nets.inception.inception_v3",
    "slim.python.slim.nets.inception_v3.inception_v3",
    "tpu.InfeedQueue",
}


def test_every_provided_name_loads():
    waiting, seen = [tf.contrib], set()
    while waiting:
        module = waiting.pop()
        seen.add(module)
        values = [getattr(module, name) for name in dir(module)]
        waiting += [v for v in values if isinstance(v, ContribModule) and v not in seen]
    assert len(seen) > 150


def test_signatures_take_the_calls_of_1_15():
    recorded = json.loads(Path(__file__).with_name("contrib_signatures_1.15.json").read_text())
    provided = [name for name in recorded if refusal(name) is None]
    assert len(provided) > 400
    different = {}
    for name in provided:
        ours = parameters(operator.attrgetter(name)(tf.contrib))
        if not accepts(ours, recorded[name].split(", ") if recorded[name] else []):
            different[name] = f"{name}\n  1.15: {recorded[name]}\n  here: {', '.join(ours)}"
    assert different.keys() == KNOWN_DIFFERENCES, "\n".join(different.values())


def test_a_missing_name_is_an_attribute_error_or_an_import_error():
    assert not hasattr(tf.contrib, "timeseries")
    with pytest.raises(AttributeError, match=r"layers\.bow_encoder of TensorFlow 1\.15 is not"):
        tf.contrib.layers.bow_encoder  # noqa: B018
    with pytest.raises(ImportError, match=r"bow_encoder of TensorFlow 1\.15 is not provided"):
        from tensorflow.contrib.layers import bow_encoder  # noqa: F401
    with pytest.raises(ImportError, match="tensorflow-probability"):
        import tensorflow.contrib.distributions  # noqa: F401


def test_a_star_import_takes_the_provided_names():
    names = {}
    exec("from tensorflow.contrib.layers import *", names)
    assert names["layer_norm"] is tf.contrib.layers.layer_norm
    assert "bow_encoder" not in names


def test_importing_a_module_does_not_hide_the_function_of_its_name():
    import tensorflow.contrib.framework.python.ops.arg_scope  # noqa: F401
    from tensorflow.contrib.framework.python.ops import arg_scope

    assert arg_scope is tf.contrib.framework.arg_scope


def test_an_inner_module_passes_private_names_on():
    from tensorflow.contrib.tpu.python.tpu import tpu

    assert tpu._TPU_REPLICATE_ATTR == "_tpu_replicate"
    assert not hasattr(tpu, "_nothing")


def test_hparams_that_1_15_pickled_load():
    pickled = (
        b"ctensorflow.contrib.training.python.training.hparam\nHParams\n)\x81}(V_hparam_types\n"
        b"}Vn\ncbuiltins\nint\n\x89\x86sV_model_structure\nNVn\nK\x03ub."
    )
    assert pickle.loads(pickled).parse("n=4").values() == {"n": 4}


@pytest.mark.parametrize(
    ("call", "error", "argument"),
    [
        (lambda c: c.training.HParams(n=1).parse("n=x"), ValueError, "'n' is of type int"),
        (lambda c: c.training.HParams(n=1).parse("m=2"), ValueError, "sets 'm'.*known.*: n"),
        (lambda c: c.training.HParams(n=1).parse("n=2,n=3"), ValueError, "'n' more than once"),
        (lambda c: c.training.HParams(n=1).parse("=3"), ValueError, "from '=3' onwards"),
        (lambda c: c.training.HParams(n=None).parse("n=2"), TypeError, "'n' was defined as None"),
        (lambda c: c.training.HParams(n=1).set_hparam("m", 2), KeyError, "'m' is not a"),
        (lambda c: c.training.HParams(n=1).set_hparam("n", [2]), ValueError, "'n' takes"),
        (lambda c: c.training.HParams(n=1).add_hparam("n", 2), ValueError, "'n' is taken"),
        (lambda c: c.training.HParams(n=1).to_proto(), NotImplementedError, "to_proto"),
        (lambda c: c.training.bucket([1], 0, [2], 2), ValueError, "batch_size"),
        (
            lambda c: c.training.bucket_by_sequence_length(1, [1], 2, [3, 3]),
            ValueError,
            "boundaries",
        ),
        (lambda c: c.layers.embed_sequence([1], 4), ValueError, "embed_dim"),
        (lambda c: c.image.rotate([1.0], 0), TypeError, "images"),
        (lambda c: c.distribute.MirroredStrategy(["/cpu:0"], 1), ValueError, "num_gpus"),
        (lambda c: c.predictor.from_saved_model("x", input_names={}), ValueError, "output_names"),
        (
            lambda c: c.estimator.replicate_model_fn(len, devices="ab"),
            NotImplementedError,
            "devices",
        ),
    ],
)
def test_a_refusal_names_the_argument(call, error, argument):
    with pytest.raises(error, match=argument):
        call(tf.contrib)
