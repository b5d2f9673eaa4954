"""A whole job: training with evaluation, exports and early stopping, on one machine or many."""

from .early_stopping import (
    make_early_stopping_hook,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
from .executor import train_and_evaluate
from .exporters import BestExporter, Exporter, FinalExporter, LatestExporter
from .hooks import InMemoryEvaluatorHook, make_stop_at_checkpoint_step_hook
from .specs import EvalSpec, TrainSpec

__all__ = [
    "BestExporter",
    "EvalSpec",
    "Exporter",
    "FinalExporter",
    "InMemoryEvaluatorHook",
    "LatestExporter",
    "TrainSpec",
    "make_early_stopping_hook",
    "make_stop_at_checkpoint_step_hook",
    "stop_if_higher_hook",
    "stop_if_lower_hook",
    "stop_if_no_decrease_hook",
    "stop_if_no_increase_hook",
    "train_and_evaluate",
]
