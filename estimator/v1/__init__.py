"""The names of `tf.compat.v1.estimator`: this module and that one are the same object."""

import sys

from ..dropin.namespaces import namespace

sys.modules[__name__] = namespace("v1")
