"""The ready-made models: from a seed, from a checkpoint of 2.15, mirrored, and exported."""

import functools
import gzip
import json
import os
from pathlib import Path
from unittest import mock

import tensorflow as tf
from tensorflow_estimator.python.estimator.canned import head as v1_heads

from tests.canned import table
from tests.canned.table import deep, few, legacy, rows, shared, variables, wide
from tests.heads.heads_programs import outcome
from tests.reference.suite import Suite

suite = Suite("models")
v1, fc = tf.compat.v1, tf.feature_column
V2, V1 = tf.estimator, v1.estimator
SDCA = V2.experimental.LinearSDCA
NAMES = ["ant", "bee", "cat"]
HALVES = v1.fixed_size_partitioner(2)


def both(**options):
    columns = {"linear_feature_columns": wide()[:2], "dnn_feature_columns": few()}
    return columns | {"dnn_hidden_units": [3]} | options


def dnn(**options):
    return {"hidden_units": [3, 2], "feature_columns": few()} | options


def linear(**options):
    return {"feature_columns": wide()[:2]} | options


def two_heads():
    return V2.MultiHead([V2.BinaryClassHead(name="binary"), V2.RegressionHead(2, name="pair")])


def decayed():
    step = v1.train.get_global_step()
    return v1.train.MomentumOptimizer(v1.train.exponential_decay(0.05, step, 1, 0.5), 0.9)


class DecayingHead(V2.RegressionHead):
    """Drives the optimizer that the model hands it."""

    def create_estimator_spec(self, optimizer, trainable_variables, update_ops=None, **arguments):
        def train_op_fn(loss):
            optimizer.lr = v1.train.exponential_decay(0.1, v1.train.get_global_step(), 1, 0.5)
            gradients = optimizer.get_gradients(loss, trainable_variables)
            pairs = zip(gradients, trainable_variables, strict=True)
            return optimizer.apply_gradients(pairs, name="step")

        return super().create_estimator_spec(train_op_fn=train_op_fn, **arguments)


def inputs(kind, options, label, *args, **kwargs):
    """The rows for a model. On 2.15, a v2 baseline fails if it has more than one feature."""
    if "Baseline" in kind.__name__:
        kwargs["keys"] = {"size", options.get("weight_column", "size")}
    return rows(label, *args, **kwargs)


def create(kind, options, directory, **config):
    config = V2.RunConfig(directory, tf_random_seed=7, **config)
    return kind(config=config, **options)


# Each case is a class, its arguments and the labels. All five names of each version appear.
RESUMED = {
    "baseline": (V2.BaselineClassifier, {"n_classes": 3, "weight_column": "weight"}, "class"),
    "linear": (V2.LinearClassifier, linear(feature_columns=wide()), "binary"),
    "linear_rmsprop": (V2.LinearRegressor, linear(optimizer="RMSProp", label_dimension=2), "pair"),
    "linear_sgd": (V2.LinearRegressor, linear(optimizer="SGD", sparse_combiner="mean"), "number"),
    "dnn": (V2.DNNClassifier, dnn(feature_columns=deep(), n_classes=3, batch_norm=True), "class"),
    "dnn_keras_2": (V2.DNNRegressor, dnn(optimizer=lambda: legacy().Nadam(0.1)), "number"),
    "combined": (V2.DNNLinearCombinedClassifier, both(batch_norm=True), "binary"),
    "combined_adam": (
        V2.DNNLinearCombinedEstimator,
        both(head=two_heads(), linear_optimizer="Adam", dnn_optimizer="Adam"),
        ("binary", "pair"),
    ),
    "v1_baseline": (V1.BaselineRegressor, {"label_dimension": 2, "optimizer": "Adam"}, "pair"),
    "v1_linear": (
        V1.LinearClassifier,
        linear(feature_columns=wide(), partitioner=HALVES),
        "binary",
    ),
    "v1_linear_adam": (V1.LinearRegressor, linear(optimizer="Adam"), "number"),
    "v1_dnn": (
        V1.DNNClassifier,
        dnn(feature_columns=deep(), batch_norm=True, input_layer_partitioner=HALVES),
        "binary",
    ),
    "v1_dnn_named_head": (
        V1.DNNEstimator,
        dnn(head=v1_heads._regression_head(name="own"), optimizer=v1.train.AdamOptimizer),
        "number",
    ),
    "v1_combined": (V1.DNNLinearCombinedClassifier, both(n_classes=3, batch_norm=True), "class"),
    "v1_combined_adam": (
        V1.DNNLinearCombinedRegressor,
        both(linear_optimizer="Adam", dnn_optimizer="Adam", input_layer_partitioner=HALVES),
        "number",
    ),
}


def add_resumed(name, kind, options, label, batch=4):
    rows = functools.partial(inputs, kind, options)

    def prepare(directory):
        create(kind, options, directory, keep_checkpoint_max=1).train(rows(label, batch), steps=3)
        for data in Path(directory).glob("*.data-*"):
            if data.stat().st_size > 1 << 20:  # The table of SDCA is nearly all zeros.
                Path(f"{data}.gz").write_bytes(gzip.compress(data.read_bytes(), mtime=0))
                data.unlink()

    def run(directory):
        for packed in Path(directory).glob("*.gz"):
            packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
        model = create(kind, options, directory)
        metrics = model.evaluate(rows(label, epochs=1))
        model.train(rows(label, batch), steps=5)
        values = {k: v if v.size < 1000 else v.sum(0) for k, v in variables(model).items()}
        return {"metrics": metrics, "variables": values}

    suite.add(f"resumed_{name}", run, prepare)


for name, case in RESUMED.items():
    add_resumed(name, *case)
# The kernel visits a batch in an order that no seed fixes, so these have one example in each.
add_resumed(
    "sdca",
    V2.LinearClassifier,
    linear(feature_columns=wide(), optimizer=SDCA("id", 2, 2, 0.05, 0.5), weight_column="weight"),
    "binary",
    batch=1,
)
add_resumed(
    "v1_sdca", V1.LinearRegressor, linear(optimizer=SDCA("id"), partitioner=HALVES), "number", 1
)

SEEDED = {
    "baseline_regressor": (V2.BaselineRegressor, {"loss_reduction": "sum"}, "number"),
    "baseline_estimator": (V2.BaselineEstimator, {"head": two_heads()}, ("binary", "pair")),
    "linear_estimator": (
        V2.LinearEstimator,
        {"head": V2.MultiClassHead(3), "feature_columns": few() + shared(2), "optimizer": None},
        "class",
    ),
    "dnn_dropout": (
        V2.DNNClassifier,
        dnn(n_classes=3, label_vocabulary=NAMES, dropout=0.3, batch_norm=True),
        "name",
    ),
    "dnn_estimator": (
        V2.DNNEstimator,
        dnn(
            head=V2.RegressionHead(name="own"),
            feature_columns=few() + shared(2),
            activation_fn="tanh",
            dropout=0.0,
            optimizer=lambda: legacy().SGD(0.1, momentum=0.5),
        ),
        "number",
    ),
    "combined": (V2.DNNLinearCombinedRegressor, both(dnn_dropout=0.5), "number"),
    "own_head": (V2.LinearEstimator, linear(head=DecayingHead()), "number"),
    "combined_wide_only": (
        V2.DNNLinearCombinedClassifier,
        {"linear_feature_columns": wide()[:2], "linear_sparse_combiner": "sqrtn"},
        "binary",
    ),
    "v1_baseline_classifier": (V1.BaselineClassifier, {"optimizer": "RMSProp"}, "binary"),
    "v1_baseline_estimator": (
        V1.BaselineEstimator,
        {"head": v1_heads._regression_head(), "optimizer": "SGD"},
        "number",
    ),
    "v1_linear_estimator": (
        V1.LinearEstimator,
        {"head": v1_heads._regression_head(None, 2), "feature_columns": few() + shared(1)},
        "pair",
    ),
    "v1_dnn_dropout": (
        V1.DNNRegressor,
        dnn(feature_columns=few() + shared(1), dropout=0.3, optimizer=decayed),
        "number",
    ),
    "v1_combined_shared": (
        V1.DNNLinearCombinedEstimator,
        both(
            head=v1_heads._regression_head(),
            linear_feature_columns=shared(2),
            dnn_feature_columns=few() + shared(2),
        ),
        "number",
    ),
}


def seeded(directory, kind, options, label):
    model = create(kind, options, directory).train(inputs(kind, options, label), steps=3)
    return {"variables": variables(model), "summaries": table.first_summaries(model)}


for name, case in SEEDED.items():
    suite.add(f"seeded_{name}", lambda directory, case=case: seeded(directory, *case))


def own_train_op(config):
    """Takes a step with each kind of optimizer. Only the v1 kind averages over replicas."""

    def model_fn(features, labels, mode):
        scale, shift = v1.get_variable("scale", initializer=1.0), v1.get_variable("shift", [])

        def train_op_fn(loss):
            descent = v1.train.GradientDescentOptimizer(0.1)
            step = descent.minimize(loss, v1.train.get_global_step(), [shift])
            return tf.group(step, legacy().SGD(0.1).get_updates(loss, [scale]))

        logits = features["counts"] * scale + shift
        head = V2.RegressionHead()
        return head.create_estimator_spec(features, mode, logits, labels, train_op_fn=train_op_fn)

    return V2.Estimator(model_fn, config=config)


MIRRORED = {
    "own_train_op": (own_train_op, {}, "number"),
    "linear_sum": (V2.LinearRegressor, linear(loss_reduction="sum", optimizer="Adam"), "number"),
    "dnn": (V2.DNNClassifier, dnn(batch_norm=True), "binary"),
    "combined": (
        V2.DNNLinearCombinedClassifier,
        both(n_classes=3, linear_optimizer="RMSProp", dnn_optimizer="SGD", loss_reduction="sum"),
        "class",
    ),
    "combined_summing_head": (
        V2.DNNLinearCombinedEstimator,
        both(head=V2.RegressionHead(loss_reduction="sum"), linear_feature_columns=None),
        "number",
    ),
    "v1_dnn": (V1.DNNClassifier, dnn(batch_norm=True, n_classes=3), "class"),
    "v1_combined": (
        V1.DNNLinearCombinedRegressor,
        both(loss_reduction=v1.losses.Reduction.SUM_OVER_BATCH_SIZE),
        "number",
    ),
}


TWO_CPUS = ["/cpu:0", "/cpu:1"]


def distributed(directory, make_strategy, kind, options, label):
    tf.config.set_soft_device_placement(True)
    strategy = make_strategy()
    model = create(
        kind,
        options,
        directory,
        train_distribute=strategy,
        eval_distribute=strategy if make_strategy is mirrored else None,
        session_config=v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True),
    )
    model.train(rows(label), steps=3)
    metrics = model.evaluate(rows(label, batch=3, epochs=1))
    metrics.pop("accuracy_baseline", None)  # On two replicas, 2.15 gets it wrong.
    # 2.15 saves v2 slots once more for each replica.
    values = {name: value for name, value in variables(model).items() if "/replica_" not in name}
    return {"variables": values, "summaries": table.first_summaries(model), "metrics": metrics}


def mirrored():
    return tf.distribute.MirroredStrategy(TWO_CPUS)


def central():
    return tf.distribute.experimental.CentralStorageStrategy(TWO_CPUS)


def add_distributed(name, *case):
    suite.add(name, lambda directory: distributed(directory, *case))


for name, case in MIRRORED.items():
    add_distributed(f"mirrored_{name}", mirrored, *case)
add_distributed("central_v1_combined", central, *MIRRORED["v1_combined"])
add_distributed(
    "one_device", lambda: tf.distribute.OneDeviceStrategy("/cpu:0"), *MIRRORED["linear_sum"]
)


def served(directory, kind, options, label):
    model = create(kind, options, directory).train(rows(label), steps=2)
    spec = fc.make_parse_example_spec(few())
    path = model.export_saved_model(
        os.path.join(directory, "export"), V2.export.build_parsing_serving_input_receiver_fn(spec)
    )
    example = tf.train.Example()
    example.features.feature["size"].float_list.value.extend([0.5, -1])
    example.features.feature["words"].bytes_list.value.extend([b"red", b"blue"])
    figures = {"predict": {str(k): v for k, v in next(model.predict(rows(label))).items()}}
    with tf.Graph().as_default(), v1.Session() as session:
        for key, signature in v1.saved_model.load(session, ["serve"], path).signature_def.items():
            if signature.inputs:
                [(given, tensor)] = signature.inputs.items()
                outputs = {name: output.name for name, output in signature.outputs.items()}
                answer = session.run(outputs, {tensor.name: [example.SerializeToString()]})
                figures[f"signature {key}"] = [signature.method_name, given, answer]
    return figures


SERVED = {
    "multi_head": (V2.DNNEstimator, dnn(head=two_heads(), batch_norm=True), ("binary", "pair")),
    "v1_classifier": (V1.LinearClassifier, linear(n_classes=3, label_vocabulary=NAMES), "name"),
}
for name, case in SERVED.items():
    suite.add(f"served_{name}", lambda directory, case=case: served(directory, *case))


def warm_started(directory, api):
    os.makedirs(directory)

    def model(name, words, **options):
        path = os.path.join(directory, f"{name}.txt")
        Path(path).write_text("\n".join(words))
        column = fc.categorical_column_with_vocabulary_file("words", path, num_oov_buckets=1)
        columns = {"linear_feature_columns": [column]}
        columns |= {"dnn_feature_columns": [fc.embedding_column(column, 2)]}
        kind = api.DNNLinearCombinedClassifier
        return create(kind, both(**columns, **options), os.path.join(directory, name)), path

    old, old_path = model("old", ["red", "green"])
    old.train(rows("binary"), steps=2)
    new_path = os.path.join(directory, "new.txt")
    info = V2.VocabInfo(new_path, 3, 1, old_path)
    embedding = "dnn/input_from_feature_columns/input_layer/words_embedding/embedding_weights"
    remapped = {embedding: info, "linear/linear_model/words/weights": info}
    settings = V2.WarmStartSettings(old.model_dir, var_name_to_vocab_info=remapped)
    new, _ = model("new", ["green", "blue", "red"], warm_start_from=settings)
    return variables(new.train(rows("binary"), steps=1))


suite.add("warm_started", lambda directory: warm_started(directory, V2))
suite.add("v1_warm_started", lambda directory: warm_started(directory, V1))


@suite.program()
def column_options(directory):
    os.makedirs(directory)
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(tf.Variable([[0.0, 1], [2, 3], [4, 5]], name="table").initializer)
        path = v1.train.Saver().save(session, f"{directory}/pretrained")
    words, _, _, counted_shops, *_ = wide()
    columns = [
        fc.embedding_column(words, 2, ckpt_to_load_from=path, tensor_name_in_ckpt="table"),
        fc.embedding_column(
            counted_shops.categorical_column,
            2,
            initializer=tf.keras.initializers.Constant(0.5),
            use_safe_embedding_lookup=False,
        ),
        fc.indicator_column(counted_shops),
        fc.bucketized_column(fc.numeric_column("size", [2]), [0.0]),
    ]
    options = dnn(feature_columns=columns, hidden_units=[])
    models = [
        create(api.DNNClassifier, options, f"{directory}/{i}") for i, api in enumerate([V1, V2])
    ]
    return [variables(model.train(rows("binary"), steps=2)) for model in models]


def batch():
    return {key: tf.constant(values) for key, values in table.FEATURES.items()}


def build(model, mode="train", features=batch):
    """Calls a model's `model_fn` in a new graph, and returns the shapes of its variables."""
    with tf.Graph().as_default():
        v1.train.create_global_step()
        model.model_fn(features(), tf.constant(table.LABELS["binary"]), mode, model.config)
        return {v.op.name: v.shape.as_list() for v in v1.global_variables()}


@suite.program()
def partitioned_over_parameter_servers(directory):
    cluster = {"chief": ["localhost:1"], "ps": ["localhost:2", "localhost:3"]}
    task = json.dumps({"cluster": cluster, "task": {"type": "chief", "index": 0}})
    with mock.patch.dict(os.environ, TF_CONFIG=task):
        config = V2.RunConfig(directory)
    large = fc.categorical_column_with_hash_bucket("colour", 2**24 + 2)
    medium = fc.categorical_column_with_hash_bucket("words", 2**20)
    options = {
        "linear_feature_columns": [large, medium],
        "dnn_feature_columns": [fc.embedding_column(large, 1), fc.embedding_column(medium, 1)],
        "dnn_hidden_units": [70000, 2],
        "batch_norm": True,
    }
    kinds = V1.DNNLinearCombinedClassifier, V2.DNNLinearCombinedClassifier
    return [build(kind(config=config, **options), "eval") for kind in kinds]


@suite.program()
def inside_an_ensemble(directory):
    """The names that variables, summaries and predictions get under another model's scope."""
    names = []
    for api in (V1, V2):
        model = create(api.DNNLinearCombinedClassifier, both(batch_norm=True), directory)
        with tf.Graph().as_default() as graph, v1.variable_scope("member"):
            spec = model.model_fn(batch(), None, "infer", model.config)
            named = [*v1.global_variables(), *graph.get_collection("summaries")]
            names.append(sorted(x.name for x in [*named, spec.predictions["probabilities"]]))
    return names


@suite.program()
def logit_functions(_):
    api = V1.experimental
    deep_fn = api.dnn_logit_fn_builder(2, [3], few(), tf.nn.elu, 0.5, HALVES, True)
    wide_fn = api.linear_logit_fn_builder(2, few() + wide()[:1])
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.set_random_seed(3)
        logits = [api.call_logit_fn(fn, batch(), "train", {}, None) for fn in (deep_fn, wide_fn)]
        for reuse in (False, True):
            with v1.variable_scope("tower", reuse=reuse):
                logits += [deep_fn(batch(), "eval"), wide_fn(batch())]
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        return {
            "logits": session.run(logits),
            "variables": sorted(variable.op.name for variable in v1.global_variables()),
            "summaries": [summary.op.name for summary in graph.get_collection("summaries")],
            "updates": len(graph.get_collection("update_ops")),
        }


@suite.program()
def parse_specs(_):
    weight = fc.numeric_column("weight", default_value=1.0)
    specs = [
        V2.classifier_parse_example_spec(wide(), "label"),
        V2.classifier_parse_example_spec(shared(2), "label", tf.string, "ant", weight),
        V2.regressor_parse_example_spec(few(), "label", label_default=[0, 1], label_dimension=2),
        V1.regressor_parse_example_spec(shared(1), "label", weight_column="weight"),
    ]
    return [{key: repr(feature) for key, feature in spec.items()} for spec in specs]


@suite.program()
def optimizer_instances(directory):
    """A model trains with the very object that it was given."""

    class Counting(legacy().Adam):
        calls = 0

        def get_updates(self, loss, params):
            self.calls += 1
            return super().get_updates(loss, params)

    figures = {}
    for kind, options, arguments in [
        (V2.BaselineClassifier, {}, ["optimizer"]),
        (V2.LinearClassifier, linear(), ["optimizer"]),
        (V2.DNNClassifier, dnn(), ["optimizer"]),
        (V2.DNNLinearCombinedClassifier, both(), ["linear_optimizer", "dnn_optimizer"]),
    ]:
        given = {argument: Counting() for argument in arguments}
        model = create(kind, options | given, os.path.join(directory, str(len(figures))))
        model.train(inputs(kind, options, "binary"), steps=2)
        figures[kind.__name__.removesuffix("V2")] = [
            [used.calls, used.iterations.name, model.get_variable_value(used.iterations.name)]
            for used in given.values()
        ]
    return figures


@suite.program()
def n_classes_as_a_tensor(directory):
    options = linear(n_classes=tf.constant(2))
    return variables(create(V2.LinearClassifier, options, directory).train(rows("binary"), steps=1))


@suite.program()
def bad_arguments(directory):
    return {name: outcome(attempt) for name, attempt in bad_attempts(directory).items()}


def bad_attempts(directory):
    def trying(kind, options, **how):
        return lambda: build(create(kind, options, directory), **how)

    synced = v1.train.SyncReplicasOptimizer(v1.train.AdagradOptimizer(0.1), 1)
    return {
        "no_columns": trying(V2.DNNClassifier, dnn(feature_columns=[])),
        "v1_no_columns": trying(V1.LinearClassifier, linear(feature_columns=[])),
        "not_columns": trying(V2.DNNClassifier, dnn(feature_columns=["size"])),
        "columns_in_a_dict": trying(V1.LinearClassifier, linear(feature_columns={"a": few()[0]})),
        "repeated_columns": trying(V2.LinearClassifier, linear(feature_columns=few() + few())),
        "sparse_column_in_dnn": trying(V2.DNNClassifier, dnn(feature_columns=wide())),
        "v1_column_in_v2": trying(V2.DNNClassifier, dnn(feature_columns=shared(1))),
        "feature_missing": trying(V2.LinearClassifier, linear(), features=dict),
        "features_not_a_dict": trying(V2.DNNClassifier, dnn(), features=lambda: tf.ones([12, 2])),
        "one_class": trying(V2.LinearClassifier, linear(n_classes=1)),
        "no_part": trying(V2.DNNLinearCombinedClassifier, {}),
        "no_hidden_units": trying(V2.DNNLinearCombinedClassifier, both(dnn_hidden_units=None)),
        "optimizer_name": trying(V2.DNNClassifier, dnn(optimizer="adam")),
        "optimizer_of_v1": trying(V2.DNNClassifier, dnn(optimizer=v1.train.AdamOptimizer())),
        "optimizer_of_v2": trying(V1.DNNClassifier, dnn(optimizer=legacy().Adam())),
        "synced": trying(V1.DNNLinearCombinedClassifier, both(dnn_optimizer=synced)),
        "dropout": trying(V2.DNNClassifier, dnn(dropout=1.5)),
        "sdca_classes": lambda: V2.LinearClassifier(wide(), n_classes=3, optimizer=SDCA("id")),
        "sdca_labels": lambda: V1.LinearRegressor(wide(), label_dimension=2, optimizer=SDCA("id")),
        "sdca_mean": trying(
            V2.LinearClassifier, linear(optimizer=SDCA("id"), sparse_combiner="mean")
        ),
        "sdca_l2": trying(V2.LinearClassifier, linear(optimizer=SDCA("id", 1, 1, 0.0, 0.0))),
        "sdca_id": trying(V2.LinearClassifier, linear(optimizer=SDCA("absent"))),
        "label_is_a_feature": lambda: V2.classifier_parse_example_spec(few(), "size"),
        "weight_is_the_label": lambda: V2.regressor_parse_example_spec(
            few(), "y", weight_column="y"
        ),
        "weight_not_numeric": lambda: V2.regressor_parse_example_spec(few(), "y", weight_column=3),
        "logit_fn_result": lambda: V2.experimental.call_logit_fn(
            lambda features: 1.0, {}, "", {}, None
        ),
        "units": lambda: V1.experimental.dnn_logit_fn_builder(
            [1], [1], few(), None, None, None, False
        ),
    }
