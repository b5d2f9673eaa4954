# Written by tools/generate_api.py (`make api`). Do not edit.
from ..inputs import numpy_input_fn as numpy_input_fn
from ..inputs import pandas_input_fn as pandas_input_fn
