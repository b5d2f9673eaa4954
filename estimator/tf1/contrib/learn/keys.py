"""The constants of `tf.contrib.learn`."""


class ModeKeys:
    """The modes. Their values are those of `tf.estimator.ModeKeys`, whose `PREDICT` is `INFER`."""

    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"


class PredictionKey:
    """The names of the ready-made models' predictions."""

    CLASSES = "classes"
    PROBABILITIES = "probabilities"
    LOGITS = "logits"
    LOGISTIC = "logistic"
    SCORES = "scores"
    TOP_K = "top_k"
    GENERIC = "output"


class ProblemType:
    """The kinds of output in `ModelFnOps.output_alternatives`."""

    UNSPECIFIED = 0
    CLASSIFICATION = 1
    LINEAR_REGRESSION = 2
    LOGISTIC_REGRESSION = 3
