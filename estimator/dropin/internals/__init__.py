"""Private names of TensorFlow 2.15's Estimator that other code needs, as adapters to this package.

A name is here only if a published package uses it, or if a pickle that 2.15 wrote refers to it.
Each keeps its old signature. `../old_paths.py` serves it under its old module path.

| Module | Needed by |
|---|---|
| `api` | `tf-keras`, EasyRec, TensorFlow Privacy |
| `head_functions` | The heads of TensorFlow Privacy |
| `v1_heads` | The v1 heads of TensorFlow Privacy, and pickles of v1 heads |
| `model_fns` | The models of TensorFlow Privacy, and pickles of ready-made models |
| `tpu` | Programs that have their own copy of `TPUEstimator`, such as XLNet |
"""
