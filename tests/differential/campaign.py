"""Runs generated programs here and on TensorFlow 2.15.1, and lists the differences.

`make differential` runs this. The reference's observations are kept, so a second run is faster.
"""

import argparse
import concurrent.futures
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.differential import plans
from tests.differential.comparison import compare
from tests.reference.suite import RECORDED, readable_json

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = RECORDED / "differential.json"
# Each process runs this many programs at most, since TensorFlow never frees some of their memory.
BATCH = 100


def reference_folder():
    """Where the reference's observations are kept, until the code that runs plans changes."""
    names = ["model.py", "calls.py", "observations.py"]
    source = b"".join(Path(__file__).with_name(name).read_bytes() for name in names)
    return ROOT / "build" / "differential" / hashlib.sha256(source).hexdigest()[:12]


def observe(python, seeds, folder, jobs=1):
    """Returns each seed's observations, and runs the programs that `folder` does not have yet."""
    folder.mkdir(parents=True, exist_ok=True)

    def read(seed):
        """The observations of a seed, unless they are missing or those of an earlier plan."""
        path = folder / f"{seed}.json"
        observed = json.loads(path.read_bytes()) if path.exists() else {}
        return observed if observed.get("plan") == plans.describe(plans.make_plan(seed)) else None

    def run_batch(batch):
        command = [python, "-m", "tests.differential.worker", str(folder), *map(str, batch)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, errors="replace")
        if left := [seed for seed in batch if not read(seed)]:
            ending = {"error": "the process hung or died", "message": done.stderr[-2000:]}
            plan = plans.describe(plans.make_plan(left[0]))
            observed = {"plan": plan, "plain": {"calls": [ending]}}
            (folder / f"{left[0]}.json").write_text(json.dumps(observed))
            if left[1:]:
                run_batch(left[1:])

    new = [seed for seed in seeds if not read(seed)]
    groups = [[seed for seed in new if plans.has_v2_behavior(seed) == on] for on in (True, False)]
    batches = [group[i : i + BATCH] for group in groups for i in range(0, len(group), BATCH)]
    with concurrent.futures.ThreadPoolExecutor(jobs) as pool:
        list(pool.map(run_batch, batches))
    return {seed: read(seed) for seed in seeds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="by default, 0 to 999")
    parser.add_argument("--reference-python", required=True)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, help="a folder that keeps this side's observations")
    parser.add_argument("--record", action="store_true", help="makes these seeds the tests' sample")
    options = parser.parse_args()
    seeds = options.seeds or range(1000)
    expected = observe(options.reference_python, seeds, reference_folder(), options.jobs)
    if options.record:
        SAMPLE.write_text(readable_json({str(seed): expected[seed] for seed in seeds}) + "\n")
    with tempfile.TemporaryDirectory() as scratch:
        actual = observe(sys.executable, seeds, options.keep or Path(scratch), options.jobs)
    failed = []
    for seed in seeds:
        plan = plans.make_plan(seed)
        if found := compare(plan, actual[seed], expected[seed]):
            failed.append(seed)
            lines = [textwrap.shorten(line, 200, placeholder=" ...") for line in found[:5]]
            print(f"Seed {seed}: {plans.describe(plan)}", *lines, sep="\n  ")
    raising = [seed for seed in seeds if "error" in expected[seed]["plain"]["calls"][-1]]
    print(f"On 2.15, {len(raising)} of these {len(seeds)} programs end with an error.")
    print(f"{len(seeds) - len(failed)} passed, {len(failed)} failed")
    sys.exit(f"Failed seeds: {' '.join(map(str, failed))}" if failed else 0)


if __name__ == "__main__":
    main()
