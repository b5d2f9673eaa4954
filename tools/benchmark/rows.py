"""What the benchmark measures, and the figures that it should reach."""

import dataclasses
import statistics

OURS, UPSTREAM, FLOOR, KERAS = "this package", "2.15.1", "floor", "Keras 3"
FUSED = "this package, fused"
BLOCKING = "this package, blocking"


@dataclasses.dataclass
class Peer:
    """A function with its arguments, and then what it measured."""

    work: str
    arguments: dict
    seconds: list = dataclasses.field(default_factory=list)
    megabytes: float = 0.0


@dataclasses.dataclass(frozen=True)
class Target:
    """Bounds the ratio of two peers' times, or of their peak memory."""

    words: str
    above: str
    below: str
    least: float = 0.0
    most: float = float("inf")
    memory: bool = False

    def ratio(self, peers):
        above, below = peers[self.above], peers[self.below]
        if self.memory:
            return above.megabytes / below.megabytes
        return statistics.median(a / b for a, b in zip(above.seconds, below.seconds, strict=True))


@dataclasses.dataclass(frozen=True)
class Row:
    title: str
    unit: str
    peers: dict
    targets: list
    turns: int = 21


def peer(work, **arguments):
    """`work` is `module.function`, or a function of `small_models.py`."""
    return Peer(work if "." in work else f"small_models.{work}", arguments)


def both(work, **arguments):
    return {OURS: peer(work, **arguments), UPSTREAM: peer(work, **arguments)}


def faster(times, than=UPSTREAM):
    return Target(f"speed over {than}", than, OURS, least=times)


def tenfold(what, count, cost, most, turns):
    peers = {f"{n:,} {what}": peer("whole_run", **{what: n}) for n in (10 * count, count)}
    growth = Target(f"growth of {cost}", *peers, most=most, memory=cost == "memory")
    return Row(f"Ten times the {what}", "run", peers, [growth], turns)


def compiled_encoder(title, times, **arguments):
    peers = both("encoder.train", steps=10, **arguments)
    peers[OURS].arguments["jit_compile"] = True
    return Row(title, "step", peers, [faster(times)], turns=15)


_LEAN = Target("memory over the floor's", OURS, FLOOR, most=1.1, memory=True)
_FUSED = {"steps": 2000, "steps_per_execution": 100, "jit_compile": True}
_TABLES = {f"{n:,} ids": peer("ranker.train", steps=20, buckets=n) for n in (1_000_000, 100_000)}

ROWS = {
    "ranker": Row(
        "Ranker",
        "step",
        {**both("ranker.train", steps=20), FLOOR: peer("ranker.floor", steps=20)},
        [faster(4)],
        turns=11,
    ),
    "start": Row(
        "Ranker, start-up",
        "run",
        {**both("ranker.start_up"), FLOOR: peer("ranker.start_up_floor")},
        [faster(3)],
        turns=3,
    ),
    "encoder": Row(
        "Encoder",
        "step",
        {**both("encoder.train", steps=10), FLOOR: peer("encoder.floor", steps=10)},
        [faster(1)],
        turns=15,
    ),
    "encoder_xla": compiled_encoder("Encoder, compiled", 1.6),
    "encoder_tf1": compiled_encoder("Encoder, v2 behavior off, compiled", 1.5, v2_behavior=False),
    "save": Row(
        "Save of 1 GiB, in the background",
        "save",
        {
            OURS: peer("saves.train", async_checkpoints=True),
            BLOCKING: peer("saves.train"),
            UPSTREAM: peer("saves.train"),
            FLOOR: peer("saves.floor"),
        },
        [
            faster(5),
            Target(f"a blocking save's speed over {UPSTREAM}", UPSTREAM, BLOCKING, least=1),
        ],
        turns=3,
    ),
    "small": Row(
        "Small MLP",
        "step",
        {
            **both("train", steps=1000),
            FLOOR: peer("floor", steps=1000),
            KERAS: peer("fit", steps=500),
        },
        [faster(2), Target("time over the floor's", OURS, FLOOR, most=1.15)],
    ),
    "hook": Row(
        "Small MLP, one idle hook", "step", both("train", steps=1000, hook=True), [faster(1.3)]
    ),
    "mirrored": Row(
        "Small MLP, mirrored", "step", both("train", steps=500, mirrored=True), [faster(1.5)]
    ),
    "fused": Row(
        "Small MLP, fused and compiled",
        "step",
        {
            OURS: peer("train", **_FUSED),
            UPSTREAM: peer("train", steps=1000),
            KERAS: peer("fit", **_FUSED),
        },
        [faster(3.5), faster(1, than=KERAS)],
    ),
    "synchronous": Row(
        "Small MLP, two synchronous workers",
        "step",
        {
            **both("clusters.synchronous", steps=200),
            FUSED: peer("clusters.synchronous", steps=200, steps_per_execution=100),
            FLOOR: peer("clusters.synchronous_floor", steps=100),
        },
        [faster(1.2), Target(f"fused steps' speed over {UPSTREAM}", UPSTREAM, FUSED, least=2)],
        turns=7,
    ),
    "server": Row(
        "Small MLP, chief and a parameter server",
        "step",
        {
            **both("clusters.parameter_server", steps=200),
            FLOOR: peer("clusters.parameter_server_floor", steps=100),
        },
        [faster(1.2)],
        turns=9,
    ),
    "medium": Row(
        "Medium MLP",
        "step",
        {
            **both("train", steps=200, model="medium"),
            FLOOR: peer("floor", steps=200, model="medium"),
            KERAS: peer("fit", steps=200, model="medium"),
        },
        [faster(1), _LEAN],
    ),
    "wide": Row(
        "Wide and deep",
        "step",
        {**both("train", steps=200, model="wide"), FLOOR: peer("floor", steps=200, model="wide")},
        [faster(1), _LEAN],
    ),
    "evaluate": Row("Evaluation", "batch", both("evaluate", steps=3000), [faster(1.5)]),
    "predict": Row("Bulk prediction", "batch", both("predict", steps=3000), [faster(1.5)]),
    "predictor": Row(
        "One example, predictor",
        "call",
        {OURS: peer("predict_one", calls=2000, warm=True), UPSTREAM: peer("predict_one", calls=3)},
        [faster(100)],
    ),
    "reuse": Row(
        "20 evaluations, reuse_graphs",
        "run",
        {OURS: peer("train_and_evaluate", reuse_graphs=True), UPSTREAM: peer("train_and_evaluate")},
        [faster(3)],
        turns=11,
    ),
    "tables": Row(
        "Ranker, ten times the ids",
        "step",
        _TABLES,
        [Target("growth of the step's time", *_TABLES, most=1.2)],
        turns=11,
    ),
    "steps": tenfold("steps", 2000, "memory", most=1.02, turns=1),
    "variables": tenfold("variables", 20, "start-up", most=10, turns=3),
}
