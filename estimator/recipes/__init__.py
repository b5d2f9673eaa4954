"""Parts for a train op, for saving and restoring, and for stopping, on any number of replicas.

    from estimator import recipes

    train_op = recipes.minimize(
        loss,
        recipes.accumulate(4),
        recipes.clip_by_global_norm(1.0),
        tf.compat.v1.train.AdamOptimizer(recipes.warm_up(0.001, steps=500)),
    )

They work in any `model_fn`, and in a `MonitoredTrainingSession` loop with no Estimator.
"""

from .accumulation import accumulate
from .adversarial import adversarial_loss
from .averaging import MovingAverage
from .best import BestCheckpoints, BestCheckpointsExporter
from .fine_tuning import fine_tune
from .gradients import (
    clip_by_global_norm,
    freeze,
    multiply_gradients,
    summarize_gradients,
    transform_gradients,
)
from .hooks import TrainingMetricsHook, stop_at_deadline, stop_when_file_exists
from .loss_scaling import dynamic_loss_scale, fixed_loss_scale
from .optimizers import LazyAdamOptimizer, warm_up
from .pieces import for_variables
from .quantization import quantization_scope, quantize_activations, quantize_weights
from .saving import partial_checkpoints
from .train_op import minimize

__all__ = [
    "BestCheckpoints",
    "BestCheckpointsExporter",
    "LazyAdamOptimizer",
    "MovingAverage",
    "TrainingMetricsHook",
    "accumulate",
    "adversarial_loss",
    "clip_by_global_norm",
    "dynamic_loss_scale",
    "fine_tune",
    "fixed_loss_scale",
    "for_variables",
    "freeze",
    "minimize",
    "multiply_gradients",
    "partial_checkpoints",
    "quantization_scope",
    "quantize_activations",
    "quantize_weights",
    "stop_at_deadline",
    "stop_when_file_exists",
    "summarize_gradients",
    "transform_gradients",
    "warm_up",
]
