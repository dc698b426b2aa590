"""Digests of the code that a stage runs, for cache keys.

A file's digest covers everything that it imports, at any depth and inside functions too: the
project's and the plug-in's own modules by their source, installed libraries by their version.
Comments, docstrings and layout are left out, so that better wording doesn't retrain a network.
"""

import ast
import importlib.metadata
import importlib.util
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from oodometer.hashing import digest

# Most numbers depend on these through other libraries, whether or not a file imports them.
_NUMERICAL = ("numpy", "scipy", "torch", "torchvision", "simpleitk", "pillow")
_DISTRIBUTIONS = {
    "PIL": ["pillow"],
    "sklearn": ["scikit-learn"],
    "faiss": ["faiss-cpu", "faiss-gpu", "faiss"],
}
_PROJECT = Path(__file__).resolve().parents[1]

_first_seen: dict[Path, bytes] = {}
"""The source of each file as it was when this process ran it."""


def reread(path: Path) -> bytes:
    """The source of a file that the caller is about to run afresh."""
    _first_seen[path] = path.read_bytes()
    return _first_seen[path]


def remember(path: Path | None) -> None:
    """Note the source of a file that has just been imported, to notice a later edit."""
    if path is not None and path.is_file():
        _first_seen.setdefault(path, path.read_bytes())


def code_digest(path: Path | None) -> str:
    """The digest of a source file and all that it imports.

    Where the running code can't be known (a notebook cell, a module edited since this process
    first saw it), the digest is random: a needless recomputation is better than a stale hit.
    """
    if path is None or not path.is_file():
        return uuid.uuid4().hex
    files, libraries = _closure(path.resolve())
    now = [_meaning(source) for source in files.values()]
    if now != [_meaning(_first_seen.setdefault(file, source)) for file, source in files.items()]:
        return uuid.uuid4().hex
    return digest(now, libraries)


def own_source_digest(path: Path | None) -> str:
    """The digest of a plug-in's file and of the neighbours that it imports.

    It leaves out Oodometer's other modules and all libraries, so it is the same on any machine.
    """
    if path is None or not path.is_file():
        return ""
    return digest([_meaning(each) for each in neighbours(path).values() or [path.read_bytes()]])


def library_versions(path: Path | None) -> dict[str, str]:
    """The installed libraries that a source file relies on."""
    return _closure(path.resolve())[1] if path and path.is_file() else {}


def neighbours(path: Path) -> dict[Path, bytes]:
    """A file and what it imports from its own folder, by their paths within that."""
    folder, files = path.resolve().parent, _closure(path.resolve())[0]
    own = (file for file in files if file.is_relative_to(folder))
    return {file.relative_to(folder): files[file] for file in own if _PROJECT not in file.parents}


def locate(module: str, beside: Path | None = None) -> Path | None:
    """The source file of a module, found without importing it or its parents."""
    top, *rest = module.split(".")
    if beside is None:
        try:
            spec = importlib.util.find_spec(top)
        except ValueError:  # a module that was made at run time, such as __main__
            return None
        if spec is None:
            return None
        if not spec.submodule_search_locations:
            return Path(spec.origin).resolve() if spec.origin and not rest else None
        base = Path(next(iter(spec.submodule_search_locations)))
    else:
        base = beside / top
    base = base.joinpath(*rest)
    candidates = base / "__init__.py", base.with_name(f"{base.name}.py")
    return next((file.resolve() for file in candidates if file.is_file()), None)


def _closure(start: Path) -> tuple[dict[Path, bytes], dict[str, str]]:
    """The source of each file that `start` imports at any depth, and each library's version."""
    own = [_PROJECT, *(folder for folder in start.parents if (folder / "__init__.py").is_file())]
    files: dict[Path, bytes] = {}
    libraries = set(_NUMERICAL)
    waiting, seen = [start], set[tuple[str, Path | None]]()
    while waiting:
        if (path := waiting.pop()) in files:
            continue
        files[path] = path.read_bytes()
        for level, module in _parsed(files[path])[1]:
            top = module.partition(".")[0]
            place = module, path.parents[level - 1] if level else None
            if place in seen or (level == 0 and top in sys.stdlib_module_names):
                continue
            seen.add(place)
            if (file := locate(*place)) is None:
                continue
            installed = {"site-packages", "dist-packages"} & set(file.parts)
            if installed and not any(map(file.is_relative_to, own)) and _version(top):
                libraries.add(top)
            else:
                waiting.append(file)
    return files, {name: _version(name) for name in sorted(libraries)}


@cache
def _parsed(source: bytes) -> tuple[str, list[tuple[int, str]]]:
    """The digest of a source's syntax, and each module that it imports with its leading dots."""
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # such as a compiled extension module
        return digest(source), []
    # Code that reads a docstring, say as a prompt, depends on its words.
    keep_docstrings = b"__doc__" in source or b"getdoc" in source
    return digest(_syntax(tree, keep_docstrings)), sorted(set(_imports_below(tree)))


def _meaning(source: bytes) -> str:
    return _parsed(source)[0]


def _syntax(tree: ast.AST, keep_docstrings: bool) -> str:
    """A syntax tree as text. Unlike that of `ast.dump`, it is the same in every Python version."""
    words: list[str] = []
    waiting: list[object] = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Constant):
            words.append(ascii(node.value))
        elif isinstance(node, ast.AST):
            words.append(type(node).__name__)
            waiting.append(")")
            for name in node._fields:
                value = getattr(node, name, None)
                if isinstance(value, list) and not keep_docstrings:
                    value = [each for each in value if not _is_docstring(each)]
                # Digests are stored, so a field that Python has added counts only where it is used.
                if value not in (None, []) and (value or name != "is_lazy"):
                    waiting += [value, name]
        elif isinstance(node, list):
            waiting += ["]", *node]
        else:
            words.append(str(node))
    return " ".join(words)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _imports_below(node: ast.AST) -> Iterator[tuple[int, str]]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        level = getattr(node, "level", 0)
        package = getattr(node, "module", None)
        for alias in node.names:
            parts = [*(package.split(".") if package else []), *alias.name.split(".")]
            yield from ((level, ".".join(parts[: end + 1])) for end in range(len(parts)))
        if level:
            yield level, "__init__"
    elif isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        for child in node.orelse:
            yield from _imports_below(child)
    elif not isinstance(node, ast.expr):
        for below in ast.iter_child_nodes(node):
            yield from _imports_below(below)


@cache
def _version(library: str) -> str:
    # The table of all distributions is slow to make, so it is the last resort.
    return _versions(_DISTRIBUTIONS.get(library, [library])) or _versions(
        _all_distributions().get(library, [])
    )


def _versions(names: list[str]) -> str:
    found = (importlib.metadata.distributions(name=name) for name in names)
    return " ".join(each.version for distributions in found for each in distributions)


_all_distributions = cache(importlib.metadata.packages_distributions)
