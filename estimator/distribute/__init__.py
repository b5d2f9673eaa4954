"""Running one model on several devices or machines.

On one machine, `feeding.py` gives each replica a batch, `replicas.py` calls the model once for
each, and `scaffolds.py` merges the results. In a cluster, `roles.py` decides what this task does,
and `synchronous/` or `asynchronous/` keeps it in line with the other tasks.
"""
