"""Every head in every mode, in a graph and eagerly."""

import functools

import numpy as np
import tensorflow as tf
from tensorflow_estimator.python.estimator.canned import head as v1_heads
from tensorflow_estimator.python.estimator.canned import metric_keys, optimizers, prediction_keys

from tests.reference.suite import Suite

suite = Suite("heads")
v1, E = tf.compat.v1, tf.estimator
binary_v1 = v1_heads._binary_logistic_head_with_sigmoid_cross_entropy_loss
multi_class_v1 = v1_heads._multi_class_head_with_softmax_cross_entropy_loss
regression_v1 = v1_heads._regression_head
Reduction = v1.losses.Reduction

NAMES = ["ant", "bee", "cat"]
IDS = np.array([0, 2, 1, 1, 0, 2])
BITS = np.array([[1], [0], [1], [1], [0], [0]])
HOT = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1]])
REALS = np.linspace(0, 3.3, 12).reshape(6, 2)
WEIGHTS = {
    "flat": np.array([1, 2, 0, 3, 1, 2]),
    "column": np.array([[0.5], [2.0], [1.0], [0.0], [1.5], [1.0]], np.float32),
    "wide": (REALS[::-1] + 0.5).astype(np.float32),
    "grid": np.array([[1.0, 2.0], [0.5, 1.0], [3.0, 0.0]], np.float32),
}


def new_session():
    """Optimizing these graphs would take far longer than running them."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1.Session(config=config)


def sparse(values):
    return lambda: tf.SparseTensor([[0, 0], [0, 1], [2, 0], [5, 0]], values, [6, 2])


def hinge(labels, logits, features):
    return tf.nn.relu(1 - (2 * labels - 1) * logits) + features["column"]


def first_logit(labels, logits):
    return tf.square(logits[:, :1] - tf.cast(labels[:, :1], tf.float32))


def absolute(labels, logits):
    return tf.abs(labels - logits)


def doubled():
    return tf.feature_column.numeric_column("column", normalizer_fn=lambda weights: 2 * weights)


class Floored(E.RegressionHead):
    def predictions(self, logits):
        return {"predictions": tf.nn.relu(logits)}


class Biased(E.MultiClassHead):
    def predictions(self, logits, keys=None):
        return super().predictions(logits + tf.constant([0.0, 9.0, 0.0]), keys)


def three_heads(weights=None, reduction="sum_over_batch_size"):
    shared = {"loss_reduction": reduction}
    heads = [
        E.BinaryClassHead(name="click", weight_column="flat", **shared),
        E.MultiLabelHead(3, name="tags", **shared),
        E.RegressionHead(2, name="price", **shared),
    ]
    return E.MultiHead(heads, weights)


THREE_LABELS = {"click": BITS, "tags": HOT, "price": REALS}
# Each case is a head, its labels and, unless it is (6,), the shape of the batch.
CASES = {
    "binary": (E.BinaryClassHead, BITS),
    "binary_options": (
        lambda: E.BinaryClassHead("flat", [0.3, 0.75], NAMES[:2], "sum", name="own"),
        np.array(NAMES)[BITS[:, 0]],
    ),
    "binary_soft_labels": (lambda: E.BinaryClassHead(doubled(), [0.5]), BITS * 0.7),
    "binary_bool_labels": (E.BinaryClassHead, BITS > 0),
    "binary_one_class": (E.BinaryClassHead, BITS * 0),
    "binary_loss_fn": (lambda: E.BinaryClassHead(loss_fn=hinge), BITS),
    "binary_long_vocabulary": (
        lambda: E.BinaryClassHead(label_vocabulary=NAMES),
        np.array(NAMES)[BITS],
    ),
    "binary_grid": (lambda: E.BinaryClassHead("grid"), BITS.reshape(3, 2), (3, 2)),
    "multi_class": (lambda: E.MultiClassHead(3), IDS),
    "multi_class_options": (
        lambda: E.MultiClassHead(3, "column", NAMES, "sum", name="own"),
        np.array(NAMES)[IDS, None],
    ),
    "multi_class_loss_fn": (lambda: E.MultiClassHead(3, loss_fn=first_logit), IDS),
    "multi_class_grid": (lambda: E.MultiClassHead(3, "grid"), IDS.reshape(3, 2, 1), (3, 2)),
    "multi_label": (lambda: E.MultiLabelHead(3, classes_for_class_based_metrics=[0, 2]), HOT),
    "multi_label_options": (
        lambda: E.MultiLabelHead(3, "flat", [0.4], NAMES, "sum", None, ["bee"], "own"),
        sparse(["ant", "cat", "bee", "bee"]),
    ),
    "multi_label_sparse_ids": (lambda: E.MultiLabelHead(3, "column"), sparse([0, 2, 1, 1])),
    "multi_label_loss_fn": (lambda: E.MultiLabelHead(3, loss_fn=first_logit), HOT),
    "multi_label_grid": (lambda: E.MultiLabelHead(3, "grid"), HOT.reshape(3, 2, 3), (3, 2)),
    "regression": (E.RegressionHead, IDS),
    "regression_options": (
        lambda: E.RegressionHead(2, "wide", "sum", absolute, tf.exp, "own"),
        REALS,
    ),
    "regression_row_weights": (lambda: E.RegressionHead(2, "flat"), REALS),
    "regression_grid": (lambda: E.RegressionHead(2, "grid"), REALS.reshape(3, 2, 2), (3, 2)),
    "poisson": (lambda: E.PoissonRegressionHead(2, "column"), REALS),
    "poisson_partial": (lambda: E.PoissonRegressionHead(compute_full_loss=False), IDS),
    "logistic": (lambda: E.LogisticRegressionHead("flat", name="own"), BITS * 0.6),
    "subclass_regression": (Floored, IDS),
    "subclass_multi_class": (lambda: Biased(3, "flat"), IDS),
    "multi_head": (three_heads, THREE_LABELS),
    "multi_head_weighted": (lambda: three_heads([0.5, 2.0, 1.5], "sum"), THREE_LABELS),
    "v1_binary": (binary_v1, BITS),
    "v1_binary_options": (
        lambda: binary_v1("flat", [0.3], NAMES[:2], Reduction.MEAN, hinge, "own"),
        np.array(NAMES)[BITS],
    ),
    "v1_binary_one_class": (lambda: binary_v1(doubled()), BITS * 0),
    "v1_multi_class": (lambda: multi_class_v1(3, "column"), IDS),
    "v1_multi_class_options": (
        lambda: multi_class_v1(3, "flat", NAMES, Reduction.SUM_BY_NONZERO_WEIGHTS, name="own"),
        np.array(NAMES)[IDS],
    ),
    "v1_short_vocabulary": (lambda: multi_class_v1(3, None, NAMES[:2]), np.array(NAMES)[BITS]),
    "v1_long_vocabulary": (lambda: multi_class_v1(3, None, [*NAMES, "dog"]), np.array(NAMES)[IDS]),
    "v1_regression": (lambda: regression_v1("flat", 2), REALS),
    "v1_regression_options": (
        lambda: regression_v1("wide", 2, Reduction.SUM_OVER_BATCH_SIZE, absolute, tf.exp, "own"),
        REALS,
    ),
}


def tensors(values):
    if callable(values):
        return values()
    return tf.nest.map_structure(tf.constant, values)


def some_logits(head, batch, seed):
    return np.random.RandomState(seed).normal(size=(*batch, head.logits_dimension)).astype("f")


def signature(output):
    parts = {
        name: getattr(output, name, None) for name in ("scores", "classes", "value", "outputs")
    }
    return {type(output).__name__: {k: v for k, v in parts.items() if v is not None}}


def by_string(tensors):
    return {str(key): tensor for key, tensor in tensors.items()}


def in_a_graph(make, labels, batch=(6,)):
    head = make()
    is_v2 = isinstance(head, E.Head)
    with tf.Graph().as_default():
        step = v1.train.create_global_step()
        first, second = some_logits(head, batch, 0), some_logits(head, batch, 1)
        given = v1.placeholder_with_default(first, [None, *first.shape[1:]])
        scale = tf.Variable(1.0, name="scale")
        penalties = [0.1 * scale, tf.constant(0.25)] if head.name else None
        spec = functools.partial(
            head.create_estimator_spec,
            features=tensors(WEIGHTS),
            logits=given * scale,
            labels=tensors(labels),
            regularization_losses=penalties,
        )
        if is_v2:
            how = {"optimizer": optimizers.get_optimizer_instance_v2("SGD", 0.1)}
            how |= {"trainable_variables": [scale], "update_ops": [step.assign_add(7)]}
        else:
            how = {"optimizer": v1.train.GradientDescentOptimizer(0.1)}
        predict, evaluate, train = spec(mode="infer"), spec(mode="eval"), spec(mode="train", **how)
        pairs = evaluate.eval_metric_ops
        if not is_v2:
            loss_spec = head.create_loss(tensors(WEIGHTS), "train", given, tensors(labels))
        with new_session() as session:
            session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
            session.run(v1.tables_initializer())
            figures = {
                "predictions": by_string(predict.predictions),
                "signatures": {k: signature(v) for k, v in predict.export_outputs.items()},
                "losses": [evaluate.loss, train.loss],
            }
            if not is_v2:
                figures["create_loss"] = [tf.convert_to_tensor(part) for part in loss_spec]
            figures, summary = session.run([figures, v1.summary.merge_all()])
            figures["summaries"] = {
                value.tag: value.simple_value for value in v1.Summary.FromString(summary).value
            }
            figures["types"] = {
                key: [tensor.dtype.name, tensor.shape.as_list()]
                for key, tensor in by_string(predict.predictions).items()
            }
            for logits in (first, second):
                session.run([update for _, update in pairs.values()], {given: logits})
            figures["metrics"] = session.run({key: pair[0] for key, pair in pairs.items()})
            session.run(train.train_op)
            figures["trained"] = session.run([scale, step])
    return figures


def eagerly(make, labels, batch=(6,)):
    head, features, labels = make(), tensors(WEIGHTS), tensors(labels)
    logits = tf.constant(some_logits(head, batch, 2))
    metrics = head.metrics(regularization_losses=[0.5])
    metrics = head.update_metrics(metrics, features, logits, labels, regularization_losses=[0.5])
    figures = {
        "about": [head.name, head.logits_dimension, head.loss_reduction],
        "loss": head.loss(labels, logits, features, regularization_losses=[0.5]).numpy(),
        "metrics": {key: metric.result().numpy() for key, metric in metrics.items()},
    }
    return figures | {"keys": sorted(by_string(head.predictions(logits)))}


for name, case in CASES.items():
    suite.add(name, lambda _, case=case: in_a_graph(*case))
    if not name.startswith("v1"):
        suite.add(f"{name}_eagerly", lambda _, case=case: eagerly(*case))


@suite.program()
def curves_over_many_examples(_):
    random = np.random.RandomState(3)
    logits = random.normal(size=(500, 1)).astype("f") * 4
    labels = (logits + random.normal(size=(500, 1)) * 4 > 0).astype(int)
    figures = {}
    for version, head in (("v1", binary_v1()), ("v2", E.BinaryClassHead())):
        with tf.Graph().as_default(), new_session() as session:
            pairs = head.create_estimator_spec({}, "eval", logits, labels).eval_metric_ops
            session.run(v1.local_variables_initializer())
            session.run([update for _, update in pairs.values()])
            figures[version] = session.run({key: pair[0] for key, pair in pairs.items()})
    return figures


@suite.program()
def logits_that_are_nan(_):
    def measure(head):
        logits = np.array([[np.nan], [1], [0.5], [-1], [np.nan], [-2]], "f")
        with tf.Graph().as_default(), new_session() as session:
            pairs = head.create_estimator_spec({}, "eval", logits, BITS).eval_metric_ops
            session.run(v1.local_variables_initializer())
            session.run([update for _, update in pairs.values()])
            return session.run({key: pair[0] for key, pair in pairs.items()})

    return [measure(E.BinaryClassHead(thresholds=[0.2])), outcome(lambda: measure(binary_v1()))]


@suite.program()
def metric_called_as_a_function(_):
    mean = E.RegressionHead().metrics()["average_loss"]
    return [mean(tf.constant(values)).numpy() for values in ([1.0, 2.0], [6.0])]


@suite.program()
def logits_by_head_name(_):
    head = three_heads()
    parts = tf.split(some_logits(head, (6,), 4), [1, 3, 2], -1)
    logits = dict(zip(["click", "tags", "price"], parts, strict=True))
    return head.loss(tensors(THREE_LABELS), logits, tensors(WEIGHTS)).numpy()


@suite.program()
def unknown_widths(_):
    with tf.Graph().as_default(), new_session() as session:
        logits, labels, weights = (
            v1.placeholder_with_default(values, [None, None])
            for values in (REALS.astype("f"), IDS[:, None] % 2, WEIGHTS["column"])
        )
        spec = binary_v1("w").create_estimator_spec({"w": weights}, "eval", logits, labels)
        return session.run(spec.loss, {logits: REALS[:, :1]})


@suite.program()
def tensor_names(_):
    """Frozen graphs and clients in other languages fetch predictions by name."""
    names = []
    for head in (E.BinaryClassHead(), E.MultiClassHead(3), binary_v1()):
        with tf.Graph().as_default():
            logits = v1.placeholder(tf.float32, [None, head.logits_dimension], "logits")
            predictions = head.create_estimator_spec({}, "infer", logits).predictions
            names.append({key: tensor.name for key, tensor in predictions.items()})
    return names


@suite.program()
def key_constants(_):
    return [
        {name: value for name, value in vars(keys).items() if name.isupper()}
        for keys in (metric_keys.MetricKeys, prediction_keys.PredictionKeys)
    ]


@suite.program()
def n_classes_as_a_tensor(_):
    """A constant, and a value that is known only when the graph runs."""
    figures = {"eagerly": eagerly(lambda: E.MultiLabelHead(tf.constant(3)), HOT)["loss"]}
    for name, make in {"v1": multi_class_v1, "v2": E.MultiClassHead}.items():
        with tf.Graph().as_default(), new_session() as session:
            for kind, count in {
                "constant": tf.constant(3),
                "fed": v1.placeholder_with_default(3, []),
            }.items():
                spec = make(count).create_estimator_spec({}, "eval", tf.constant(THREE), [[0], [2]])
                figures[f"{name} {kind}"] = session.run([spec.loss, spec.predictions])
    return figures


@suite.program()
def heads_with_different_reductions(_):
    """They can predict and evaluate together, but not train."""
    figures = {}
    for other in ("auto", "sum"):
        head = E.MultiHead(
            [E.RegressionHead(name="a"), E.RegressionHead(name="b", loss_reduction=other)]
        )
        with tf.Graph().as_default(), new_session() as session:
            labels = tensors({"a": ONE, "b": ONE})
            spec = functools.partial(
                head.create_estimator_spec, {}, logits=tf.zeros([2, 2]), labels=labels
            )
            figures[other] = {
                "predictions": session.run(by_string(spec("infer").predictions)),
                "loss": session.run(spec("eval").loss),
                "training": outcome(functools.partial(spec, "train", train_op_fn=tf.identity)),
            }
    return figures


def outcome(attempt):
    try:
        attempt()
    except Exception as error:
        return type(error).__name__
    return "accepted"


def train_with(head=None, **how):
    with tf.Graph().as_default():
        logits = tf.Variable([[1.0]])
        (head or E.RegressionHead()).create_estimator_spec({}, "train", logits, [[1.0]], **how)


def by_name():
    return optimizers.get_optimizer_instance_v2("SGD")


BAD_ARGUMENTS = {
    "abstract": E.Head,
    "threshold": lambda: E.BinaryClassHead(thresholds=[0.5, 1.0]),
    "vocabulary_type": lambda: E.BinaryClassHead(label_vocabulary={"a", "b"}),
    "vocabulary_size": lambda: E.MultiLabelHead(3, label_vocabulary=["a"]),
    "reduction_none": lambda: E.RegressionHead(loss_reduction="none"),
    "reduction_of_v1": lambda: E.RegressionHead(loss_reduction=Reduction.SUM),
    "reduction_auto": lambda: E.RegressionHead(loss_reduction="auto"),
    "v1_reduction_none": lambda: regression_v1(loss_reduction=Reduction.NONE),
    "v1_reduction_of_v2": lambda: regression_v1(loss_reduction="sum"),
    "no_classes": lambda: E.MultiClassHead(None),
    "one_class": lambda: E.MultiClassHead(1),
    "two_classes": lambda: E.MultiClassHead(2),
    "v1_two_classes": lambda: multi_class_v1(2),
    "one_label": lambda: E.MultiLabelHead(1),
    "no_dimension": lambda: E.RegressionHead(0),
    "loss_fn_lacks_logits": lambda: E.RegressionHead(loss_fn=lambda labels: labels),
    "loss_fn_takes_more": lambda: E.RegressionHead(loss_fn=lambda labels, logits, name=None: 0),
    "watched_id": lambda: E.MultiLabelHead(3, classes_for_class_based_metrics=[3]),
    "watched_name": lambda: E.MultiLabelHead(3, classes_for_class_based_metrics=["ant"]),
    "no_heads": lambda: E.MultiHead([]),
    "nameless_head": lambda: E.MultiHead([E.RegressionHead()]),
    "head_weights": lambda: E.MultiHead([E.RegressionHead(name="a")], [1.0, 2.0]),
    "mixed_reductions": lambda: (
        E.MultiHead(
            [E.RegressionHead(name="a"), E.RegressionHead(name="b", loss_reduction="sum")]
        ).loss_reduction
    ),
    "labels_not_by_head": lambda: three_heads().loss(BITS, tf.zeros([6, 6]), WEIGHTS),
    "labels_lack_a_head": lambda: three_heads().loss({"click": BITS}, tf.zeros([6, 6]), WEIGHTS),
    "logits_lack_a_head": lambda: three_heads().predictions({"click": tf.zeros([6, 1])}),
    "logits_too_narrow": lambda: three_heads().predictions(tf.zeros([6, 5])),
    "prediction_key": lambda: E.BinaryClassHead().predictions([[1.0]], ["top_k"]),
    "weight_column_type": lambda: E.RegressionHead(weight_column=3).loss([[1.0]], [[1.0]], {}),
    "no_way_to_train": train_with,
    "two_ways_to_train": lambda: train_with(optimizer=by_name(), train_op_fn=tf.identity),
    "no_variables": lambda: train_with(optimizer=by_name()),
    "v1_optimizer": lambda: train_with(optimizer=v1.train.AdamOptimizer(), trainable_variables=[]),
    "v1_no_way_to_train": lambda: train_with(regression_v1()),
}


@suite.program()
def bad_arguments(_):
    return {name: outcome(attempt) for name, attempt in BAD_ARGUMENTS.items()}


ONE, THREE = [[0.5], [1.5]], [[0.5, 1.0, 2.0], [1.0, 0.0, 0.0]]
three_classes = functools.partial(E.MultiClassHead, 3)
weighted = functools.partial(E.MultiClassHead, 3, "w")
# Each is a head, logits, labels and perhaps weights.
BAD_BATCHES = {
    "logits_width": (three_classes, ONE, [0, 1]),
    "logits_rank": (E.RegressionHead, [1.0, 2.0], ONE),
    "no_labels": (three_classes, THREE, None),
    "one_hot_labels": (three_classes, THREE, [[0, 1, 0], [1, 0, 0]]),
    "too_few_labels": (E.RegressionHead, ONE, [[1.0]]),
    "float_ids": (three_classes, THREE, [0.0, 1.0]),
    "string_ids": (three_classes, THREE, ["ant", "bee"]),
    "id_too_high": (three_classes, THREE, [0, 3]),
    "id_negative": (three_classes, THREE, [-1, 2]),
    "ids_with_vocabulary": (lambda: E.MultiClassHead(3, None, NAMES), THREE, [0, 1]),
    "unknown_name": (lambda: E.MultiClassHead(3, None, NAMES), THREE, ["ant", "dog"]),
    "binary_too_high": (E.BinaryClassHead, ONE, [0, 2]),
    "binary_unknown_name": (lambda: E.BinaryClassHead(None, None, NAMES[:2]), ONE, ["ant", "x"]),
    "binary_third_name": (lambda: E.BinaryClassHead(None, None, NAMES), ONE, ["ant", "cat"]),
    "not_multi_hot": (lambda: E.MultiLabelHead(3), THREE, [[0, 2, 0], [1, 0, 0]]),
    "logistic_too_high": (E.LogisticRegressionHead, ONE, [0.5, 1.5]),
    "poisson_negative": (E.PoissonRegressionHead, ONE, [-1.0, 1.5]),
    "reduced_loss_fn": (
        lambda: E.RegressionHead(loss_fn=lambda labels, logits: (labels - logits)[:, 0]),
        ONE,
        ONE,
    ),
    "weights_missing": (weighted, THREE, [0, 1]),
    "weights_too_few": (weighted, THREE, [0, 1], [1.0]),
    "weights_per_class": (weighted, THREE, [0, 1], THREE),
    "weights_strings": (weighted, THREE, [0, 1], ["1", "2"]),
    "v1_id_too_high": (lambda: multi_class_v1(3), THREE, [0, 3]),
    "v1_label_width": (regression_v1, ONE, THREE),
}


def bad_batch(style, make, logits, labels, weights=None):
    def feed(value):
        if value is None or style != "unknown_shapes":
            return value if value is None else tf.constant(value)
        return v1.placeholder_with_default(value, None)

    def arguments():
        features = {} if weights is None else {"w": feed(weights)}
        return {"features": features, "logits": feed(logits), "labels": feed(labels)}

    if style == "eager":
        return make().loss(**arguments())
    with tf.Graph().as_default(), new_session() as session:
        spec = make().create_estimator_spec(mode="train", train_op_fn=tf.identity, **arguments())
        session.run(v1.tables_initializer())
        return session.run(spec.loss)


for style in ("known_shapes", "unknown_shapes", "eager"):
    suite.add(
        f"bad_batches_{style}",
        lambda _, style=style: {
            name: outcome(functools.partial(bad_batch, style, *case))
            for name, case in BAD_BATCHES.items()
            if style != "eager" or not name.startswith("v1")
        },
    )
