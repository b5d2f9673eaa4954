"""Finds the imported names that Python source uses, without running it."""

import ast
import dataclasses
import warnings
from collections.abc import Iterable

_MISSING_NAME_ERRORS = {"ImportError", "ModuleNotFoundError", "AttributeError", "NameError"}
_ALL_ERRORS = {"Exception", "BaseException"}
# An `if` that mentions one of these chooses between versions of Python or of a package.
_PROBES = {"hasattr", "__version__", "VERSION", "version_info", "PY2", "PY3", "LooseVersion"}
_PROBES |= {"hexversion", "python_version", "python_version_tuple"}
# A program that may import these in several ways still needs what it takes from them.
_NEVER_OPTIONAL = {"tensorflow", "tensorflow.compat.v1", "tensorflow.compat.v2", "numpy"}


@dataclasses.dataclass(frozen=True)
class Use:
    """One place where source names something that it imported.

    Attributes:
        path: The full name. After `import tensorflow as tf`, `tf.nn.relu` is `tensorflow.nn.relu`.
        line: The line number.
        is_guarded: Whether the source expects that the name may be missing: the place is in a `try`
            that handles that, or under a test of a version or of `hasattr`, or the name was
            imported in such a place.
        keywords: The names of the keyword arguments if the place is a call, and otherwise None.
    """

    path: str
    line: int
    is_guarded: bool = False
    keywords: tuple[str, ...] | None = None


class SourceNames(ast.NodeVisitor):
    """Walks a file in order, and follows its imports and aliases such as `slim = tf.contrib.slim`.

    Args:
        source: The bytes of the file.
        package: The package that holds the file, for its relative imports.

    Attributes:
        uses: The uses of imported names.
        free_uses: The uses of plain names that the file never binds, such as built-in ones.
        bound: The full name that each of the file's imported names stands for.
        defined: The names that the file binds in any other way, in any scope.
        assigned: The full names that the file assigns to, as in `tf.old_name = ...`.
        starred: The modules from which the file imports `*`.
        method_calls: The calls of methods on objects that are not imported, by the method's name.
        absolute_imports: The modules that the file's absolute imports name.

    Raises:
        SyntaxError: This Python cannot parse the source.
        RecursionError: The source is nested many hundreds of levels deep.
    """

    def __init__(self, source: bytes, package: str = "") -> None:
        self.uses: list[Use] = []
        self.bound: dict[str, str] = {}
        self.defined: set[str] = set()
        self.assigned: set[str] = set()
        self.starred: list[str] = []
        self.method_calls: list[Use] = []
        self.absolute_imports: set[str] = set()
        self._plain_uses: list[Use] = []
        self._optional_imports: set[str] = set()
        self._package = package
        self._is_guarded = False
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Old source is full of invalid escape sequences.
            self.visit(ast.parse(source))
        known = self.defined | self.bound.keys()
        self.free_uses = [use for use in self._plain_uses if use.path not in known]

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self.absolute_imports.add(alias.name)
            root = alias.name.partition(".")[0]
            self.bound[alias.asname or root] = alias.name if alias.asname else root
            self._record_import(alias.name, alias.lineno)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        parts = self._package.split(".")
        above = parts[: len(parts) - node.level + 1] if node.level else []
        module = ".".join(filter(None, [*above, node.module]))
        if not node.level:
            self.absolute_imports.add(module)
        for alias in node.names:
            if alias.name == "*":
                self.starred.append(module)
                self._record(module, node.lineno)
            else:
                path = f"{module}.{alias.name}".lstrip(".")
                self.bound[alias.asname or alias.name] = path
                self._record_import(path, alias.lineno)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        path = self._path_of(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name) and path:
                self.bound[target.id] = path
                if self._is_guarded and path not in _NEVER_OPTIONAL:
                    self._optional_imports.add(path)
            else:
                self.visit(target)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self.defined.add(node.id)
            # A fallback such as `except ImportError: horovod = None` leaves the import in force.
            if not self._is_guarded:
                self.bound.pop(node.id, None)
        elif node.id not in self.bound:
            self._plain_uses.append(Use(node.id, node.lineno, self._is_guarded))

    def visit_Attribute(self, node: ast.Attribute) -> None:
        path = self._path_of(node)
        if path is None:
            self.visit(node.value)
        elif isinstance(node.ctx, ast.Load):
            self._record(path, node.lineno)
        else:
            self.assigned.add(path)

    def visit_Call(self, node: ast.Call) -> None:
        if path := self._path_of(node.func):
            keywords = tuple(keyword.arg for keyword in node.keywords if keyword.arg)
            self._record(path, node.func.lineno, keywords)
        else:
            if isinstance(node.func, ast.Attribute):
                line = node.func.end_lineno or node.lineno
                self.method_calls.append(Use(node.func.attr, line, self._is_guarded))
            self.visit(node.func)
        self._visit_all([*node.args, *node.keywords])

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._visit_all(node.decorator_list)
        self.visit(ast.Name(node.name, ast.Store()))
        self._visit_scope(node.args, node.body)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self._visit_scope(node.args, [node.body])

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_all([*node.decorator_list, *node.bases])
        self.visit(ast.Name(node.name, ast.Store()))
        self._visit_scope(None, node.body)

    def visit_Try(self, node: ast.Try) -> None:
        handled = {
            getattr(item, "id", None)
            for handler in node.handlers
            for item in ast.walk(handler.type or ast.Name("BaseException"))
        }
        # Catching everything probes for a name only around a line or two, not around a program.
        is_short = (node.body[-1].end_lineno or 0) - node.lineno <= 3
        is_probe = bool(handled & _MISSING_NAME_ERRORS or (handled & _ALL_ERRORS and is_short))
        if all(isinstance(handler.body[-1], ast.Raise) for handler in node.handlers):
            is_probe = False  # The program does not go on without the name.
        before = dict(self.bound)
        self._visit_all(node.body, is_probe)
        preferred = dict(self.bound.items() - before.items())
        self._visit_all(node.handlers, is_probe)
        self.bound.update(preferred)  # A handler's import is only the second choice.
        self._visit_all(node.orelse, is_probe)
        self._visit_all(node.finalbody)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        words = {getattr(item, "id", getattr(item, "attr", "")) for item in ast.walk(node.test)}
        is_probe = bool(words & _PROBES) or {"sys", "version"} <= words
        self._visit_all(ast.iter_child_nodes(node), is_probe)

    visit_IfExp = visit_If

    def visit_BinOp(self, node: ast.BinOp) -> None:
        """Walks `a + b + ...` in a loop, since a generated table can outgrow the stack."""
        left: ast.expr = node
        operands = []
        while isinstance(left, ast.BinOp):
            operands.append(left.right)
            left = left.left
        self._visit_all([left, *reversed(operands)])

    def visit_Constant(self, node: ast.Constant) -> None:
        """Passes over a constant faster than the base class does."""

    def _visit_scope(self, arguments: ast.arguments | None, body: Iterable[ast.AST]) -> None:
        """Visits the body of a function or class, whose names do not outlive it."""
        outer, self.bound = self.bound, dict(self.bound)
        if arguments:
            self.visit(arguments)
            for item in ast.walk(arguments):
                if isinstance(item, ast.arg):
                    self.defined.add(item.arg)
                    self.bound.pop(item.arg, None)
        self._visit_all(body)
        self.bound = outer

    def _visit_all(self, nodes: Iterable[ast.AST], is_guarded: bool = False) -> None:
        outer = self._is_guarded
        self._is_guarded = outer or is_guarded
        for node in nodes:
            self.visit(node)
        self._is_guarded = outer

    def _record(self, path: str, line: int, keywords: tuple[str, ...] | None = None) -> None:
        is_optional = any(f"{path}.".startswith(f"{name}.") for name in self._optional_imports)
        self.uses.append(Use(path, line, self._is_guarded or is_optional, keywords))

    def _record_import(self, path: str, line: int) -> None:
        if not self._is_guarded:
            self._optional_imports.discard(path)
        elif path not in _NEVER_OPTIONAL:
            self._optional_imports.add(path)
        self._record(path, line)

    def _path_of(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name):
            return self.bound.get(node.id)
        if isinstance(node, ast.Attribute) and (owner := self._path_of(node.value)):
            return f"{owner}.{node.attr}"
        return None
