import subprocess
import sys

import pytest

from oodometer.registry import sources

PROGRAM = """
import sys, pathlib
from oodometer.registry.sources import code_digest
print(code_digest(pathlib.Path(sys.argv[1])))
"""


def digest_in_a_new_process(path):
    return subprocess.check_output([sys.executable, "-c", PROGRAM, path], cwd=path.parents[1])


@pytest.mark.parametrize(
    "statement",
    [
        "from . import helper",
        "from .helper import x",
        "import package.helper",
        "lazy from .helper import x",
        "def f():\n    from package import helper",
    ],
)
def test_the_digest_follows_imports_to_any_depth(tmp_path, statement):
    package = tmp_path / "package"
    package.mkdir()
    files = {"__init__": "", "main": statement, "helper": "from .deep import *", "deep": "x = 1"}
    for name, text in (files | {"unused": ""}).items():
        (package / f"{name}.py").write_text(text)
    first = digest_in_a_new_process(package / "main.py")
    (package / "unused.py").write_text("y = 2")
    assert digest_in_a_new_process(package / "main.py") == first
    (package / "deep.py").write_text("x = 2")
    assert digest_in_a_new_process(package / "main.py") != first


def test_code_that_cannot_be_known_never_hits_the_cache(tmp_path):
    assert sources.code_digest(None) != sources.code_digest(None)
    (path := tmp_path / "module.py").write_text("x = 1")
    assert sources.code_digest(path) == sources.code_digest(path)
    path.write_text("x = 2")
    assert sources.code_digest(path) != sources.code_digest(path)


def test_the_digest_covers_library_versions(tmp_path, monkeypatch):
    (path := tmp_path / "module.py").write_text("def f():\n    import sklearn.svm")
    first, version = sources.code_digest(path), sources._version
    monkeypatch.setattr(sources, "_version", lambda n: "0.1" if n == "sklearn" else version(n))
    assert sources.code_digest(path) != first


SOURCE = '''"""A module."""
def f(x, name="a"):
    """A function."""
    return [x, 1], 2  # a comment
'''


def digest_of(folder, source):
    (path := folder / f"module{len(list(folder.iterdir()))}.py").write_text(source)
    return sources.code_digest(path), sources.own_source_digest(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [("A module", "Other words"), ('"""A function."""', ""), ("a comment", ""), (", 1]", ",\n1,]")],
)
def test_wording_and_layout_leave_the_digest_alone(tmp_path, old, new):
    assert digest_of(tmp_path, SOURCE) == digest_of(tmp_path, SOURCE.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [("1]", "1.0]"), ("1]", "True]"), ("1]", "'1']"), ('"a"', '"b"'), ("1], 2", "1, 2],")],
)
def test_any_change_of_code_changes_the_digest(tmp_path, old, new):
    before, after = digest_of(tmp_path, SOURCE), digest_of(tmp_path, SOURCE.replace(old, new))
    assert before[0] != after[0]
    assert before[1] != after[1]


def test_a_digest_is_the_one_that_python_3_11_stored(tmp_path):
    source = SOURCE + "import os\nfrom math import pi\nclass C(int):\n    x: str = f'{pi!r:>{9}}'"
    assert digest_of(tmp_path, source)[1].startswith("7503a75a899df9a1")


def test_a_docstring_that_the_code_reads_is_covered(tmp_path):
    source = SOURCE + "PROMPT = f.__doc__"
    assert digest_of(tmp_path, source) != digest_of(tmp_path, source.replace("A function", "X"))
