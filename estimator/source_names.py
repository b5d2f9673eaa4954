"""Finds the imported names that Python source uses, without running it."""

import ast
import dataclasses
import warnings

# A `try` that handles one of these expects a name to be missing.
_MISSING_NAME_ERRORS = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_MISSING_NAME_ERRORS |= {"Exception", "BaseException"}


@dataclasses.dataclass(frozen=True)
class Use:
    """One place where source names something that it imported.

    Attributes:
        path: The full name. After `import tensorflow as tf`, `tf.nn.relu` is `tensorflow.nn.relu`.
        line: The line number.
        is_import: Whether the place is an import statement.
        is_guarded: Whether the source expects that the name may be missing: the place is in a `try`
            that handles that, or under a test of a version or of `hasattr`.
        keywords: The names of the keyword arguments, if the place is a call.
    """

    path: str
    line: int
    is_import: bool = False
    is_guarded: bool = False
    keywords: tuple[str, ...] = ()


def imported_names(source: bytes, package: str = "") -> list[Use]:
    """The uses of imported names in a file's contents.

    Args:
        source: The bytes of the file.
        package: The package that holds the file, for its relative imports.

    Raises:
        SyntaxError: This Python cannot parse the source.
    """
    return read_names(source, package).uses


def read_names(source: bytes, package: str = "") -> "SourceNames":
    """Like `imported_names`, but also gives the names that the file binds."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Old source is full of invalid escape sequences.
        tree = ast.parse(source)
    names = SourceNames(package)
    names.visit(tree)
    return names


class SourceNames(ast.NodeVisitor):
    """Walks a file in order, and follows its imports and aliases such as `slim = tf.contrib.slim`.

    Attributes:
        uses: The uses found.
        bound: The full name that each of the file's names stands for.
        starred: The modules from which the file imports `*`.
    """

    def __init__(self, package: str) -> None:
        self.uses: list[Use] = []
        self.bound: dict[str, str] = {}
        self.starred: list[str] = []
        self._package = package
        self._is_guarded = False

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            root = alias.name.partition(".")[0]
            self._bind(alias.asname or root, alias.name if alias.asname else root)
            self._record(alias.name, node, is_import=True)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        parts = self._package.split(".")
        above = parts[: len(parts) - node.level + 1] if node.level else []
        module = ".".join(filter(None, [*above, node.module]))
        for alias in node.names:
            if alias.name == "*":
                self.starred.append(module)
                self._record(module, node, is_import=True)
            else:
                path = f"{module}.{alias.name}".lstrip(".")
                self._bind(alias.asname or alias.name, path)
                self._record(path, alias, is_import=True)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        path = self._path_of(node.value)
        for target in node.targets:
            if isinstance(target, ast.Name) and path:
                self._bind(target.id, path)
            else:
                self.visit(target)

    def visit_Name(self, node: ast.Name) -> None:
        # A fallback such as `except ImportError: horovod = None` leaves the import in force.
        if isinstance(node.ctx, ast.Store) and not self._is_guarded:
            self.bound.pop(node.id, None)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if isinstance(node.ctx, ast.Load) and (path := self._path_of(node)):
            self._record(path, node)
        else:
            self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> None:
        if path := self._path_of(node.func):
            keywords = tuple(keyword.arg for keyword in node.keywords if keyword.arg)
            self.uses.append(Use(path, node.func.lineno, False, self._is_guarded, keywords))
        else:
            self.visit(node.func)
        for argument in [*node.args, *node.keywords]:
            self.visit(argument)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> None:
        """Keeps a function's parameters and local names from leaking out of it."""
        outer = self.bound
        parameters = {item.arg for item in ast.walk(node.args) if isinstance(item, ast.arg)}
        self.visit(node.args)
        self.bound = {name: path for name, path in outer.items() if name not in parameters}
        body = [node.body] if isinstance(node, ast.Lambda) else node.decorator_list + node.body
        for child in body:
            self.visit(child)
        self.bound = outer

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def visit_Try(self, node: ast.Try) -> None:
        handled = {
            getattr(item, "id", None)
            for handler in node.handlers
            for item in ast.walk(handler.type or ast.Name("BaseException"))
        }
        expects_missing = bool(handled & _MISSING_NAME_ERRORS)
        self._visit_all([*node.body, *node.handlers, *node.orelse], expects_missing)
        self._visit_all(node.finalbody, False)

    def visit_If(self, node: ast.If | ast.IfExp) -> None:
        words = [getattr(item, "id", getattr(item, "attr", "")) for item in ast.walk(node.test)]
        is_probe = any(word == "hasattr" or "version" in word.lower() for word in words)
        self._visit_all(list(ast.iter_child_nodes(node)), is_probe)

    visit_IfExp = visit_If

    def visit_Constant(self, node: ast.Constant) -> None:
        """Passes over a constant faster than the base class does."""

    def _visit_all(self, nodes: list, is_guarded: bool) -> None:
        outer = self._is_guarded
        self._is_guarded = outer or is_guarded
        for node in nodes:
            self.visit(node)
        self._is_guarded = outer

    def _bind(self, name: str, path: str) -> None:
        self.bound[name] = path

    def _record(
        self, path: str, node: ast.stmt | ast.expr | ast.alias, is_import: bool = False
    ) -> None:
        self.uses.append(Use(path, node.lineno, is_import, self._is_guarded))

    def _path_of(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name):
            return self.bound.get(node.id)
        if isinstance(node, ast.Attribute) and (owner := self._path_of(node.value)):
            return f"{owner}.{node.attr}"
        return None
