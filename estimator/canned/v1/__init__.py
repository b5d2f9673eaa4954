"""The ready-made models of `tf.compat.v1.estimator`: summed losses, v1 optimizers, partitioners."""

from ..logit_fns import dnn_logit_fn_builder, linear_logit_fn_builder
from .baseline import BaselineClassifier, BaselineEstimator, BaselineRegressor
from .combined import (
    DNNLinearCombinedClassifier,
    DNNLinearCombinedEstimator,
    DNNLinearCombinedRegressor,
)
from .dnn import DNNClassifier, DNNEstimator, DNNRegressor
from .linear import LinearClassifier, LinearEstimator, LinearRegressor

__all__ = [
    "BaselineClassifier",
    "BaselineEstimator",
    "BaselineRegressor",
    "DNNClassifier",
    "DNNEstimator",
    "DNNLinearCombinedClassifier",
    "DNNLinearCombinedEstimator",
    "DNNLinearCombinedRegressor",
    "DNNRegressor",
    "LinearClassifier",
    "LinearEstimator",
    "LinearRegressor",
    "dnn_logit_fn_builder",
    "linear_logit_fn_builder",
]
