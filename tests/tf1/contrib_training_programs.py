"""Bucketing, optimizers and lookup tables of `tf.contrib`, on TensorFlow 1.15 and here."""

import numpy as np
import tensorflow as tf

from tests.reference.tf1_suite import Tf1Suite

suite = Tf1Suite("contrib_training")
opt, extras = tf.contrib.opt, tf.contrib.estimator


def drain(fetches):
    """Every batch that the queue runners give."""
    batches = []
    with tf.train.MonitoredSession() as session:
        while not session.should_stop():
            batches.append(session.run(fetches))
    return batches


def bucketed(**options):
    lengths = tf.data.Dataset.from_tensor_slices([1, 5, 2, 9, 3, 4, 8, 1, 2])
    length = tf.data.make_one_shot_iterator(lengths).get_next()
    example = {"ids": tf.range(length), "label": length * 10}
    if options.pop("drop_twos", False):
        options["keep_input"] = tf.not_equal(length, 2)
    lengths, batch = tf.contrib.training.bucket_by_sequence_length(
        length, example, bucket_boundaries=[3, 8], dynamic_pad=True, **options
    )
    batches = [
        [n.tolist(), b["ids"].tolist(), b["label"].tolist()] for n, b in drain([lengths, batch])
    ]
    shapes = [tensor.shape.as_list() for tensor in (lengths, batch["ids"], batch["label"])]
    return {"batches": sorted(batches), "shapes": shapes}


for name, options in {
    "buckets_of_one_size": {"batch_size": 2},
    "buckets_of_several_sizes": {"batch_size": [3, 2, 1], "bucket_capacities": [6, 4, 2]},
    "buckets_with_leftovers": {"batch_size": 2, "allow_smaller_final_batch": True},
    "buckets_with_a_filter": {"batch_size": 2, "drop_twos": True},
}.items():
    suite.add(name, lambda _, options=options: bucketed(**options))


@suite.program()
def buckets_of_one_tensor(_):
    _, batch = tf.contrib.training.bucket_by_sequence_length(1, [tf.zeros([3])], 2, [5])
    return [tensor.shape.as_list() for tensor in batch]


@suite.program()
def buckets_of_sparse_tensors(_):
    number = tf.data.make_one_shot_iterator(tf.data.Dataset.range(4)).get_next()
    sparse = tf.SparseTensor([[number]], [number + 1], [4])
    which, batch = tf.contrib.training.bucket([sparse], tf.to_int32(number % 2), 2, 2)
    return sorted([int(n), x.tolist()] for n, x in drain([which, tf.sparse.to_dense(batch)]))


def trained(make, use_resource):
    """Every variable after three steps, in which a table has sparse gradients."""
    with tf.Graph().as_default(), tf.variable_scope("", use_resource=use_resource):
        table = tf.get_variable("table", initializer=np.arange(8.0).reshape(4, 2).astype("f") / 4)
        bias = tf.get_variable("bias", initializer=[1.0, -2.0])
        ids = tf.placeholder(tf.int32, [None])
        # On 1.15 the decay races with gradients that read the weights, so these do not.
        slope = tf.to_float(ids)[:, None] + [0.5, -1.5]
        loss = tf.reduce_sum((tf.gather(table, ids) + bias) * slope)
        train_op = make(loss, bias)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            for batch in [0, 1, 1], [2], [0, 2]:
                session.run(train_op, {ids: batch})
            return session.run({v.op.name: v for v in tf.global_variables()})


def only_bias_decays(loss, bias):
    optimizer = opt.AdamWOptimizer(0.1, 0.05)
    return optimizer.apply_gradients(optimizer.compute_gradients(loss), decay_var_list=[bias])


def extended(loss, _):
    kind = opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)
    return kind(0.1, learning_rate=0.05).minimize(loss)


def momentum():
    return tf.train.MomentumOptimizer(0.1, 0.9)


OPTIMIZERS = {
    "lazy_adam": lambda loss, _: opt.LazyAdamOptimizer(0.05).minimize(loss),
    "nadam": lambda loss, _: opt.NadamOptimizer(0.05).minimize(loss),
    "adam_w": lambda loss, _: opt.AdamWOptimizer(0.1, 0.05).minimize(loss),
    "adam_w_minimize_with_a_list": lambda loss, bias: opt.AdamWOptimizer(0.1, 0.05).minimize(
        loss, decay_var_list=[bias]
    ),
    "adam_w_apply_with_a_list": only_bias_decays,
    "momentum_w": lambda loss, _: opt.MomentumWOptimizer(0.1, 0.01, 0.9).minimize(loss),
    "lars": lambda loss, _: opt.LARSOptimizer(0.5, eeta=0.1, weight_decay=0.1).minimize(loss),
    "lars_nesterov": lambda loss, _: opt.LARSOptimizer(0.5, use_nesterov=True).minimize(loss),
    "lars_with_a_skip_list": lambda loss, _: opt.LARSOptimizer(0.5, skip_list=["bi"]).minimize(
        loss
    ),
    "moving_average": lambda loss, _: opt.MovingAverageOptimizer(momentum(), 0.5).minimize(loss),
    "clipped": lambda loss, _: extras.clip_gradients_by_norm(momentum(), 1.0).minimize(loss),
    "tower": lambda loss, _: extras.TowerOptimizer(momentum).minimize(loss),
    "extended_with_decay": extended,
}
for name, make in OPTIMIZERS.items():
    suite.add(name, lambda _, make=make: [trained(make, kind) for kind in (False, True)])


@suite.program()
def swapping_saver(directory):
    whole = tf.get_variable("whole", initializer=[1.0, 2.0])
    parts = tf.get_variable(
        "parts", [4], initializer=tf.ones_initializer(), partitioner=tf.fixed_size_partitioner(2)
    )
    optimizer = opt.MovingAverageOptimizer(momentum(), 0.5)
    train_op = optimizer.minimize(tf.reduce_sum(whole) + tf.tensordot(parts, tf.range(4.0), 1))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(train_op)
        path = optimizer.swapping_saver().save(session, directory)
    return {name: tf.train.load_variable(path, name) for name, _ in tf.train.list_variables(path)}


@suite.program()
def lookup_tables(directory):
    lookup = tf.contrib.lookup
    tf.gfile.MakeDirs(directory)
    path = directory + "/words"
    with open(path, "w") as file:
        file.write("a\nb\n")
    words, ids = tf.constant(["b", "z", "a"]), tf.constant([1, 7], tf.int64)
    pairs = lookup.KeyValueTensorInitializer(["a"], [4])
    mutable = lookup.MutableHashTable(tf.string, tf.int64, -1, name="seen")
    with tf.control_dependencies([mutable.insert(words[:2], ids)]):
        inserted = mutable.lookup(words)
    results = [
        lookup.index_table_from_tensor(mapping=["a", "b"], num_oov_buckets=3).lookup(words),
        lookup.index_table_from_tensor([7, 1], dtype=tf.int64).lookup(ids),
        lookup.string_to_index_table_from_tensor(["a", "b"], 2).lookup(words),
        lookup.index_table_from_file(path, default_value=9).lookup(words),
        lookup.string_to_index_table_from_file(path, 1).lookup(words),
        lookup.index_to_string_table_from_file(path).lookup(ids),
        lookup.index_to_string_table_from_tensor(mapping=["a", "b"]).lookup(ids),
        lookup.string_to_index(words, ["a"]),
        lookup.index_to_string(ids, ["a", "b"], "?"),
        lookup.HashTable(pairs, 0).lookup(words),
        inserted,
    ]
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        return session.run(results)
