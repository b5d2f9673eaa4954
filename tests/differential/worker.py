"""Runs the programs of some seeds in this process, on whichever TensorFlow it has.

Usage: python -m tests.differential.worker OUTPUT_FOLDER SEED ...

The seeds must agree on their behavior. Each program's observations go to `SEED.json`.
"""

import faulthandler
import gc
import json
import sys
import warnings
from pathlib import Path

import tensorflow as tf

from tests.differential import plans

SECONDS_FOR_A_PROGRAM = 300


def main(folder, *seeds):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tf.get_logger().setLevel("ERROR")
    warnings.simplefilter("ignore")
    if not plans.has_v2_behavior(int(seeds[0])):
        tf.compat.v1.disable_v2_behavior()
    from tests.differential.calls import run_plan

    gc.freeze()  # Spares each collection a walk over all of TensorFlow's modules.
    is_reference = tf.__version__ == "2.15.1"
    for seed in seeds:
        faulthandler.dump_traceback_later(SECONDS_FOR_A_PROGRAM, exit=True)
        plan = plans.make_plan(int(seed))
        observed = {"plan": plans.describe(plan), "plain": run_plan(plan)}
        if plan["speed"] and not is_reference:
            observed["fast"] = run_plan(plan, plan["speed"])
        Path(folder, f"{seed}.json").write_text(json.dumps(observed))


if __name__ == "__main__":
    main(*sys.argv[1:])
