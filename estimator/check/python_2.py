"""Recognizes syntax and names that only Python 2, or an early Python 3, had."""

import re

_SYNTAX = re.compile(
    r"""
      \b(print|exec)(\s+[^\s(=]|\s*>>|["'])     # Statements that became functions.
    | \bexcept\b[^:]*,\s*\w+\s*:                # except Error, name:
    | \braise\s+[\w.]+\s*,                      # raise Error, "message"
    | `.+` | <> | \bur["']
    | \b\d+L\b | (?<![\w.])0\d+\b               # Long and octal numbers.
    | \blambda\s*\( | \bdef\s+\w+\((.*,\s*)?\(  # Tuples as parameters.
    """,
    re.VERBOSE,
)

BUILTINS = {
    "basestring": "str",
    "execfile": "runpy.run_path",
    "long": "int",
    "raw_input": "input",
    "reduce": "functools.reduce",
    "reload": "importlib.reload",
    "unichr": "chr",
    "unicode": "str",
    "xrange": "range",
}

METHODS = {
    "has_key": "the in operator",
    "iteritems": "items",
    "iterkeys": "keys",
    "itervalues": "values",
    "viewitems": "items",
    "viewkeys": "keys",
    "viewvalues": "values",
}

# Names that are gone from standard modules that still exist.
LIBRARY_NAMES = {
    "itertools.ifilter": "filter",
    "itertools.ifilterfalse": "itertools.filterfalse",
    "itertools.imap": "map",
    "itertools.izip": "zip",
    "itertools.izip_longest": "itertools.zip_longest",
    "os.getcwdu": "os.getcwd",
    "string.letters": "string.ascii_letters",
    "string.lowercase": "string.ascii_lowercase",
    "string.maketrans": "str.maketrans",
    "string.uppercase": "string.ascii_uppercase",
    "sys.maxint": "sys.maxsize",
    "sys.setdefaultencoding": "nothing, since the default is UTF-8",
    "urllib.quote": "urllib.parse.quote",
    "urllib.unquote": "urllib.parse.unquote",
    "urllib.urlencode": "urllib.parse.urlencode",
    "urllib.urlopen": "urllib.request.urlopen",
    "urllib.urlretrieve": "urllib.request.urlretrieve",
}

# Standard modules that Python 3, or one of its later releases, removed, and what replaces them.
MODULES = {
    "ConfigParser": "configparser",
    "HTMLParser": "html.parser",
    "Queue": "queue",
    "StringIO": "io",
    "__builtin__": "builtins",
    "cPickle": "pickle",
    "cStringIO": "io",
    "commands": "subprocess",
    "distutils": "the setuptools package, which provides it",
    "imghdr": "the standard-imghdr package, which provides it",
    "imp": "importlib",
    "pipes": "shlex",
    "urllib2": "urllib.request",
    "urlparse": "urllib.parse",
}


def is_python_2_syntax(error: SyntaxError) -> bool:
    """Whether the line that Python 3 could not parse was valid in Python 2."""
    return isinstance(error, TabError) or bool(_SYNTAX.search(error.text or ""))
