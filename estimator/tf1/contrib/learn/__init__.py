"""`tf.contrib.learn`, the forerunner of `tf.estimator`, as adapters over this package."""
