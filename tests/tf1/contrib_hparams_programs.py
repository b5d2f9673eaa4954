"""`tf.contrib.training.HParams`, on TensorFlow 1.15 and here."""

import copy
import pickle

import numpy as np
import tensorflow as tf

from tests.reference.tf1_suite import Tf1Suite

suite = Tf1Suite("contrib_hparams")


def example():
    return tf.contrib.training.HParams(
        n=1, x=0.5, flag=True, s="a", none=None, ns=[1, 2], xs=(0.5, 1.0), ss=["a"], flags=[True]
    )


def outcome(action):
    """What an action returns or changes, as text so that types count, or the type of its error."""
    hparams = example()
    try:
        result = action(hparams)
    except Exception as error:
        return type(error).__name__
    if result is not None and result is not hparams:
        return repr(result)
    before = example().values()
    return repr({k: v for k, v in hparams.values().items() if repr(v) != repr(before.get(k))})


TEXTS = """n=3|n=-3,x=1|n=3.0|n=1e2|n=|n= 4 , x = 2|n=3,| n=3|n=3, x=2|n=3,,x=2|n=3,n=4|n|=3|m=3
x=1e-3|x=inf|x=abc|flag=false|flag=False|flag=FALSE|flag=0|flag=2|flag=no|flag=|s=|s=b c
s= b |s=b=c|s=/a/b:c|s=a[1]|s=[a]|s="q"|s=a]|s=,n=2|none=1|none=|ns=[3,4,5]|ns=[3 4]|ns=[3, 4] ,n=2
ns=[3],n=2|ns=[]|ns=3|ns=[3,,4]|ns=[1.5]|ns=[3|ns[0]=5|ns[0]=5,ns[0]=6|ns=[1],ns[0]=2
ns[0]=[1]|n[0]=1|n=[1]|xs=[1,2]
ss=[b,c d]|flags=[true,0]|ns=[3]n=2|1n=2|n=1_0|n=2\t,\tx=3|""".replace("\n", "|").split("|")


@suite.program()
def parse(_):
    return {text: outcome(lambda h, text=text: h.parse(text)) for text in TEXTS}


@suite.program()
def parse_values(_):
    types = {"n": int, "ns": int, "a.b": float, "s": str}
    return {
        text: outcome(lambda _, text=text: tf.contrib.training.parse_values(text, types, True))
        for text in ["ns[1]=3,ns[4]=5", "ns[1]=3,ns=2", "m=3,n=2", "a.b=2", "n=[1,2]", "m[0]=[1]"]
    }


VALUES = [2, 2.0, 2.5, True, "b", "2", b"b", None, [3], (3,), [], [2.5], ["b"], {1: 2}]
VALUES += [np.int64(2), np.float32(2.5), np.bool_(True)]


def _set(hparams, name, value):
    hparams.set_hparam(name, value)
    stored = getattr(hparams, name)
    return type(stored).__name__.rstrip("_") + " " + str(stored)


@suite.program()
def set_hparam(_):
    return {
        name: [outcome(lambda h, n=name, v=value: _set(h, n, v)) for value in VALUES]
        for name in [*example().values(), "unknown"]
    }


@suite.program()
def methods(_):
    def added(name, value):
        return lambda h: h.add_hparam(name, value)

    actions = {
        "add": added("m", 2),
        "add again": added("n", 2),
        "add over None": added("none", 2),
        "add a method's name": added("parse", 2),
        "add an empty list": added("m", []),
        "add a dict": lambda h: (h.add_hparam("m", {"a": 1}), h.set_hparam("m", {"b": 2}))[1],
        "add a function": lambda h: (h.add_hparam("m", len), h.set_hparam("m", abs))[1],
        "function in JSON": lambda h: (h.add_hparam("m", len), h.to_json(sort_keys=True))[1],
        "nested in JSON": lambda h: (h.add_hparam("m", example()), h.to_json())[1],
        "delete": lambda h: (h.del_hparam("n"), h.del_hparam("m"), "n" in h, hasattr(h, "n")),
        "plain attribute": lambda h: (setattr(h, "m", 1), "m" in h, h.get("m"), "m" in h.values()),
        "assign": lambda h: setattr(h, "n", "any"),
        "get": lambda h: (h.get("n"), h.get("m"), h.get("m", 3), h.get("x", 1), h.get("ns", [1])),
        "get, wrong type": lambda h: h.get("n", "a"),
        "get, list for scalar": lambda h: h.get("n", [1]),
        "get, scalar for list": lambda h: h.get("ns", 1),
        "get None": lambda h: [h.get("none", 1)],
        "json": lambda h: h.to_json(),
        "json, indented": lambda h: h.to_json(indent=1, separators=(",", ":"), sort_keys=True),
        "parse_json": lambda h: h.parse_json('{"x": 2, "xs": [1], "s": "z"}'),
        "parse_json, unknown": lambda h: h.parse_json('{"m": 2}'),
        "parse_json, broken": lambda h: h.parse_json("{"),
        "override": lambda h: h.override_from_dict({"n": 5}),
        "set_from_map": lambda h: h.set_from_map({"n": 5}),
        "text": lambda h: (str(h), repr(h)),
        "structure": lambda h: (h.set_model_structure("a"), h.get_model_structure()),
        "copies": lambda h: (copy.deepcopy(h).values(), pickle.loads(pickle.dumps(h)).values()),
        "attributes": lambda h: sorted(vars(h)),
        "types": lambda h: h._hparam_types,
    }
    return {name: outcome(action) for name, action in actions.items()}
