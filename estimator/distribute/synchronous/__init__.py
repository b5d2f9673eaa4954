"""Keeps the workers of a MultiWorkerMirroredStrategy in step, so that they end together.

TensorFlow pairs up the nth run with collective ops on each worker, so all workers must make the
same such runs in the same order. They therefore exchange messages (`group.py`), and vote on what
comes next (`agreement.py`). `schedule.py` spares most steps that vote, unless `stopping_hooks.py`
finds a hook that needs it, and `packing.py` merges a step's own exchanges. `role.py` connects all
this to the training loop.
"""
