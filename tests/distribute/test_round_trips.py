"""Steps in a cluster make few round trips, with the same results. See `round_trip_tasks.py`."""

import tensorflow as tf

from tests import models
from tests.distribute import round_trip_tasks
from tests.distribute.clusters import Cluster
from tests.distribute.round_trip_tasks import plain, tables
from tests.distribute.tasks import rows
from tests.distribute.test_synchronous_workers import assert_close, saved


class RoundTripCluster(Cluster):
    tasks = round_trip_tasks.__name__


def on_both(workers, name):
    (figure,) = {workers.report(task)[name] for task in ("chief0", "worker0")}
    return figure


def test_synchronous_workers(tmp_path):
    with RoundTripCluster(tmp_path, "synchronous", chief=1, worker=1) as workers:
        assert workers.start().wait() == {"chief0": 0, "worker0": 0}

    # Most steps have no vote, and one exchange holds their gradients, their loss and the flag.
    assert on_both(workers, "quiet") < 15
    assert on_both(workers, "collectives") == 1
    alone = models.make(tmp_path / "alone", plain).train(rows(), steps=100)
    assert_close(saved(tmp_path / "quiet"), models.variables(alone))
    assert models.saved_steps(tmp_path / "quiet") == [0, 40, 80, 100]

    # Three tables need an exchange each for the sizes, the values, the ids and the loss.
    assert on_both(workers, "sparse_collectives") == 4
    alone = models.make(tmp_path / "tables alone", tables).train(rows(), steps=6)
    assert_close(saved(tmp_path / "tables"), models.variables(alone))

    # Fused steps give the same weights and checkpoints, and end with the shorter input.
    assert_close(saved(tmp_path / "fused"), saved(tmp_path / "quiet"))
    assert models.saved_steps(tmp_path / "fused") == [0, 40, 80, 100]
    assert 100 / 8 <= workers.report("worker0")["calls"] <= 20
    assert on_both(workers, "fused_to_the_end") == 13
    assert "another worker does without it" in workers.log("worker0")

    # Endings that no vote has planned.
    assert on_both(workers, "strides") == 16
    assert on_both(workers, "leaps") == 14
    assert on_both(workers, "unseen") == 5

    # An input of one element does not end if the model ignores it, or if a hook feeds it.
    assert saved(tmp_path / "ignored")["w"] == saved(tmp_path / "fed")["w"] == 2 * 5

    # Nor has one planned these saves. After each, both workers resume at the very next number.
    assert 2 <= on_both(workers, "timed") <= 4
    assert saved(tmp_path / "timed")["w"] == 2 * sum(range(1, 26))
    assert 5 <= on_both(workers, "signalled") <= 7
    assert saved(tmp_path / "signalled")["w"] == 2 * sum(range(1, 13))


def test_a_parameter_server(tmp_path):
    with RoundTripCluster(tmp_path, "parameter_server", chief=1, ps=1) as cluster:
        assert cluster.start("chief0").wait() == {"chief0": 0}
    figures = cluster.report("chief0")

    for name in figures:
        assert_close(saved(tmp_path / name), saved(tmp_path / f"{name}_alone"))
    old_values = saved(tmp_path / "old values")
    assert (old_values["used"], old_values["kept"]) == (0 + 1 + 4 + 9, 3)
    assert figures["plain"]["transfers"] == 2  # The weights, and then the gradients.
    assert figures["deep"]["transfers"] <= 10  # Up to six of these are for its branch.
    assert figures["deep"]["largest"] < 10_000  # Only rows of the table, which has 1.6 MB.

    # A checkpoint has the graph as the program built it.
    with tf.Graph().as_default():
        v1 = tf.compat.v1
        v1.train.import_meta_graph(str(tmp_path / "plain" / "model.ckpt-4.meta"))
        assert None not in tf.gradients(v1.losses.get_losses(), v1.trainable_variables())
