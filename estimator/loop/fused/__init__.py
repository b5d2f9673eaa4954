"""Training under `steps_per_execution` or `jit_compile`: many steps in one call into the runtime.

`training.py` decides how many steps the hooks allow, `steps.py` builds the loop that runs them,
and `xla.py` finds the part of a step that XLA compiles.
"""
