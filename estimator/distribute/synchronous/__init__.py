"""Keeps the workers of a MultiWorkerMirroredStrategy in step, so that they end together.

TensorFlow pairs up the nth run with collective ops on each worker, so all workers must make the
same such runs in the same order. After every step they therefore exchange messages (`group.py`),
and agree on what comes next (`agreement.py`). `role.py` connects this to the training loop.
"""
