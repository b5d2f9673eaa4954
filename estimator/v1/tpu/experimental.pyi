# Written by tools/generate_api.py (`make api`). Do not edit.
from ...tpu import EmbeddingConfigSpec as EmbeddingConfigSpec
