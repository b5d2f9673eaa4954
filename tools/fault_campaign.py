"""Checks the guarantees in docs/reliability.md at a scale that is too slow for the tests. Linux.

Usage: python tools/fault_campaign.py [--kills 100] [--rounds 200] [--seed 0]

It prints its figures, and exits non-zero if a guarantee does not hold.
"""

import argparse
import collections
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
# A kill comes up to this long after a save has begun, which spans a save and the steps after it.
KILL_WITHIN_SECS = 0.06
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


def model(directory, keep=1, in_background=False):
    """With one checkpoint kept, a kill that harmed it would leave nothing to fall back on."""
    config = tf.estimator.RunConfig(
        tf_random_seed=1,
        save_checkpoints_steps=SAVE_EVERY,
        keep_checkpoint_max=keep,
        checkpoint_input=True,
        async_checkpoints=in_background,
        progress=False,
    )
    return tf.estimator.Estimator(model_fn, directory, config)


class Progress(tf.estimator.CheckpointSaverListener):
    """Tells the parent process how many saves a run has begun, and the last step it committed."""

    def __init__(self, context):
        self.saves, self.committed = context.RawValue("i", 0), context.RawValue("i", 0)

    def before_save(self, session, step):
        self.saves.value += 1

    def after_save(self, session, step):
        self.committed.value = step


def train(directory, progress, in_background, max_steps=None):
    estimator = model(directory, in_background=in_background)
    estimator.train(input_fn, max_steps=max_steps, saving_listeners=[progress])


def weights(directory):
    reader = tf.train.load_checkpoint(directory)
    return {name: reader.get_tensor(name).tobytes() for name in reader.get_variable_to_shape_map()}


def run_until_killed(context, directory, progress, in_background, dice):
    """Trains in a child process, kills it, and returns its exit code."""
    progress.saves.value = 0
    child = context.Process(target=train, args=(directory, progress, in_background))
    child.start()
    # A run's first save writes nothing if it has resumed, so most kills wait for a later one.
    saves = dice.choice([0, 1, 2, 2, 2, 2, 3, 3, 3, 3])
    while progress.saves.value < saves and child.is_alive():
        time.sleep(0.001)
    time.sleep(dice.uniform(0, KILL_WITHIN_SECS if saves else 0.5))
    child.kill()
    child.join()
    return child.exitcode


def kill_and_resume(folder, kills, seed):
    """Two runs in three save in the background, so each kind of save also resumes the other's."""
    # The server imports the libraries once, and runs nothing, so it is safe to fork.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tensorflow", "tf_estimator_next.core"])
    progress, dice = Progress(context), random.Random(seed)
    killed, whole = f"{folder}/killed", f"{folder}/whole"
    hits, faults, step = collections.Counter(), [], 0
    for kill in range(kills):
        in_background = kill % 3 > 0
        code = run_until_killed(context, killed, progress, in_background, dice)
        if code != -signal.SIGKILL:
            faults.append(f"run {kill} ended by itself, with the code {code}")
        committed, step = max(step, progress.committed.value), saved_step(killed)
        if step < committed:
            faults.append(f"kill {kill} lost the checkpoint of step {committed}")
        # The second save of a run begins only when the first has cleared an earlier run's note.
        if progress.saves.value > 1 and os.path.exists(f"{killed}/checkpoint.pending"):
            hits[f"during a {'background' if in_background else 'blocking'} save"] += 1
        else:
            hits["between saves" if progress.saves.value > 1 else "before the first new save"] += 1
    steps = step + 2 * SAVE_EVERY
    train(killed, progress, True, steps)
    train(whole, progress, False, steps)
    if weights(killed) != weights(whole):
        faults.append("the final weights differ from an uninterrupted run's")
    if extra := lasting_files(killed) ^ lasting_files(whole):
        faults.append(f"the two folders differ in {sorted(extra)}")
    counts = ", ".join(f"{count} {moment}" for moment, count in hits.most_common())
    print(f"{kills} kills over {steps} steps: {counts}.")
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
    """Each round makes a save in the background, and a last one that blocks."""
    estimator, seen = model(f"{folder}/rounds", in_background=True), []
    for _ in range(rounds):
        estimator.train(input_fn, steps=SAVE_EVERY + 1).evaluate(input_fn, steps=5)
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
