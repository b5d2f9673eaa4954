"""Checks the guarantees in docs/reliability.md at a scale that is too slow for the tests. Linux.

Usage: python tools/fault_campaign.py [--kills 100] [--rounds 200] [--seed 0]

It prints its figures, and exits non-zero if a guarantee does not hold.
"""

import argparse
import gc
import multiprocessing
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1

SAVE_EVERY = 20
WARM_UP_ROUNDS = 20
MOST_GROWTH_MB = 20


def input_fn():
    rows = np.random.RandomState(0).randn(1000, 32).astype(np.float32)
    dataset = tf.data.Dataset.from_tensor_slices((rows, rows[:, :10].argmax(axis=1)))
    return dataset.shuffle(256).repeat().map(lambda x, y: (2 * x, y), 2).batch(32).prefetch(2)


def model_fn(features, labels, mode):
    hidden = tf.tanh(features @ v1.get_variable("hidden", [32, 256]))
    logits = hidden @ v1.get_variable("out", [256, 10])
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, logits)
    loss = v1.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def model(directory, keep=1):
    """With one checkpoint kept, a kill that harmed it would leave nothing to fall back on."""
    config = tf.estimator.RunConfig(
        tf_random_seed=1,
        save_checkpoints_steps=SAVE_EVERY,
        keep_checkpoint_max=keep,
        checkpoint_input=True,
        progress=False,
    )
    return tf.estimator.Estimator(model_fn, directory, config)


class Phase(tf.estimator.CheckpointSaverListener):
    """Tells the parent process what training is doing, and the last step that it committed."""

    STARTING, STEPPING, SAVING = range(3)

    def __init__(self, context):
        self.now, self.committed = context.RawValue("i", 0), context.RawValue("i", 0)

    def before_save(self, session, step):
        self.now.value = self.SAVING

    def after_save(self, session, step):
        self.now.value, self.committed.value = self.STEPPING, step


def train(directory, phase, max_steps=None):
    model(directory).train(input_fn, max_steps=max_steps, saving_listeners=[phase])


def weights(directory):
    reader = tf.train.load_checkpoint(directory)
    return {name: reader.get_tensor(name).tobytes() for name in reader.get_variable_to_shape_map()}


def kill_and_resume(folder, kills, seed):
    # The server imports TensorFlow once, and runs nothing, so it is safe to fork.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "tf_estimator_next.core"])
    phase, dice = Phase(context), random.Random(seed)
    killed, whole = f"{folder}/killed", f"{folder}/whole"
    hits, faults = [0, 0, 0], []
    for kill in range(kills):
        phase.now.value = Phase.STARTING
        child = context.Process(target=train, args=(killed, phase))
        child.start()
        # Most kills wait for the first save, since start-up would otherwise take them all.
        waits = dice.random() < 0.8
        while waits and phase.now.value == Phase.STARTING and child.is_alive():
            time.sleep(0.001)
        time.sleep(dice.uniform(0, 0.5))
        child.kill()
        child.join()
        hits[phase.now.value] += 1
        if child.exitcode != -signal.SIGKILL:
            faults.append(f"run {kill} ended by itself, with the code {child.exitcode}")
        if phase.committed.value > saved_step(killed):
            faults.append(f"kill {kill} lost the checkpoint of step {phase.committed.value}")
    steps = saved_step(killed) + SAVE_EVERY
    train(killed, phase, steps)
    train(whole, phase, steps)
    if weights(killed) != weights(whole):
        faults.append("the final weights differ from an uninterrupted run's")
    if extra := lasting_files(killed) ^ lasting_files(whole):
        faults.append(f"the two folders differ in {sorted(extra)}")
    print(
        f"{kills} kills over {steps} steps: {hits[Phase.SAVING]} during a save, "
        f"{hits[Phase.STEPPING]} between saves, {hits[Phase.STARTING]} during start-up."
    )
    return faults


def saved_step(directory):
    found = tf.train.latest_checkpoint(directory)
    return int(tf.train.load_variable(found, "global_step")) if found else 0


def lasting_files(directory):
    return {name for name in os.listdir(directory) if "tfevents" not in name}


def usage():
    """The resident megabytes, the threads and the open files of this process."""
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    megabytes = pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return megabytes, len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd"))


def train_and_evaluate(folder, rounds):
    estimator, seen = model(f"{folder}/rounds"), []
    for _ in range(rounds):
        estimator.train(input_fn, steps=5).evaluate(input_fn, steps=5)
        seen.append(usage())
    early, late = (
        [statistics.median_low(column) for column in zip(*window, strict=True)]
        for window in (seen[WARM_UP_ROUNDS - 5 : WARM_UP_ROUNDS], seen[-5:])
    )
    faults = []
    limits = {"resident MB": MOST_GROWTH_MB, "threads": 0, "open files": 0}
    for (name, limit), before, after in zip(limits.items(), early, late, strict=True):
        print(f"{name}: {before:.0f} after {WARM_UP_ROUNDS} rounds, {after:.0f} after {rounds}.")
        if after - before > limit:
            faults.append(f"{name} grew by {after - before:.0f}")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="0 skips this part.")
    parser.add_argument("--rounds", type=int, default=200, help="0 skips this part.")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if 0 < options.rounds <= WARM_UP_ROUNDS:
        parser.error(f"--rounds must be above {WARM_UP_ROUNDS}. Received: {options.rounds}")
    faults = []
    with tempfile.TemporaryDirectory() as folder:
        if options.kills:
            faults += kill_and_resume(folder, options.kills, options.seed)
        if options.rounds:
            faults += train_and_evaluate(folder, options.rounds)
    if faults:
        sys.exit("\n".join(f"FAILED: {fault}" for fault in faults))
    print("Every guarantee held.")


if __name__ == "__main__":
    main()
