"""Training under `steps_per_execution` or `jit_compile`: many steps in one call into the runtime.

`training.py` decides how many steps the hooks allow, and `steps.py` builds the loop that runs them,
through `v1_control_flow.py` for a TensorFlow 1 step. `xla.py` compiles a whole step, and
`xla_arithmetic.py` the part that XLA can take of any other.
"""
