"""Puts back what Python has removed since 3.7 and programs of that time use."""

import collections
import collections.abc
import functools
import gc
import math
import sys
import time
from collections.abc import Callable
from typing import Any

from ..import_hooks import after_import

ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def getargspec(func: Callable[..., Any]) -> ArgSpec:
    """`inspect.getargspec`, which Python 3.11 removed."""
    return ArgSpec(*sys.modules["inspect"].getfullargspec(func)[:4])


def _children(element: Any) -> list:
    return list(element)


_ABSTRACT_CLASSES = """Awaitable Callable Collection Container Coroutine Generator Hashable
    ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping MutableSequence
    MutableSet Reversible Sequence Set Sized ValuesView"""

# For each module, or class in a module, the names that it lost. A string is the name that the same
# thing has there today.
REMOVED: dict[str, dict[str, Any]] = {
    "array:array": {"fromstring": "frombytes", "tostring": "tobytes"},
    "base64": {"decodestring": "decodebytes", "encodestring": "encodebytes"},
    "collections": {name: getattr(collections.abc, name) for name in _ABSTRACT_CLASSES.split()},
    "configparser": {"SafeConfigParser": "ConfigParser"},
    "configparser:RawConfigParser": {"readfp": "read_file"},
    "fractions": {"gcd": math.gcd},
    "inspect": {"ArgSpec": ArgSpec, "getargspec": getargspec},
    "threading:Thread": {"isAlive": "is_alive"},
    "time": {"clock": time.process_time},
    "unittest:TestCase": {
        "assertEquals": "assertEqual",
        "assertNotEquals": "assertNotEqual",
        "assertAlmostEquals": "assertAlmostEqual",
        "assertRaisesRegexp": "assertRaisesRegex",
        "assertRegexpMatches": "assertRegex",
    },
    "xml.etree.ElementTree:Element": {"getchildren": _children, "getiterator": "iter"},
    "xml.etree.ElementTree:ElementTree": {"getiterator": "iter"},
}


def add_missing(owner: object, names: dict[str, Any]) -> None:
    """Gives a module or class those of `names` that it lacks. See `REMOVED` for the values."""
    for name, value in names.items():
        if name not in vars(owner):
            put_back(owner, name, value)


def put_back(owner: object, name: str, value: object) -> None:
    """Sets a name of a module or class, whatever it has under that name now."""
    if isinstance(value, str):
        value = getattr(owner, value)
    try:
        setattr(owner, name, value)
    except TypeError:
        import ctypes

        # A class written in C refuses `setattr`, so this writes to the dict behind its `vars`.
        (members,) = gc.get_referents(vars(owner))
        members[name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _restore_names(place: str) -> None:
    module, _, class_name = place.partition(":")
    owner = getattr(sys.modules[module], class_name) if class_name else sys.modules[module]
    add_missing(owner, REMOVED[place])


def _restore_random_arguments() -> None:
    """Has `random` take sets and whole floats, as in `sample({1, 2}, 1)` and `randint(0, 1e9)`."""
    random: Any = sys.modules["random"]
    new_sample = random.Random.sample

    @functools.wraps(new_sample)
    def sample(self: Any, population: Any, k: int, **options: Any) -> list:
        is_set = isinstance(population, collections.abc.Set)
        return new_sample(self, tuple(population) if is_set else population, k, **options)

    def taking_whole_floats(method: Callable[..., int]) -> Callable[..., int]:
        @functools.wraps(method)
        def draw(self: Any, *limits: Any, **named: Any) -> int:
            whole = [int(x) if isinstance(x, float) and x.is_integer() else x for x in limits]
            return method(self, *whole, **named)

        return draw

    methods = {
        "sample": sample,
        "randrange": taking_whole_floats(random.Random.randrange),
        # From Python 3.14 on, `randint` no longer goes through `randrange`.
        "randint": taking_whole_floats(random.Random.randint),
    }
    # The module's functions are methods of one hidden instance, bound before this change.
    generator = random.sample.__self__
    for name, method in methods.items():
        setattr(random.Random, name, method)
        setattr(random, name, getattr(generator, name))


def _restore_json_encoding() -> None:
    """Has `json.loads`, and so `json.load`, take the `encoding` that Python 3.8 ignored."""
    json: Any = sys.modules["json"]
    new_loads = json.loads

    @functools.wraps(new_loads)
    def loads(*args: Any, encoding: str | None = None, **options: Any) -> Any:
        return new_loads(*args, **options)

    json.loads = loads


@functools.cache
def restore() -> None:
    """Has each module get its old names when it is imported. A second call does nothing."""
    for place in REMOVED:
        after_import(place.partition(":")[0], functools.partial(_restore_names, place))
    after_import("json", _restore_json_encoding)
    if sys.version_info >= (3, 11):
        after_import("random", _restore_random_arguments)
