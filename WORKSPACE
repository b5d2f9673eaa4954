workspace(name = "tf_estimator_next")
