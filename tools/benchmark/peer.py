"""One peer of the benchmark, in a process of its own: `peer.py MODULE.WORK FOLDER [NAME=JSON...]`.

The same files run on TensorFlow 2.15.1, where `tf.estimator` is upstream's.
"""

import importlib
import json
import sys

import tensorflow as tf

if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    module, work = sys.argv[1].split(".")
    arguments = (argument.split("=") for argument in sys.argv[3:])
    function = getattr(importlib.import_module(module), work)
    function(**{name: json.loads(value) for name, value in arguments})
