# Written by tools/generate_api.py (`make api`). Do not edit.
from .lifecycle import InMemoryEvaluatorHook as InMemoryEvaluatorHook
from .canned.sdca import LinearSDCA as LinearSDCA
from .canned.rnn import RNNClassifier as RNNClassifier
from .canned.rnn import RNNEstimator as RNNEstimator
from .export import build_raw_supervised_input_receiver_fn as build_raw_supervised_input_receiver_fn
from .canned import call_logit_fn as call_logit_fn
from .lifecycle import make_early_stopping_hook as make_early_stopping_hook
from .lifecycle import make_stop_at_checkpoint_step_hook as make_stop_at_checkpoint_step_hook
from .lifecycle import stop_if_higher_hook as stop_if_higher_hook
from .lifecycle import stop_if_lower_hook as stop_if_lower_hook
from .lifecycle import stop_if_no_decrease_hook as stop_if_no_decrease_hook
from .lifecycle import stop_if_no_increase_hook as stop_if_no_increase_hook
