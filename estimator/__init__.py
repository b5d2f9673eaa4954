"""`tf.estimator` for TensorFlow 2.16 and later.

Installing the package is enough for `tf.estimator` to work. The same names are also here:

    import estimator

    model = estimator.Estimator(model_fn, model_dir="model")
    input_fn = estimator.v1.inputs.numpy_input_fn(x, y, shuffle=True)

This file runs at every start of Python, so each name is imported when it is first used.
"""

__version__ = "0.1.0"

if __name__ == "tf_estimator_next":
    from .dropin import install as install
else:
    from tf_estimator_next.dropin.aliases import alias_package

    alias_package(__name__)


def __getattr__(name: str) -> object:
    from .dropin.namespaces import namespace

    if name == "__all__" or name in namespace("package").__all__:
        return getattr(namespace("package"), name)
    raise AttributeError(f"module 'estimator' has no attribute {name!r}")


def __dir__() -> list[str]:
    from .dropin.namespaces import namespace

    return [*namespace("package").__all__, "__version__"]
