"""The table of every attribute that is patched while an Estimator builds a graph.

`patching.py` explains the columns. Public names are written out, and private ones come from
`_tf/keras.py`. Add a row only for what no public hook of Keras or TensorFlow can do.
"""

import tensorflow as tf

from .._tf import keras as private
from .._tf.moments import MOMENTS
from . import equality, keras2_weights, layers, losses, metrics, optimizers, seeds, variables
from .moments import moments
from .patching import Feature, Patch, getter, method, setter

FEATURES = (
    Feature(
        "Normalization",
        package="tensorflow",
        entry_point="tensorflow:nn.moments",
        is_needed=lambda build: False,
        patches=[
            Patch(target, method(moments), "It would be slower than on 2.15, and round otherwise.")
            for target in ("tensorflow:compat.v1.nn.moments", *MOMENTS)
        ],
    ),
    Feature(
        "A Keras 3 variable",
        package="keras",
        entry_point="keras:Variable.__init__",
        also_needs=[private.THREAD_STATE, private.VARIABLE_MARKER],
        patches=[
            Patch(
                private.CREATE_VARIABLE,
                method(variables.create),
                "Keras's names differ between graphs, and it would save metrics and every replica.",
            ),
            Patch(
                f"{private.NAME_SCOPE}.__enter__",
                method(variables.enter_name_scope),
                "A variable's name starts with the scope that was open before Keras opened any.",
            ),
            Patch(
                f"{private.VARIABLE}.value",
                getter(variables.read),
                "A variable from outside the graph would fail later, with an obscure error.",
            ),
            Patch(
                f"{private.VARIABLE}.assign",
                method(variables.assign),
                "Keras drops the op that writes, so no session would run it.",
            ),
            Patch(
                f"{private.VARIABLE}.trainable",
                setter(variables.set_trainable),
                "A v1 optimizer would go on training a frozen weight.",
            ),
            Patch(
                f"{private.VARIABLE}.constraint",
                setter(variables.set_constraint),
                "A v1 optimizer looks for the constraint on the tf.Variable.",
            ),
            Patch(
                "tensorflow:compat.v1.train.Optimizer.compute_gradients",
                method(variables.compute_v1_gradients),
                "A v1 optimizer refuses the Keras variables in `model.trainable_variables`.",
            ),
            Patch(
                "tensorflow:compat.v1.train.Optimizer.apply_gradients",
                method(variables.apply_v1_gradients),
                "A v1 optimizer refuses the Keras variables in `grads_and_vars`.",
            ),
        ],
    ),
    Feature(
        "A Keras 3 layer",
        package="keras",
        entry_point="keras:Layer.__init__",
        patches=[
            Patch(
                "keras:Operation.__call__",
                method(layers.call),
                "No session would run a layer's writes, such as those to moving statistics.",
            ),
            Patch(
                "keras:Layer.__init__",
                method(layers.init),
                "What a layer's `build` assigns must happen once, and not on every step.",
            ),
            Patch(
                "keras:Layer.set_weights",
                method(layers.set_up),
                "Weights that are given as tensors must become initial values too.",
            ),
            Patch(
                "keras:layers.InputLayer.__init__",
                method(layers.init_input),
                "Keras's error for `Input(tensor=...)` does not say that Keras 2 accepts it.",
            ),
            Patch(
                "keras:layers.Embedding.call",
                method(layers.embed),
                "Keras reads the whole table, which a sparse update makes a copy in every step.",
            ),
            Patch(
                "keras:layers.StringLookup.vocabulary_size",
                method(layers.vocabulary_size),
                "In a graph Keras returns a tensor, where other layers need a number for a shape.",
            ),
            Patch(
                "keras:layers.IntegerLookup.vocabulary_size",
                method(layers.vocabulary_size),
                "The same holds for integers.",
            ),
            Patch(
                "keras:random.SeedGenerator.next",
                method(seeds.next_seed),
                "Every step and every replica would draw the same dropout mask.",
            ),
            Patch(
                "tensorflow:Tensor.__eq__",
                method(equality.equal),
                "In a graph `==` compares identity, so a mask such as `x == 0` would be False.",
            ),
            Patch(
                "tensorflow:Tensor.__ne__",
                method(equality.not_equal),
                "The same holds for `!=`.",
            ),
        ],
    ),
    Feature(
        "Seeding Keras 3 with `tf_random_seed`",
        package="keras",
        entry_point="keras:Variable.__init__",
        is_needed=lambda build: build.graph.seed is not None,
        patches=[
            Patch(
                private.SEED_SOURCE,
                seeds.GraphSeededRandom,
                "Keras ignores the graph's seed, and `set_random_seed` reseeds the whole process.",
            ),
        ],
    ),
    Feature(
        "A Keras 3 loss",
        package="keras",
        entry_point="keras:Loss.__init__",
        patches=[
            Patch(
                "keras:Loss.__call__",
                method(losses.call),
                "`==` must compare values in a loss of the user's own.",
            ),
        ],
    ),
    Feature(
        "A Keras 3 loss on several replicas",
        package="keras",
        entry_point="keras:Loss.__call__",
        is_needed=lambda build: tf.distribute.get_strategy().num_replicas_in_sync > 1,
        patches=[
            Patch(
                private.REDUCE_LOSS,
                method(losses.reduce),
                "Optimizers must learn whether to average or to add the replicas' gradients.",
            ),
            Patch(
                private.DIVIDE_LOSS,
                method(losses.divide_by_replicas),
                "Keras divides its own terms of a loss, but not those that the program adds.",
            ),
        ],
    ),
    Feature(
        "A Keras 3 metric",
        package="keras",
        entry_point="keras:Metric.__init__",
        patches=[
            Patch(
                "keras:Metric.__init__",
                method(metrics.init),
                "`update_state` returns no op, and `result` would cover one replica only.",
            ),
            Patch(
                "keras:Metric.__call__",
                method(metrics.call),
                "The result must depend on the update.",
            ),
        ],
    ),
    Feature(
        "A Keras 3 optimizer",
        package="keras",
        entry_point="keras:Optimizer.__init__",
        patches=[
            Patch(
                "keras:Optimizer.apply_gradients",
                method(optimizers.apply_gradients),
                "Keras returns the step counter, and fetching that trains nothing.",
            ),
            Patch(
                "keras:Optimizer.apply",
                method(optimizers.apply),
                "Keras returns nothing, so the step must be added to the `train_op`.",
            ),
            Patch(
                "keras:optimizers.LossScaleOptimizer.apply",
                method(optimizers.apply),
                "This class overrides the method above.",
            ),
            Patch(
                "keras:Optimizer.__init__",
                method(optimizers.init),
                "Keras refuses a tensor as the learning rate.",
            ),
            Patch(
                "keras:Optimizer.learning_rate",
                setter(optimizers.set_learning_rate),
                "Keras would assign a tensor to the rate's variable, with an op that never runs.",
            ),
            Patch(
                "keras:Optimizer.iterations",
                setter(optimizers.set_iterations),
                "Programs set this to the global step, and Keras 3 has no setter.",
            ),
            Patch(
                "keras:optimizers.LossScaleOptimizer.iterations",
                setter(optimizers.set_iterations),
                "This class overrides the property above.",
            ),
            Patch(
                "keras:Optimizer.get_config",
                method(optimizers.read_eagerly),
                "To copy an optimizer from outside, its eager learning rate must be read.",
            ),
        ],
    ),
    Feature(
        "A non-legacy Keras 2 optimizer",
        package="tf_keras",
        entry_point="tf_keras:optimizers.Optimizer.apply_gradients",
        patches=[
            Patch(
                "tf_keras:optimizers.Optimizer.apply_gradients",
                method(optimizers.apply_keras_2_gradients),
                "Keras returns the increment of the step counter, which trains nothing.",
            ),
            Patch(
                f"{private.LOSS_SCALE_OPTIMIZER}.apply_gradients",
                method(optimizers.apply_keras_2_gradients),
                "This class overrides the method above.",
            ),
            Patch(
                "tf_keras:optimizers.Optimizer.minimize",
                method(optimizers.minimize),
                "Keras returns nothing.",
            ),
            Patch(
                "tf_keras:optimizers.Optimizer.__init__",
                method(optimizers.create_keras_2_variables),
                "Checkpoints would hold every replica's copy of the step counter.",
            ),
            Patch(
                "tf_keras:optimizers.Optimizer.add_variable_from_reference",
                method(optimizers.create_keras_2_variables),
                "The same holds for slots, when the program calls `build` itself.",
            ),
            Patch(
                private.BUILD_LEARNING_RATE,
                method(optimizers.build_keras_2_learning_rate),
                "Keras would read a tensor or a schedule once, as a variable's initial value.",
            ),
            Patch(
                private.READ_HYPERPARAMETER,
                method(optimizers.read_eagerly),
                "To copy an optimizer from outside, its eager learning rate must be read.",
            ),
        ],
    ),
    Feature(
        "Loading weights into a Keras 2 model",
        package="tf_keras",
        entry_point="tf_keras:Model.load_weights",
        also_needs=[private.SESSION_HOLDER],
        patches=[
            Patch(
                private.SET_VALUES,
                method(keras2_weights.set_values),
                "`set_weights` and HDF5 files set weights in a session that nobody trains in.",
            ),
            Patch(
                "tf_keras:layers.Layer.load_own_variables",
                method(keras2_weights.load_own_variables),
                "`.keras` and `.weights.h5` files set weights with ops that never run.",
            ),
        ],
    ),
)
