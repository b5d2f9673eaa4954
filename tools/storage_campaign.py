"""Runs a cluster whose `model_dir` is in a bucket that keeps failing. See docs/reliability.md.

Usage: python tools/storage_campaign.py [--faults 200] [--outage 60] [--seed 0]

The bucket is an emulator on loopback. A chief resumes a few times by itself, and then trains with a
parameter server until the bucket has failed often enough. All the while, an evaluator evaluates and
exports. This prints its figures, and exits non-zero if a guarantee does not hold.
"""

import argparse
import collections
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.distribute.clusters import free_addresses
from tests.storage import bucket

MODEL_DIR = f"{bucket.URL}/model"
TASKS = ("chief", "ps", "evaluator")
FAULT_RATE = 0.05
RESUMES = 5
TIMEOUT_SECS = 1800
# What a task logs when it settles for older weights, or for less of the input's position.
ROLLBACK_WARNING = re.compile("newest sound checkpoint|input restarts|from initial weights")


def run_task(task, cluster, fault_count):
    """The program of one task. It imports TensorFlow, which the parent process does without."""
    import fault_campaign as job
    import tensorflow as tf

    faults, steps_seen = bucket.connect(), []

    class RecordSteps(tf.estimator.SessionRunHook):
        def after_run(self, run_context, run_values):
            steps_seen.append(int(run_context.session.run(tf.compat.v1.train.get_global_step())))

    class StopAfterLastFault(tf.estimator.CheckpointSaverListener):
        def after_save(self, session, step):
            return len(faults.injected()) >= fault_count

    def serving_input():
        rows = tf.compat.v1.placeholder(tf.float32, [None, 32])
        return tf.estimator.export.TensorServingInputReceiver(rows, rows)

    for _ in range(RESUMES if task == "chief" else 0):
        job.model(MODEL_DIR).train(job.input_fn, [RecordSteps()], steps=job.SAVE_EVERY)

    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": task, "index": 0}})
    exporters = [
        tf.estimator.BestExporter("best", serving_input, exports_to_keep=1),
        tf.estimator.FinalExporter("final", serving_input),
    ]
    training = tf.estimator.TrainSpec(job.input_fn, None, [RecordSteps()], [StopAfterLastFault()])
    evaluation = tf.estimator.EvalSpec(job.input_fn, 2, None, None, exporters, 0, 0)
    # The evaluator looks more often than it would, so that more of the faults fall on its work.
    with mock.patch("estimator.storage.polling._REMOTE_POLL_SECS", 3):
        tf.estimator.train_and_evaluate(job.model(MODEL_DIR, keep=3), training, evaluation)
    del os.environ["TF_CONFIG"]

    if task == "chief":
        print(json.dumps(steps_seen))
        return
    faults.fail_at_random(0, 0, 0)
    with tempfile.TemporaryDirectory() as undisturbed:
        job.model(undisturbed).train(job.input_fn, max_steps=job.saved_step(MODEL_DIR))
        expected = job.weights(undisturbed)
    (version,) = tf.io.gfile.listdir(f"{MODEL_DIR}/export/final")
    exported = job.weights(os.path.join(MODEL_DIR, "export/final", version, "variables/variables"))
    names = [*tf.io.gfile.listdir(MODEL_DIR), *tf.io.gfile.listdir(f"{MODEL_DIR}/export/best")]
    findings = {
        "the last checkpoint has other weights": job.weights(MODEL_DIR) != expected,
        "the final export has other weights": not exported.items() <= expected.items(),
        f"a draft is left among {names}": any(re.search("te?mp", name) for name in names),
    }
    print(json.dumps([finding for finding, is_so in findings.items() if is_so]))


def run_cluster(store, folder, options):
    """Runs the tasks to their end, with an outage half way. Returns their exit codes."""
    addresses = free_addresses()
    cluster = {"chief": [next(addresses)], "ps": [next(addresses)]}
    store.faults.fail_at_random(FAULT_RATE, options.faults, options.seed)
    processes = {}
    for task in TASKS:
        with open(folder / f"{task}.out", "w") as out, open(folder / f"{task}.log", "w") as log:
            arguments = ["--faults", str(options.faults), "--task", task, json.dumps(cluster)]
            command = [sys.executable, __file__, *arguments]
            processes[task] = subprocess.Popen(
                command, env=store.environment(), stdout=out, stderr=log
            )
    deadline, outage_secs = time.monotonic() + TIMEOUT_SECS, options.outage
    try:
        while time.monotonic() < deadline:
            codes = [process.poll() for process in processes.values()]
            if any(codes) or None not in codes:
                break
            if outage_secs and len(store.faults.injected()) >= 0.6 * options.faults:
                store.faults.begin_outage(outage_secs)
                print(f"Every request fails for the next {outage_secs:g} s.", flush=True)
                outage_secs = 0
            time.sleep(0.2)
    finally:
        for process in processes.values():
            process.kill()
    return {task: process.wait() for task, process in processes.items()}


def broken_guarantees(folder, exit_codes):
    logs = {task: (folder / f"{task}.log").read_text() for task in TASKS}
    if any(exit_codes.values()):
        return [f"{task} ended with {exit_codes[task]}:\n{logs[task][-3000:]}" for task in TASKS]
    lines = itertools.chain.from_iterable(log.splitlines() for log in logs.values())
    broken = list(filter(ROLLBACK_WARNING.search, lines))
    steps, findings = (
        json.loads((folder / f"{t}.out").read_text()) for t in ("chief", "evaluator")
    )
    print(f"The chief trained for {len(steps)} steps.")
    if steps != list(range(1, len(steps) + 1)):
        broken.append("the chief repeated or skipped a step")
    return broken + findings


def print_faults(faults):
    def work_of(request):
        if "/export/" in request or "best_exports" in request:
            return "exports"
        return "event files" if "tfevents" in request or "/eval" in request else "checkpoints"

    kinds, requests = zip(*faults.injected(), strict=True)
    print(f"{len(kinds)} faults in {len(faults.requests())} requests.")
    print("By kind:", dict(collections.Counter(kinds)))
    print("By work:", dict(collections.Counter(map(work_of, requests))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200, help="How many requests fail singly.")
    parser.add_argument("--outage", type=float, default=60, help="For how many seconds all fail.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--task", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.faults < 1:
        parser.error(f"--faults must be above 0. Received: {options.faults}")
    if options.task:
        run_task(options.task[0], json.loads(options.task[1]), options.faults)
        return
    with bucket.running_bucket() as store, tempfile.TemporaryDirectory() as folder:
        exit_codes = run_cluster(store, Path(folder), options)
        broken = broken_guarantees(Path(folder), exit_codes)
        if store.faults.injected():
            print_faults(store.faults)
    if broken:
        sys.exit("\n".join(f"FAILED: {guarantee}" for guarantee in broken))
    print("Every guarantee held.")


if __name__ == "__main__":
    main()
