"""Clusters that also work on 2.15."""

from pathlib import Path

import tensorflow as tf

from tests.distribute.clusters import Cluster
from tests.reference.suite import Suite

suite = Suite("clusters")


@suite.program()
def linear_model_on_two_workers(directory):
    folder = Path(directory).parent
    with Cluster(folder, "linear", chief=1, worker=1) as cluster:
        codes = cluster.start().wait()
    names = (name for name, _ in tf.train.list_variables(directory))
    variables = {name: tf.train.load_variable(directory, name) for name in names}
    return {"codes": codes, **cluster.report("chief0"), **variables}
