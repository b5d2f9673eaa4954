"""Programs that export SavedModels."""

import os

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from tests.heads.heads_programs import outcome
from tests.models import classifier, make, ones, serving_input, summing_with, table
from tests.reference.suite import Suite

v1 = tf.compat.v1

suite = Suite("export")


def describe(path):
    path = os.fsdecode(path)
    model = saved_model_pb2.SavedModel()
    with open(os.path.join(path, "saved_model.pb"), "rb") as file:
        model.ParseFromString(file.read())

    def tensors(infos):
        return {k: [t.dtype, [d.size for d in t.tensor_shape.dim]] for k, t in infos.items()}

    def graph(meta):
        signatures = {
            name: [
                s.method_name,
                tensors(s.inputs),
                {k: t.name for k, t in s.inputs.items()},
                tensors(s.outputs),
            ]
            for name, s in meta.signature_def.items()
        }
        collections = sorted(key for key in meta.collection_def if key.startswith("saved_model"))
        info = meta.meta_info_def
        return [list(info.tags), info.stripped_default_attrs, signatures, collections]

    files = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names]
    return {
        "files": sorted(os.path.relpath(name, path) for name in files),
        "variables": tf.train.list_variables(os.path.join(path, "variables", "variables")),
        "graphs": [graph(meta) for meta in model.meta_graphs],
    }


def serve(path, signature="serving_default", **inputs):
    loaded = tf.saved_model.load(os.fsdecode(path))
    outputs = loaded.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})
    return {name: value.numpy() for name, value in outputs.items()}


def trained(directory, kind=None, model_fn=classifier):
    config = tf.estimator.RunConfig(tf_random_seed=5)
    return (kind or tf.estimator.Estimator)(model_fn, directory, config).train(table(), steps=2)


@suite.program()
def raw_and_v1(directory):
    model = trained(directory, v1.estimator.Estimator)
    receiver_fn = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": tf.zeros([7, 3])})
    path = model.export_saved_model(f"{directory}/export", receiver_fn)
    older = model.export_savedmodel(f"{directory}/older", receiver_fn)
    text = model.export_saved_model(f"{directory}/text", receiver_fn, as_text=True)
    return [
        [type(path).__name__, os.path.basename(path).isdigit()],
        describe(path),
        describe(older),
        sorted(os.listdir(text)),
        serve(path, x=np.eye(3, dtype=np.float32)),
    ]


@suite.program()
def parsed_examples_and_outputs(directory):
    export = tf.estimator.export

    def model_fn(features, labels, mode, params):
        spec = classifier(features, labels, mode, params)
        logits = spec.predictions["logits"]
        outputs = {
            "serving_default": export.ClassificationOutput(tf.nn.softmax(logits)),
            "regress": export.RegressionOutput(logits[:, :1]),
            "predict": export.PredictOutput(logits),
        }
        return spec._replace(export_outputs=outputs)

    parsing = export.build_parsing_serving_input_receiver_fn(
        {"x": tf.io.FixedLenFeature([3], tf.float32)}
    )

    def with_alternative():
        features, tensors, _ = parsing()
        return export.ServingInputReceiver(features, tensors, {"parsed": features["x"]})

    path = trained(directory, None, model_fn).export_saved_model(f"{directory}/e", with_alternative)
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend([1, 2, 3])
    return [describe(path), serve(path, inputs=[example.SerializeToString()])]


@suite.program()
def all_modes(directory):
    with tf.Graph().as_default():
        x, y = v1.placeholder(tf.float32, [4, 3], "pixels"), v1.placeholder(tf.int64, [4], "digit")
    supervised = tf.estimator.experimental.build_raw_supervised_input_receiver_fn({"x": x}, y)
    serving = tf.estimator.export.build_raw_serving_input_receiver_fn({"x": x}, 2)
    model = trained(directory)
    receiver_fns = {"infer": serving, "eval": supervised, "train": supervised}
    return [
        describe(model.experimental_export_all_saved_models(f"{directory}/all", receiver_fns)),
        describe(
            model.export_saved_model(f"{directory}/one", supervised, experimental_mode="eval")
        ),
    ]


@suite.program()
def assets(directory):
    os.makedirs(directory)
    words = os.path.join(directory, "words.txt")
    with open(words, "w") as file:
        file.write("zero\none\ntwo\n")

    def change(spec):
        initializer = tf.lookup.TextFileInitializer(words, tf.int64, -1, tf.string, -2)
        names = tf.lookup.StaticHashTable(initializer, "?")
        return {
            "predictions": {"word": names.lookup(tf.cast(spec.predictions["y"], tf.int64))},
            "export_outputs": None,
        }

    model = make(directory, summing_with(change), save_checkpoints_steps=1).train(ones, steps=2)
    path = model.export_saved_model(f"{directory}/e", serving_input, {"notes/words": words})
    older = model.export_saved_model(
        f"{directory}/o", serving_input, checkpoint_path=f"{directory}/model.ckpt-1"
    )
    os.remove(words)
    return [describe(path), serve(path, input=[[1.0], [9.0]]), serve(older, input=[[1.0]])]


class Labeled:
    """A wrapper of a tensor, as libraries for named axes have."""

    def __init__(self, tensor):
        self.tensor = tensor


class Convertible(Labeled):
    pass


tf.register_tensor_conversion_function(Convertible, lambda value, *_, **__: value.tensor)


def receivers_of(value, tensor):
    """Each place in a receiver that can hold `value`, by the name of its argument."""
    export = tf.estimator.export
    return {
        "features": lambda: export.TensorServingInputReceiver(value, tensor),
        "features['x']": lambda: export.ServingInputReceiver({"x": value}, tensor),
        "receiver_tensors": lambda: export.ServingInputReceiver(tensor, value),
        "receiver_tensors_alternatives": lambda: export.ServingInputReceiver(
            tensor, tensor, {"other": value}
        ),
    }


@suite.program()
def tensor_like_features(directory):
    def receiver_fn():
        x = v1.placeholder(tf.float32, [None, 3])
        return tf.estimator.export.ServingInputReceiver({"x": Convertible(x)}, {"x": x})

    def model_fn(features, labels, mode, params):
        return classifier({"x": tf.convert_to_tensor(features["x"])}, labels, mode, params)

    path = trained(directory, None, model_fn).export_saved_model(f"{directory}/e", receiver_fn)
    with tf.Graph().as_default():
        x = v1.placeholder(tf.float32, [None])
        values = {
            "convertible": Convertible(x),
            "not_convertible": Labeled(x),
            "ragged": tf.ragged.constant([[1], [2, 3]]),
            "variable": tf.Variable([1.0]),
            "array": np.zeros(1),
            "list": [x],
        }
        outcomes = {
            name: {place: outcome(make) for place, make in receivers_of(value, x).items()}
            for name, value in values.items()
        }
    return [serve(path, x=np.eye(3, dtype=np.float32)), outcomes]
