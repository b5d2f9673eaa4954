"""Turns a seed into a plan: plain data that names the features of one small program."""

import random

VARIABLES = ["resource", "reference", "default", "partitioned", "half", "embedding"]
EXTRA_STATE = ["static_table", "mutable_table", "average", "counter", "local", "text"]
OPTIMIZERS = ["sgd", "momentum", "adam", "adagrad"]
SCAFFOLD_FIELDS = ["init_op", "init_fn", "init_feed_dict", "local_init_op", "local_init_feed_dict"]
SCAFFOLD_FIELDS += ["ready_op", "ready_for_local_init_op", "summary_op", "copy_from_scaffold"]
SAVERS = ["plain", "sharded", "dict", "keep_one", "padded", "relative", "collection", "deferred"]
HOOKS = ["recorder", "stop_at_step", "stop_request", "updating", "logging", "final_ops", "feed"]
TRAINING_HOOKS = ["checkpoint_saver", "summary_saver", "step_counter", "nan", "in_memory_evaluator"]
TRAINING_HOOKS += ["early_stopping"]
INPUTS = ["endless", "finite", "tensors", "constants", "numpy", "generator", "lookup", "arguments"]
WARM_STARTS = ["folder", "pattern", "list", "renamed", "with_step"]
STRATEGIES = ["one_device", "mirrored", "central_storage"]
SPEED_OPTIONS = [{"steps_per_execution": 3}, {"reuse_graphs": True}, {"jit_compile": True}]
SPEED_OPTIONS += [{"steps_per_execution": 2, "jit_compile": True, "reuse_graphs": True}]


class Dice(random.Random):
    def maybe(self, chance, options):
        """One of `options`, or None."""
        return self.choice(options) if self.random() < chance else None

    def some(self, chance, options):
        return [option for option in options if self.random() < chance]


def has_v2_behavior(seed):
    """Behavior is a setting of the whole process, so programs are grouped by it."""
    return seed % 2 == 0


def make_plan(seed):
    dice = Dice(seed)
    strategy = dice.maybe(0.2, STRATEGIES)
    plan = {
        "seed": seed,
        "estimator": dice.choice(["v1", "v2"]),
        "variable": dice.choice(VARIABLES),
        "extra_state": dice.some(0.15, EXTRA_STATE),
        "optimizer": dice.choice(OPTIMIZERS),
        "scaffold": dice.some(0.12, SCAFFOLD_FIELDS),
        "saver": dice.maybe(0.35, SAVERS),
        "spec_hooks": dice.some(0.08, HOOKS + TRAINING_HOOKS[:4]),
        "hooks_are_chief_only": dice.random() < 0.3,
        "input": dice.choice(INPUTS),
        "warm_start": dice.maybe(0.2, WARM_STARTS),
        "strategy": strategy,
        "distributed_evaluation": bool(strategy) and dice.random() < 0.5,
        "config": {
            "save_checkpoints_steps": dice.choice([1, 2, 3, 100]),
            "keep_checkpoint_max": dice.choice([1, 2, 5, None]),
            "save_summary_steps": dice.choice([0, 1, 2, 100]),
            "log_step_count_steps": dice.choice([None, 2, 100]),
            "checkpoint_save_graph_def": dice.random() < 0.1,
        },
        # Writing and optimizing graphs take much of a small program's time, so most do without.
        "optimizes_graphs": dice.random() < 0.1,
        "calls": _calls(dice),
        "speed": dice.maybe(0.25, SPEED_OPTIONS),
    }
    if dice.random() < 0.9:
        _avoid_errors(plan, dice)
    if strategy == "central_storage":
        plan["warm_start"] = None  # 2.15 loses it, so all numbers differ.
    if plan["warm_start"]:
        _drop(plan["extra_state"], "average")  # Its initial value races with the warm start.
    if strategy:
        _drop(plan["scaffold"], "local_init_feed_dict")  # 2.15 loses it, so all numbers differ.
    _keep_speed_comparable(plan)
    return plan


def describe(part):
    """A plan in one line, without the features that it does not use."""
    if isinstance(part, dict):
        return " ".join(f"{key}={describe(value)}" for key, value in part.items() if value)
    return f"[{', '.join(map(describe, part))}]" if isinstance(part, list) else str(part)


def hooks_of(plan):
    """The kinds of all the hooks in a plan."""
    return {
        *plan["spec_hooks"],
        *(kind for call in plan["calls"] for kind in call.get("hooks", ())),
    }


def _drop(items, *unwanted):
    items[:] = [item for item in items if item not in unwanted]


def _avoid_errors(plan, dice):
    """Takes out the combinations that 2.15 is known to refuse, since they end a program early."""
    calls, fields = plan["calls"], set(plan["scaffold"])
    if plan["strategy"] and plan["input"] in ("tensors", "constants", "numpy"):
        plan["input"] = dice.choice(["endless", "finite"])
    if plan["strategy"] in ("mirrored", "central_storage"):
        if plan["variable"] in ("reference", "partitioned"):
            plan["variable"] = "resource"
        _drop(plan["extra_state"], "mutable_table", "average")
    if plan["strategy"]:
        _drop(plan["scaffold"], "init_feed_dict")
    if plan["saver"] not in (None, "collection"):  # That hook looks in the collection alone.
        for hooks in (plan["spec_hooks"], *(call.get("hooks", []) for call in calls)):
            _drop(hooks, "checkpoint_saver")
    if calls[0]["call"] == "export":
        calls.insert(0, _train(dice))
    # The early stopping hook adds a variable, after the model has made its own ops.
    sees_late_variables = not (plan["saver"] or fields & {"init_op", "init_feed_dict"})
    for index, call in enumerate(calls):
        if index or not sees_late_variables:
            _drop(call.get("hooks", []), "early_stopping")
        if plan["saver"] or "init_fn" in fields:
            _drop(call.get("hooks", []), "in_memory_evaluator")
        if "feed" in plan["spec_hooks"]:
            _drop(call.get("hooks", []), "feed")
        if call.get("keys") == ["absent"]:
            call["keys"] = None


def _keep_speed_comparable(plan):
    """Takes out the speed options that `docs/performance.md` says would change the result."""
    speed = dict(plan["speed"] or {})
    if hooks_of(plan) & {"stop_request", "early_stopping", "in_memory_evaluator"}:
        speed.pop("steps_per_execution", None)  # These hooks count calls, and not steps.
    if plan["variable"] == "half":
        speed.pop("jit_compile", None)  # XLA rounds in other places.
    plan["speed"] = speed or None


def _calls(dice):
    first = [_train] if dice.random() < 0.85 else []
    later = [_train, _train, _evaluate, _evaluate, _predict, _export, _train_and_evaluate, _reopen]
    return [make(dice) for make in first + dice.choices(later, k=dice.randint(1, 2))]


def _train(dice):
    limit = dice.choice(
        [{"steps": 1}, {"steps": 3}, {"steps": 4}, {"max_steps": 3}, {"max_steps": 7}]
    )
    hooks = dice.some(0.08, HOOKS + TRAINING_HOOKS)
    return {"call": "train", **limit, "hooks": hooks, "listener": dice.maybe(0.25, ["log", "stop"])}


def _evaluate(dice):
    return {
        "call": "evaluate",
        "steps": dice.choice([1, 2, 9]),
        "name": dice.maybe(0.3, ["held_out"]),
        "checkpoint": dice.maybe(0.25, ["oldest"]),
        "hooks": dice.some(0.1, HOOKS),
    }


def _predict(dice):
    return {
        "call": "predict",
        "keys": dice.maybe(0.3, [["output"], "output", ["absent"]]),
        "single": dice.random() < 0.7,
        "checkpoint": dice.maybe(0.25, ["oldest"]),
        "hooks": dice.some(0.1, HOOKS),
    }


def _export(dice):
    return {"call": "export", "all_modes": dice.random() < 0.3}


def _train_and_evaluate(dice):
    return {
        "call": "train_and_evaluate",
        "max_steps": dice.choice([2, 5]),
        "exporter": dice.maybe(0.4, ["latest", "final", "best"]),
        "hooks": dice.some(0.08, HOOKS),
    }


def _reopen(dice):
    """A new Estimator on the same folder, which then trains."""
    return {**_train(dice), "call": "reopen"}
