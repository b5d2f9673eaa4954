"""TensorFlow 1 mode: what `estimator run --tf1` turns on."""
