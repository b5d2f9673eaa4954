"""The rows of `tf.contrib` for recurrent cells, CRFs and decoders, as in `dropin.table`.

The rows of inner modules hold the private names that programs import from them.
"""

_RNN = ".tf1.contrib.rnn"
_SEQ2SEQ = ".tf1.contrib.seq2seq"
_TRANSPOSE = "_transpose_batch_time=transpose_batch_time"
_ZERO_STATE = "_zero_state_tensors=zero_state_tensors"

ROWS: dict[str, dict[str, str]] = {
    "crf": {
        ".tf1.contrib.crf": """CrfDecodeBackwardRnnCell CrfDecodeForwardRnnCell CrfForwardRnnCell
            crf_binary_score crf_decode crf_log_likelihood crf_log_norm crf_multitag_sequence_score
            crf_sequence_score crf_unary_score viterbi_decode"""
    },
    "cudnn_rnn": {f"{_RNN}.block": "CudnnCompatibleGRUCell CudnnCompatibleLSTMCell"},
    "legacy_seq2seq": {
        ".tf1.contrib.legacy_seq2seq": """attention_decoder basic_rnn_seq2seq
            embedding_attention_decoder embedding_attention_seq2seq embedding_rnn_decoder
            embedding_rnn_seq2seq model_with_buckets rnn_decoder sequence_loss
            sequence_loss_by_example tied_rnn_seq2seq"""
    },
    "rnn": {
        "tf.compat.v1.nn": "static_bidirectional_rnn static_rnn static_state_saving_rnn",
        "tf.compat.v1.nn.rnn_cell": """BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper
            GRUCell LSTMCell LSTMStateTuple MultiRNNCell RNNCell ResidualWrapper""",
        "._tf.rnn": "LayerRNNCell best_effort_input_batch_size transpose_batch_time",
        f"{_RNN}.block": "GRUBlockCell GRUBlockCellV2 LSTMBlockCell",
        f"{_RNN}.convolutional": "Conv1DLSTMCell Conv2DLSTMCell Conv3DLSTMCell ConvLSTMCell",
        f"{_RNN}.fused": "FusedRNNCell FusedRNNCellAdaptor LSTMBlockFusedCell TimeReversedFusedRNN",
        f"{_RNN}.light_cells": "IndRNNCell IndyGRUCell IndyLSTMCell SRUCell UGRNNCell",
        f"{_RNN}.lstm_variants": "CoupledInputForgetGateLSTMCell LayerNormBasicLSTMCell NASCell",
        f"{_RNN}.stacks": "stack_bidirectional_dynamic_rnn stack_bidirectional_rnn",
        f"{_RNN}.wrappers": """AttentionCellWrapper CompiledWrapper EmbeddingWrapper HighwayWrapper
            InputProjectionWrapper OutputProjectionWrapper""",
    },
    "rnn.python.ops.core_rnn_cell": {f"{_RNN}.base": "_Linear=Linear _linear=linear"},
    "rnn.python.ops.rnn_cell": {f"{_RNN}.base": "_Linear=Linear"},
    "seq2seq": {
        f"{_SEQ2SEQ}.attention": "AttentionMechanism BahdanauAttention LuongAttention hardmax",
        f"{_SEQ2SEQ}.attention_wrapper": "AttentionWrapper AttentionWrapperState",
        f"{_SEQ2SEQ}.beam_search": """BeamSearchDecoder BeamSearchDecoderOutput
            BeamSearchDecoderState FinalBeamSearchDecoderOutput""",
        f"{_SEQ2SEQ}.beams": "gather_tree tile_batch",
        f"{_SEQ2SEQ}.decoder": "BasicDecoder BasicDecoderOutput Decoder dynamic_decode",
        f"{_SEQ2SEQ}.helpers": """CustomHelper GreedyEmbeddingHelper Helper InferenceHelper
            SampleEmbeddingHelper ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper
            TrainingHelper""",
        f"{_SEQ2SEQ}.loss": "sequence_loss",
        f"{_SEQ2SEQ}.monotonic": """BahdanauMonotonicAttention LuongMonotonicAttention
            monotonic_attention safe_cumprod""",
    },
    "seq2seq.python.ops.attention_wrapper": {
        "._tf.rnn": _ZERO_STATE,
        f"{_SEQ2SEQ}.attention": """_BaseAttentionMechanism=MemoryAttention
            _bahdanau_score=bahdanau_score _luong_score=luong_score _maybe_mask_score=mask_scores
            _prepare_memory=mask_memory""",
        f"{_SEQ2SEQ}.attention_wrapper": "_compute_attention=compute_attention",
        f"{_SEQ2SEQ}.monotonic": """_BaseMonotonicAttentionMechanism=MonotonicAttention
            _monotonic_probability_fn=monotonic_probabilities""",
    },
    "seq2seq.python.ops.beam_search_decoder": {
        f"{_SEQ2SEQ}.beam_search": """_beam_search_step=extend_beams _length_penalty=length_penalty
            get_attention_probs""",
        f"{_SEQ2SEQ}.beams": "gather_tree_from_array",
    },
    "seq2seq.python.ops.beam_search_ops": {f"{_SEQ2SEQ}.beams": "gather_tree"},
    "seq2seq.python.ops.decoder": {"._tf.rnn": f"{_TRANSPOSE} {_ZERO_STATE}"},
    "seq2seq.python.ops.helper": {
        "._tf.rnn": _TRANSPOSE,
        f"{_SEQ2SEQ}.helpers": "_unstack_ta=unstack_steps",
    },
}
