"""Differential testing: small generated programs must do here what they do on TensorFlow 2.15.1.

- `plans.py` turns a seed into a plan, which names the features that one program combines.
- `model.py` and `calls.py` carry a plan out, and `observations.py` notes what it left behind.
- `comparison.py` compares two runs, apart from the differences that the docs list.
- `campaign.py` is `make differential`. `test_sample.py` checks a recorded sample.

Only `campaign.py`, `comparison.py` and the test know that this package exists.
"""
