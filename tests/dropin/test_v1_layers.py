import tensorflow as tf

from tests.dropin.v1_layers_programs import suite


def test_v1_layers_and_cells_train_as_on_2_15_while_tf_keras_stays_keras_3(tmp_path):
    suite.check("layers_and_cells", tmp_path)
    assert tf.keras.layers.Dense.__module__.startswith("keras.")
