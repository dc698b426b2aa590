"""The registries: which plug-ins and suites exist, and loading one by name."""

import dataclasses
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import inspect
import sys
import tomllib
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, dataclass_transform

from oodometer.errors import PLUGIN_ERRORS, InputError, unknown
from oodometer.hashing import digest
from oodometer.registry import sources
from oodometer.registry.contracts import Corruption, Dataset, Extractor, Scorer
from oodometer.registry.monitor_contract import Monitor
from oodometer.registry.scan import Parameter, PluginEntry, scan

ENTRY_POINT_GROUP = "oodometer.plugins"
CONTRACTS: dict[str, type] = {
    "dataset": Dataset,
    "extractor": Extractor,
    "scorer": Scorer,
    "corruption": Corruption,
    "monitor": Monitor,
}
KINDS = ("suite", *CONTRACTS)
_BUILT_IN = ("oodometer.baselines", "oodometer.corruptions", "oodometer.data")
_BUILT_IN_SUITES = Path(__file__).parents[1] / "benchmark" / "suites"

_loaded: dict[tuple[str, str], tuple[PluginEntry, type]] = {}


def entries(kind: str) -> dict[str, PluginEntry]:
    """List every known plug-in of one kind, without importing any.

    Args:
        kind: `suite`, `dataset`, `extractor`, `scorer`, `corruption` or `monitor`.

    Returns:
        The summary, citation and parameters of each plug-in, by name.

    Example:
        ```python
        print(oodometer.entries("scorer")["knn"].summary)
        ```
    """
    found = {key: entry for key, (entry, _) in _loaded.items()} | _installed()
    return {name: found[of, name] for of, name in sorted(found) if of == kind}


def find(kind: str, name: str) -> PluginEntry:
    """Look up a plug-in by name, or raise an `InputError` that suggests the nearest name."""
    known = entries(kind)
    if name not in known:
        raise InputError(unknown(kind, name, known))
    return known[name]


def load(entry: PluginEntry) -> type:
    """Import a plug-in's module, and return its class."""
    key = entry.kind, entry.name
    if key not in _loaded:
        with _importing(entry.path):
            importlib.import_module(entry.module)
    if key not in _loaded:
        raise InputError(f"{entry.path}: importing it did not register {entry.name!r}")
    return _loaded[key][1]


def load_file(path: Path) -> None:
    """Run a plug-in file, replacing whatever an earlier version of it registered."""
    if not path.is_file():
        raise InputError(f"{path}: no such plug-in file")
    path = path.resolve()
    unload_file(path)
    run_file(path)
    if not any(entry.path == path for entry, _ in _loaded.values()):
        raise InputError(f"{path}: defines no plug-in; decorate a class with @scorer or the like")


def unload_file(path: Path) -> None:
    """Forget the plug-ins that a file registered."""
    for key in [key for key, (entry, _) in _loaded.items() if entry.path == path]:
        del _loaded[key]


def run_file(path: Path) -> types.ModuleType:
    """Run a user's Python file as a module that may import its neighbours."""
    path = path.resolve()
    name = f"oodometer_plugin_{digest(str(path))[:12]}"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader))
    module.__file__ = str(path)
    sys.modules[name] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    with _importing(path):
        # Compiled from the very bytes that are digested: a .pyc can miss a quick edit.
        exec(compile(sources.reread(path), path, "exec"), module.__dict__)
    return module


@contextmanager
def _importing(path: Path | None) -> Iterator[None]:
    """Turn an error in a file that is being imported into a message with its line."""
    try:
        yield
    except InputError:
        raise
    except PLUGIN_ERRORS as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        where = f"{path}{lines[-1] if lines else ''}"
        raise InputError(f"{where}: {type(error).__name__}: {error}") from error


@cache
def _installed() -> dict[tuple[str, str], PluginEntry]:
    modules: dict[str, Path] = {}
    suites = sorted(_BUILT_IN_SUITES.glob("*.toml"))
    for name in _BUILT_IN:
        modules |= _modules(name)
    found = list(scan(modules))
    for point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        modules = _modules(point.module)
        found += scan(modules)
        if (root := modules.get(point.module)) and root.name == "__init__.py":
            suites += sorted(root.parent.glob("suites/*.toml"))
    installed: dict[tuple[str, str], PluginEntry] = {}
    for entry in [*found, *map(_suite_entry, suites)]:
        if installed.setdefault((entry.kind, entry.name), entry) != entry:
            raise _duplicate(entry, installed[entry.kind, entry.name])
    return installed


def _modules(name: str) -> dict[str, Path]:
    """The source files of a module, or of a package and all below it."""
    path = sources.locate(name)
    if path is None:
        raise InputError(f"the entry point group {ENTRY_POINT_GROUP} names {name!r}: not found")
    if path.name != "__init__.py":
        return {name: path}
    modules = {}
    for file in sorted(path.parent.rglob("*.py")):
        parts = file.relative_to(path.parent).with_suffix("").parts
        modules[".".join([name, *parts]).removesuffix(".__init__")] = file
    return modules


def _suite_entry(path: Path) -> PluginEntry:
    try:
        suite = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    summary, citation = suite.get("description", ""), suite.get("citation", "")
    return PluginEntry("suite", suite.get("name", path.stem), summary, citation, (), path)


def _duplicate(entry: PluginEntry, other: PluginEntry) -> InputError:
    return InputError(
        f"{entry.path or entry.module}: the {entry.kind} name {entry.name!r} is taken by "
        f"{other.path or other.module}"
    )


def _register[T](kind: str, name: str, citation: str) -> Callable[[type[T]], type[T]]:
    if not isinstance(name, str) or not name.strip() or ":" in name:
        raise TypeError(f'write @{kind}("name", citation="..."), with no colon in the name')

    def decorate(cls: type[T]) -> type[T]:
        if not issubclass(cls, CONTRACTS[kind]):
            raise TypeError(f"{cls.__name__} must subclass oodometer.{CONTRACTS[kind].__name__}")
        if missing := sorted(getattr(cls, "__abstractmethods__", ())):
            raise TypeError(f"{cls.__name__} lacks the method {', '.join(missing)}")
        summary = inspect.cleandoc(cls.__doc__ or "").partition("\n")[0]
        for each in reversed(cls.__mro__):  # parameters may come from a shared base class
            below_contract = CONTRACTS[kind] in each.__mro__[1:]
            if below_contract and "__dataclass_fields__" not in vars(each):
                dataclasses.dataclass(each, kw_only=True, eq=False)
        file = getattr(sys.modules.get(cls.__module__), "__file__", None)
        path = Path(file).resolve() if file else None
        entry = PluginEntry(kind, name, summary, citation, _parameters(cls), path, cls.__module__)
        other, other_class = _loaded.get((kind, name), (_installed().get((kind, name)), cls))
        # Running a notebook cell again defines the same class again, which is no clash.
        if other and (other.path != path or other_class.__qualname__ != cls.__qualname__):
            raise _duplicate(entry, other)
        _loaded[kind, name] = entry, cls
        sources.remember(path)
        return cls

    return decorate


def _parameters(cls: Any) -> tuple[Parameter, ...]:
    return tuple(
        Parameter(
            field.name,
            inspect.formatannotation(field.type),
            None if field.default is dataclasses.MISSING else repr(field.default),
        )
        for field in dataclasses.fields(cls)
    )


@dataclass_transform(kw_only_default=True, eq_default=False)
def dataset[T](name: str, *, citation: str = "") -> Callable[[type[T]], type[T]]:
    """Register a `Dataset` subclass.

    Args:
        name: The name by which suites and the command line ask for it.
        citation: The work to cite for it, as text or as a whole BibTeX entry.

    Returns:
        A class decorator. It makes the class's annotated attributes its parameters.

    Example:
        ```python
        @dataset("stack", citation="Doe 2027")
        class Stack(Dataset): ...
        ```
    """
    return _register("dataset", name, citation)


@dataclass_transform(kw_only_default=True, eq_default=False)
def extractor[T](name: str, *, citation: str = "") -> Callable[[type[T]], type[T]]:
    """Register an `Extractor` subclass.

    Args:
        name: The name by which suites and the command line ask for it.
        citation: The work to cite for it, as text or as a whole BibTeX entry.

    Returns:
        A class decorator. It makes the class's annotated attributes its parameters.

    Example:
        ```python
        @extractor("row-means", citation="Doe 2027")
        class RowMeans(Extractor): ...
        ```
    """
    return _register("extractor", name, citation)


@dataclass_transform(kw_only_default=True, eq_default=False)
def scorer[T](name: str, *, citation: str = "") -> Callable[[type[T]], type[T]]:
    """Register a `Scorer` subclass.

    Args:
        name: The name by which suites and the command line ask for it.
        citation: The work to cite for it, as text or as a whole BibTeX entry.

    Returns:
        A class decorator. It makes the class's annotated attributes its parameters.

    Example:
        ```python
        @scorer("median", citation="Doe 2027")
        class Median(Scorer): ...
        ```
    """
    return _register("scorer", name, citation)


@dataclass_transform(kw_only_default=True, eq_default=False)
def corruption[T](name: str, *, citation: str = "") -> Callable[[type[T]], type[T]]:
    """Register a `Corruption` subclass.

    Args:
        name: The name by which suites and the command line ask for it.
        citation: The work to cite for it, as text or as a whole BibTeX entry.

    Returns:
        A class decorator. It makes the class's annotated attributes its parameters.

    Example:
        ```python
        @corruption("darker", citation="Doe 2027")
        class Darker(Corruption): ...
        ```
    """
    return _register("corruption", name, citation)


@dataclass_transform(kw_only_default=True, eq_default=False)
def monitor[T](name: str, *, citation: str = "") -> Callable[[type[T]], type[T]]:
    """Register a `Monitor` subclass.

    Args:
        name: The name by which suites and the command line ask for it.
        citation: The work to cite for it, as text or as a whole BibTeX entry.

    Returns:
        A class decorator. It makes the class's annotated attributes its parameters.

    Example:
        ```python
        @monitor("daily-mean", citation="Doe 2027")
        class DailyMean(Monitor): ...
        ```
    """
    return _register("monitor", name, citation)
