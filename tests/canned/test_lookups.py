"""The ready-made models look ids up as TensorFlow's own `safe_embedding_lookup_sparse` does."""

import numpy as np
import pytest
import tensorflow as tf

columns = tf.feature_column
WORDS = columns.categorical_column_with_vocabulary_list("words", ["a", "b", "c", "d"])
HASHED = columns.categorical_column_with_hash_bucket("words", 7)
# A repeated word, no word, an unknown word alone and beside others, and no word in the last row.
BATCH = [["b", "c", "b"], ["", "", ""], ["?", "", ""], ["d", "?", "c"], ["", "", ""]]


def input_fn():
    return tf.data.Dataset.from_tensors(({"words": BATCH}, [1.0, 2.0, 3.0, 4.0, 5.0])).repeat(3)


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("column", [WORDS, HASHED], ids=["vocabulary", "hashed"])
def test_training_gives_the_weights_of_the_columns_own_lookup(tmp_path, column, combiner):
    def trained(name, **options):
        embedding = columns.embedding_column(column, 2, combiner, **options)
        config = tf.estimator.RunConfig(tmp_path / name, tf_random_seed=1)
        # FTRL rewrites every row that was read, so it also shows which rows those were.
        model = tf.estimator.DNNRegressor([], [embedding], optimizer="Ftrl", config=config)
        model.train(input_fn)
        return {name: model.get_variable_value(name) for name in model.get_variable_names()}

    # A `max_norm` that no row reaches changes nothing, but leaves the lookup to the column.
    ours, theirs = trained("ours"), trained("theirs", max_norm=1e6)
    assert ours.keys() == theirs.keys()
    for name, value in ours.items():
        np.testing.assert_allclose(value, theirs[name], rtol=1e-4, atol=1e-8, err_msg=name)
