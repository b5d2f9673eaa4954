"""The tasks of a parameter server job, coordinated so that all of them end with training.

`protocol.py` describes what they tell each other. `chief.py`, `worker.py` and
`parameter_server.py` each hold one task's part in `train_and_evaluate`. `role.py` and
`transfers.py` cut the remote calls of a step.
"""
