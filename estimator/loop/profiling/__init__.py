"""Answers "why is my run slow?" for `RunConfig(profile=True)` and `estimator run --profile`.

`profile.py` spans a call of `train`. In it, `loop.py` times every hook and step on a `Timeline`,
and a `Sampler` records the ops of some steps. `findings.py` joins the two into shares, from which
come `advice.py` and `report.py`.

This file does without TensorFlow, so that the command can import it before that is loaded.
"""

import collections

# The environment variable that turns profiling on, whatever the RunConfig says.
SWITCH = "ESTIMATOR_PROFILE"

# How many calls of `train` this process has profiled, for each `model_dir`.
calls_by_model_dir: collections.Counter[str | None] = collections.Counter()
