"""Every private TensorFlow name that the package uses, each with the reason it is needed."""
