"""Groups of names that both the public API and the old module paths serve."""

Row = dict[str, str]

BASIC_HOOKS = """CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook
    GlobalStepWaiterHook LoggingTensorHook NanLossDuringTrainingError NanTensorHook
    SecondOrStepTimer StepCounterHook StopAtStepHook SummarySaverHook"""
HOOK_PROTOCOL = "SessionRunArgs SessionRunContext SessionRunHook SessionRunValues"
REGRESSION_HEADS = "LogisticRegressionHead PoissonRegressionHead RegressionHead"
HEADS = f"BinaryClassHead Head MultiClassHead MultiHead MultiLabelHead {REGRESSION_HEADS}"
TRAINING = "EvalSpec TrainSpec train_and_evaluate"
EXPORTERS = "BestExporter Exporter FinalExporter LatestExporter"
EARLY_STOPPING = """make_early_stopping_hook stop_if_higher_hook stop_if_lower_hook
    stop_if_no_decrease_hook stop_if_no_increase_hook"""
LIFECYCLE_HOOKS = "InMemoryEvaluatorHook make_stop_at_checkpoint_step_hook"
OUTPUTS = "ClassificationOutput EvalOutput ExportOutput PredictOutput RegressionOutput"
RECEIVERS = """ServingInputReceiver TensorServingInputReceiver
    build_parsing_serving_input_receiver_fn build_raw_serving_input_receiver_fn"""
SUPERVISED = "build_raw_supervised_input_receiver_fn"
PARSE_SPECS = "classifier_parse_example_spec regressor_parse_example_spec"
LOGIT_FNS = "dnn_logit_fn_builder linear_logit_fn_builder"


def family(name: str) -> str:
    return f"{name}Classifier {name}Estimator {name}Regressor"


CANNED = " ".join(map(family, ["Baseline", "DNN", "DNNLinearCombined", "Linear"]))
CORE = "VocabInfo WarmStartSettings add_metrics"
