"""Each field of each replica's scaffold takes effect."""

import pytest
import tensorflow as tf

from tests import models
from tests.models import CPUS, make, ones, summing_with

v1 = tf.compat.v1


def mirrored(directory, scaffold_of):
    """A model whose scaffold on each replica has the fields `scaffold_of(replica)`."""

    def change(spec):
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        return {"scaffold": v1.train.Scaffold(**scaffold_of(int(tf.get_static_value(replica))))}

    strategy = tf.distribute.MirroredStrategy(CPUS)
    return make(
        directory, summing_with(change), train_distribute=strategy, eval_distribute=strategy
    )


def noting(seen, value):
    """An op that appends `value` to `seen`."""
    return v1.py_func(lambda x: seen.append(int(x)), [value], [])


def initializers():
    return tf.distribute.get_replica_context().merge_call(
        lambda _: v1.global_variables_initializer()
    )


def private_variable(replica):
    """One that no initializer knows about, and an op that reports it."""
    name = f"private_{replica}"
    handle = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name=name)
    is_ready = tf.raw_ops.VarIsInitializedOp(resource=handle)
    return tf.raw_ops.AssignVariableOp(resource=handle, value=0.0), tf.boolean_mask(
        [name], [~is_ready]
    )


def test_init_op(tmp_path):
    seen = []
    model = mirrored(tmp_path, lambda r: {"init_op": tf.group(initializers(), noting(seen, r))})
    model.train(ones, steps=1).train(ones, steps=1)
    assert sorted(seen) == [0, 1]


def test_init_feed_dicts_are_united(tmp_path):
    seen = []

    def scaffold_of(replica):
        fed = v1.placeholder(tf.int32, [])
        init_op = tf.group(initializers(), noting(seen, fed))
        return {"init_op": init_op, "init_feed_dict": {fed: 10 + replica}}

    mirrored(tmp_path, scaffold_of).train(ones, steps=1)
    assert sorted(seen) == [10, 11]


@pytest.mark.parametrize(("having", "expected"), [({0, 1}, 0), ({1}, 1)])
def test_init_fn_of_the_first_replica_that_has_one(tmp_path, having, expected):
    seen = []

    def scaffold_of(replica):
        def init_fn(scaffold, session):
            seen.append((replica, session.run(v1.train.get_global_step())))

        return {"init_fn": init_fn} if replica in having else {}

    mirrored(tmp_path, scaffold_of).train(ones, steps=1)
    assert seen == [(expected, 0)]


@pytest.mark.parametrize("field", ["ready_op", "ready_for_local_init_op"])
@pytest.mark.parametrize("forgetful", [0, 1])
def test_a_variable_uninitialized_on_one_replica_is_reported(tmp_path, field, forgetful):
    def scaffold_of(replica):
        initializer, report = private_variable(replica)
        own = [] if replica == forgetful else [initializer]
        return {"init_op": tf.group(initializers(), *own), field: report}

    with pytest.raises(RuntimeError, match=f"private_{forgetful}") as caught:
        mirrored(tmp_path, scaffold_of).train(ones, steps=1)
    assert f"private_{1 - forgetful}" not in str(caught.value)


def test_local_init_op_runs_in_every_session(tmp_path):
    seen = []

    def scaffold_of(replica):
        fed = v1.placeholder(tf.int32, [])
        return {"local_init_op": noting(seen, fed), "local_init_feed_dict": {fed: replica}}

    mirrored(tmp_path, scaffold_of).train(ones, steps=1).train(ones, steps=1)
    assert sorted(seen) == [0, 0, 1, 1]


def test_summary_ops_reach_tensorboard(tmp_path):
    def scaffold_of(replica):
        return {"summary_op": tf.raw_ops.ScalarSummary(tags=f"of_{replica}", values=5.0 + replica)}

    mirrored(tmp_path, scaffold_of).train(ones, steps=1)
    values = [value for event in models.events(tmp_path) for value in event.summary.value]
    assert {value.tag: value.simple_value for value in values} == {"of_0": 5, "of_1": 6}


@pytest.mark.parametrize(("having", "kept"), [({0, 1}, [3]), ({1}, [2, 3])])
def test_saver_of_the_first_replica_that_has_one(tmp_path, having, kept):
    def scaffold_of(replica):
        return {"saver": v1.train.Saver(max_to_keep=1 + replica)} if replica in having else {}

    mirrored(tmp_path, scaffold_of).train(ones, steps=2).train(ones, steps=1)
    assert models.saved_steps(tmp_path) == kept


def test_evaluation_merges_scaffolds_too(tmp_path):
    seen = []

    def scaffold_of(replica):
        return {"init_op": tf.group(initializers(), noting(seen, replica))}

    mirrored(tmp_path, scaffold_of).evaluate(ones, steps=1)
    assert sorted(seen) == [0, 1]
