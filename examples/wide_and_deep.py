"""Predicts how far diabetes progresses in a year, with a wide-and-deep model.

Usage: python examples/wide_and_deep.py [MODEL_DIR]

The table of 442 patients comes with scikit-learn, which credits it to Efron, Hastie, Johnstone and
Tibshirani (2004). The program needs pandas too.
"""

import sys
import tempfile

import tensorflow as tf
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

fc = tf.feature_column
LABEL = "target"
LABEL_UNIT = 100  # The labels run from 25 to 346, and the optimizers suit numbers near 1.


def feature_columns(table):
    """The wide part learns a weight for each group of patients, the deep part a smooth function."""

    def standardized(key):
        mean, spread = float(table[key].mean()), float(table[key].std())
        return fc.numeric_column(key, normalizer_fn=lambda values: (values - mean) / spread)

    sex = fc.categorical_column_with_vocabulary_list("sex", [1, 2])
    age = fc.bucketized_column(fc.numeric_column("age"), [35, 50, 65])
    weight_class = fc.bucketized_column(fc.numeric_column("bmi"), [18.5, 25, 30])
    wide = [sex, age, weight_class, fc.crossed_column([sex, age], hash_bucket_size=32)]
    measurements = [standardized(key) for key in table.columns.drop(["sex", LABEL])]
    return wide, [*measurements, fc.embedding_column(sex, dimension=2)]


def rows(table, training=False):
    def input_fn():
        features = {key: column.to_numpy() for key, column in table.items()}
        labels = features.pop(LABEL) / LABEL_UNIT
        dataset = tf.data.Dataset.from_tensor_slices((features, labels))
        return (dataset.shuffle(len(table)).repeat() if training else dataset).batch(32)

    return input_fn


def error(model, table):
    """The root of the mean squared error, in the table's own unit."""
    return LABEL_UNIT * model.evaluate(rows(table))["average_loss"] ** 0.5


def main(model_dir):
    table = load_diabetes(as_frame=True, scaled=False).frame.astype("float32").astype({"sex": int})
    train, test = train_test_split(table, test_size=0.25, random_state=1)
    wide, deep = feature_columns(train)

    model = tf.estimator.DNNLinearCombinedRegressor(
        linear_feature_columns=wide,
        dnn_feature_columns=deep,
        dnn_hidden_units=[16, 8],
        dnn_optimizer="Adam",
        config=tf.estimator.RunConfig(model_dir, tf_random_seed=1),
    )
    model.train(rows(train, training=True), max_steps=1000)

    guess = train[LABEL].mean()
    print(f"Error of guessing the mean: {((test[LABEL] - guess) ** 2).mean() ** 0.5:.1f}")
    print(f"Error of wide and deep: {error(model, test):.1f}")

    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(
        fc.make_parse_example_spec(wide + deep)
    )
    print("SavedModel:", model.export_saved_model(f"{model_dir}/export", receiver).decode())


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
