"""TensorFlow 1 mode, which `estimator run --tf1` turns on.

TensorFlow itself is not replaced, because Keras and other packages in the process need version 2.
Instead, each import of it is answered according to who asks:

- `imports.py` intercepts the imports.
- `packages.py` decides whether the importing code was written for TensorFlow 1.
- `views.py` makes the modules that such code gets, which look like those of 1.15.
- `contrib/` is `tf.contrib`.
"""
