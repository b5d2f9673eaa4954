# Written by tools/generate_api.py (`make api`). Do not edit.
from ..export import ClassificationOutput as ClassificationOutput
from ..export import EvalOutput as EvalOutput
from ..export import ExportOutput as ExportOutput
from ..export import PredictOutput as PredictOutput
from ..export import RegressionOutput as RegressionOutput
from ..export import ServingInputReceiver as ServingInputReceiver
from ..export import TensorServingInputReceiver as TensorServingInputReceiver
from ..export import build_parsing_serving_input_receiver_fn as build_parsing_serving_input_receiver_fn
from ..export import build_raw_serving_input_receiver_fn as build_raw_serving_input_receiver_fn
