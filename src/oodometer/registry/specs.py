"""A plug-in with its parameters, which users write as `name` or `name:key=value,key=value`."""

import dataclasses
import re
import typing
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from oodometer.errors import PLUGIN_ERRORS, InputError, describe_error, unknown
from oodometer.hashing import digest, file_digest
from oodometer.registry import catalogue
from oodometer.registry.contracts import CodeFile
from oodometer.registry.scan import PluginEntry
from oodometer.registry.sources import code_digest, own_source_digest
from oodometer.registry.vocabulary import check_words

_GRID = re.compile(r"\{[^{}]*\|[^{}]*\}")


@dataclasses.dataclass(frozen=True)
class Spec:
    """A plug-in whose parameters have been checked, and which is ready to be created."""

    entry: PluginEntry
    cls: type
    values: dict[str, Any]
    """Every parameter, validated, defaults included."""
    parameters: dict[str, Any]
    """The same as JSON values. A file stands as `NAME@DIGEST`, never as its path."""
    label: str
    """The name of its row: the short name given with `as=`, or else `name:key=value,...`.

    Only parameters that differ from their defaults are listed, and a file stands as its name
    alone, so that a retrained network keeps its row.
    """
    full_label: str
    """As `label` without a short name, but each file stands as `NAME@DIGEST`."""
    code: str
    """The digest of the plug-in's source and of all that it imports, libraries included."""

    @property
    def key(self) -> str:
        """A digest of all that decides what the plug-in computes, for cache keys."""
        return digest(self.entry.kind, self.entry.name, self.parameters, self.code)

    @property
    def source_digest(self) -> str:
        """A digest of the plug-in's own source files, which is the same on any machine."""
        return own_source_digest(self.entry.path)

    @property
    def data_files(self) -> dict[str, Path]:
        """The files that its parameters name, without those that hold code, by parameter."""
        return self._files(code=False)

    @property
    def code_files(self) -> list[Path]:
        """The files of code that its parameters name."""
        return list(self._files(code=True).values())

    def _files(self, code: bool) -> dict[str, Path]:
        found: dict[str, Path] = {}
        for key, value in self.values.items():
            _map_files(key, value, found.setdefault)
        return {key: path for key, path in found.items() if _is_code(self.cls, key, path) == code}

    def create(self) -> Any:
        """Make a new instance of the plug-in."""
        return self.cls(**self.values)

    def overrides(self, method: str) -> bool:
        """Whether the plug-in has its own version of an optional method."""
        contract = catalogue.CONTRACTS[self.entry.kind]
        return getattr(self.cls, method) is not getattr(contract, method)


def parse(
    kind: str,
    text: str,
    folder: Path = Path(),
    defaults: Mapping[str, Mapping[str, object]] | None = None,
) -> Spec:
    """Read a spec that the user wrote.

    Its files are relative to `folder`. `defaults` replace those of the plug-ins that they name.
    """
    name, given = split(kind, text)
    if kind == "scorer" and any(map(_GRID.fullmatch, given.values())):
        raise InputError(
            f"scorer {text!r}: only `oodometer run` picks among several values; give one here"
        )
    return configure(kind, name, given, folder, (defaults or {}).get(name, {}))


def split(kind: str, text: str) -> tuple[str, dict[str, str]]:
    """The name in a spec that the user wrote, and each parameter as it was typed."""
    name, _, arguments = text.partition(":")
    given: dict[str, str] = {}
    # A comma separates parameters only where another `key=` follows, so values may hold commas.
    for argument in re.split(r",(?=\s*[\w-]+\s*=)", arguments) if arguments.strip() else ():
        key, equals, value = (part.strip() for part in argument.partition("="))
        if not equals or key in given:
            raise InputError(f"{kind} {text!r}: write name:key=value,key=value, each key once")
        given[key] = value
    return name.strip(), given


def alternatives(value: str) -> list[str]:
    """The values that `{a|b|c}` stands for in a grid. Any other text stands for itself."""
    return [each.strip() for each in value[1:-1].split("|")] if _GRID.fullmatch(value) else [value]


def configure(
    kind: str,
    name: str,
    given: Mapping[str, object],
    folder: Path = Path(),
    defaults: Mapping[str, object] | None = None,
) -> Spec:
    """Check parameters that the user gave. For those from a stored file, call `restore`."""

    def find(key: str, path: Path) -> Path:
        return folder / path.expanduser()

    return _build(kind, name, given, defaults or {}, find)


def restore(
    kind: str,
    name: str,
    parameters: Mapping[str, object],
    *,
    label: str | None = None,
    code: Sequence[Path] = (),
    files: Mapping[str, Path] | None = None,
) -> Spec:
    """Rebuild a plug-in from the parameters in a result, chart or detector, which aren't trusted.

    A file of code is taken only from `code`, the files that the user has named, and only if its
    digest is the stored one. Other files come from `files`, by parameter, which a detector
    holds. Without `files`, they are looked for by name in the current folder.
    """
    cls = catalogue.load(catalogue.find(kind, name))
    named = {_short_digest(path): path.resolve() for path in code}

    def find(key: str, stored: Path) -> Path:
        file = Path(str(file_name(stored.name)))
        expected = stored.name.removeprefix(f"{file}@")
        if _is_code(cls, key, file):
            if expected not in named:
                raise InputError(
                    f"{kind} {name} needs the very {file} that it was made with, and code runs "
                    "only if you name it: give --source FILE"
                )
            return named[expected]
        if files is not None:
            if key not in files:
                raise InputError(f"{kind} {name}: it names a file that it doesn't hold")
            return files[key]
        if not file.is_file() or _short_digest(file) != expected:
            raise InputError(f"{kind} {name}: the {file} that it ran with is not in this folder")
        return file

    # A file that the plug-in had downloaded fills a parameter that was stored as None.
    held = {key: key for key in files or {} if "." not in key and parameters.get(key) is None}
    spec = _build(kind, name, {**parameters, **held}, {}, find)
    return dataclasses.replace(spec, label=label or spec.label)


def _build(
    kind: str,
    name: str,
    given: Mapping[str, object],
    defaults: Mapping[str, object],
    find_file: Callable[[str, Path], Path],
) -> Spec:
    from pydantic import TypeAdapter, ValidationError  # slow to import, and listing needs none

    entry = catalogue.find(kind, name)
    cls, given = catalogue.load(entry), dict(given)
    fields = {field.name: field for field in dataclasses.fields(cls) if field.init}
    short_name = str(given.pop("as")).strip() if "as" in given else None
    if short_name is not None and (not short_name or " + " in short_name):
        raise InputError(f"{kind} {name}: `as` takes a short name for the row, without ' + '")
    if stray := {*given, *defaults} - fields.keys():
        raise InputError(f"{kind} {name}: {unknown('parameter', min(stray), fields)}")

    def name_and_digest(key: str, path: Path) -> str:
        if not path.is_file():
            raise InputError(f"{kind} {name}: {key}: {path}: no such file")
        return f"{path.name}@{_short_digest(path)}"

    try:
        hints = _type_hints(cls)
    except (NameError, AttributeError, ImportError) as error:  # annotations are evaluated only now
        raise InputError(f"{kind} {name}: the type of a parameter: {error}") from error
    values, parameters, shown = {}, {}, {}
    for key, field in fields.items():
        default = field.default_factory() if callable(field.default_factory) else field.default
        default = defaults.get(key, default)
        if key not in given and default is dataclasses.MISSING:
            raise InputError(f"{kind} {name}: the parameter {key!r} is required")
        hint = hints[key]
        adapter = TypeAdapter(hint)
        try:
            value = adapter.validate_python(parse_value(given.get(key, default), hint))
        except ValidationError as error:
            cause = error.errors()[0]
            message = f"{kind} {name}: {key}={cause['input']}: {cause['msg']}"
            if kind == "scorer" and re.search(r"[|,]", str(cause["input"])):
                message += f". To try several values, write {key}={{a|b|c}}"
            raise InputError(message) from None
        plain = adapter.dump_python(value, mode="json")
        if kind != "dataset":  # whose paths are relative to the data folders
            value = _map_files(key, value, find_file)
            if (digested := _map_files(key, value, name_and_digest)) != value:
                plain = list(digested) if isinstance(digested, tuple) else digested
        values[key], parameters[key] = value, plain
        if key in given and default not in (value, plain):
            shown[key] = plain

    label = short_name or _label(name, {key: file_name(value) for key, value in shown.items()})
    spec = Spec(entry, cls, values, parameters, label, _label(name, shown), code_digest(entry.path))
    try:
        check_words(kind, spec.create())
    except (InputError, ValueError) as error:
        raise InputError(f"{kind} {label}: {error}") from error
    except PLUGIN_ERRORS as error:
        raise InputError(f"{kind} {label}: {describe_error(error)}") from error
    return spec


_type_hints = cache(partial(typing.get_type_hints, include_extras=True))


def _map_files(key: str, value: object, function: Callable[[str, Path], object]) -> Any:
    """Apply a function to each path in a parameter. Those in a list have the keys `key.N`."""
    if isinstance(value, Path):
        return function(key, value)
    if isinstance(value, dict):
        return {name: _map_files(f"{key}.{name}", each, function) for name, each in value.items()}
    if type(value) in (list, tuple):
        numbered = enumerate(typing.cast(Sequence[object], value))
        items = [_map_files(f"{key}.{number}", each, function) for number, each in numbered]
        return items if isinstance(value, list) else tuple(items)
    return value


def _is_code(cls: type, key: str, path: Path) -> bool:
    def mentions_code(hint: object) -> bool:
        return hint == CodeFile or any(map(mentions_code, typing.get_args(hint)))

    return path.suffix.lower() == ".py" or mentions_code(_type_hints(cls)[key.partition(".")[0]])


def _short_digest(path: Path) -> str:
    return file_digest(path)[:16]


def file_name(parameter: object) -> object:
    """Take the digest off each `NAME@DIGEST` in a stored parameter."""
    if isinstance(parameter, list):
        return list(map(file_name, parameter))
    return re.sub(r"@[0-9a-f]{16}$", "", parameter) if isinstance(parameter, str) else parameter


def parse_value(value: object, hint: object) -> object:
    """Read what a command line can't spell: `none` is None, and `a+b` is a tuple."""
    options = [hint, *typing.get_args(hint)]
    if isinstance(value, str):
        if value.lower() == "none" and type(None) in options:
            return None
        if any(typing.get_origin(option) in (tuple, list) for option in options):
            return value.split("+")
    return value


def _label(name: str, parameters: Mapping[str, object]) -> str:
    listed = ",".join(f"{key}={format_value(value)}" for key, value in parameters.items())
    return f"{name}:{listed}" if listed else name


def format_value(value: object) -> str:
    """Spell a JSON value as a command line does."""
    if isinstance(value, list):
        return "+".join(map(format_value, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
