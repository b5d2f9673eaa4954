# Written by tools/generate_api.py (`make api`). Do not edit.
from ..lifecycle import InMemoryEvaluatorHook as InMemoryEvaluatorHook
from ..canned.kmeans import KMeans as KMeans
from ..canned.sdca import LinearSDCA as LinearSDCA
from ..export import build_raw_supervised_input_receiver_fn as build_raw_supervised_input_receiver_fn
from ..canned import call_logit_fn as call_logit_fn
from ..canned.v1 import dnn_logit_fn_builder as dnn_logit_fn_builder
from ..canned.v1 import linear_logit_fn_builder as linear_logit_fn_builder
from ..lifecycle import make_early_stopping_hook as make_early_stopping_hook
from ..lifecycle import make_stop_at_checkpoint_step_hook as make_stop_at_checkpoint_step_hook
from ..lifecycle import stop_if_higher_hook as stop_if_higher_hook
from ..lifecycle import stop_if_lower_hook as stop_if_lower_hook
from ..lifecycle import stop_if_no_decrease_hook as stop_if_no_decrease_hook
from ..lifecycle import stop_if_no_increase_hook as stop_if_no_increase_hook
