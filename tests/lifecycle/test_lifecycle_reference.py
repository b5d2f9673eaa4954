import pytest

from tests.lifecycle.lifecycle_programs import bad_calls, suite


@pytest.mark.parametrize("name", suite.programs)
def test_same_as_2_15(name, tmp_path):
    suite.check(name, tmp_path)


# What the message of each refusal must name.
CULPRITS = {
    "train input": "`input_fn`",
    "max_steps": "`max_steps`",
    "train hooks": "`hooks`",
    "listeners": "`saving_listeners`",
    "eval input": "`input_fn`",
    "steps": "`steps`",
    "name": "`name`",
    "eval hooks": "`hooks`",
    "exporter": "`exporters`",
    "bare exporter": "`exporters`",
    "same names": "`exporters`",
    "empty name": "`exporters`",
    "no name": "`exporters`",
    "number as name": "`exporters`",
    "delay": "`start_delay_secs`",
    "throttle": "`throttle_secs`",
    "estimator": "`estimator`",
    "train_spec": "`train_spec`",
    "eval_spec": "`eval_spec`",
    "no saving": "`save_checkpoints_steps`",
    "latest to keep": "`exports_to_keep`",
    "best to keep": "`exports_to_keep`",
    "no compare_fn": "`compare_fn`",
    "compare_fn names": "`compare_fn`",
    "compare_fn extra": "`compare_fn`",
    "no loss": "`compare_fn`",
    "stopping estimator": "`estimator`",
    "stopping function": "`should_stop_fn`",
    "two periods": "`run_every_steps`",
    "no period": "`run_every_steps`",
    "every_n_iter": "`every_n_iter`",
    "no every_n_iter": "`every_n_iter`",
    "last_step": "`last_step`",
}


def test_each_refusal_names_the_argument(tmp_path):
    messages = {}
    for name, call in bad_calls(str(tmp_path)).items():
        try:
            call()
        except (TypeError, ValueError) as error:
            messages[name] = str(error)
    assert messages.keys() == CULPRITS.keys()
    assert {name: text for name, text in messages.items() if CULPRITS[name] not in text} == {}
