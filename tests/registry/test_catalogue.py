import json
import os
import subprocess
import sys

import pytest

from oodometer import InputError
from oodometer.registry import catalogue, specs

BUILT_IN = [(kind, name) for kind in catalogue.CONTRACTS for name in catalogue.entries(kind)]
SCORER = """
    @scorer("{name}", citation="Doe 2030")
    class {cls}(Scorer):
        "Says one thing."
        power: float = 1.0
        def score(self, evidence):
            return evidence.layer().sum(axis=1)
"""


@pytest.mark.parametrize(("kind", "name"), BUILT_IN)
def test_what_is_read_from_the_source_is_what_importing_gives(kind, name):
    scanned = catalogue._installed()[kind, name]
    catalogue.load(scanned)
    loaded, _ = catalogue._loaded[kind, name]
    assert scanned.summary == loaded.summary != ""
    assert scanned.citation == loaded.citation
    assert scanned.citation or kind == "dataset"
    assert [p.name for p in scanned.parameters] == [p.name for p in loaded.parameters]


def test_parameters_are_typed_and_labels_have_one_spelling():
    spec = specs.parse("scorer", "mahalanobis: shrinkage = 0.50, classes=TRUE,layer=last")
    assert spec.values == {"layer": "last", "classes": True, "shrinkage": 0.5}
    assert spec.label == "mahalanobis:classes=true,shrinkage=0.5"
    assert specs.parse("scorer", spec.label).key == spec.key
    assert specs.parse("scorer", "mahalanobis:shrinkage=none").label == "mahalanobis"


def test_a_suites_defaults_shorten_the_label_but_stay_in_the_key():
    spec = specs.parse("scorer", "knn", defaults={"knn": {"k": 7}})
    assert (spec.label, spec.values["k"]) == ("knn", 7)
    assert spec.key == specs.parse("scorer", "knn:k=7").key != specs.parse("scorer", "knn").key


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mahalanobs", "did you mean 'mahalanobis'"),
        ("knn:kk=3", "did you mean 'k'"),
        ("knn:k=0", "greater than 0"),
        ("knn:k=many", "valid integer"),
        ("knn:k", "key=value"),
        ("knn:k=1,k=2", "each key once"),
    ],
)
def test_bad_specs_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        specs.parse("scorer", text)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SCORER.format(name="knn", cls="A"), "'knn' is taken"),
        (SCORER.format(name="a", cls="A") + SCORER.format(name="a", cls="B"), "'a' is taken"),
        ("x = 1", "defines no plug-in"),
        ("def broken(:", "SyntaxError"),
        ("import no_such_module", r"line 5: ModuleNotFoundError"),
        ("@scorer('a')\nclass A: pass", "must subclass oodometer.Scorer"),
        ("@scorer('a')\nclass A(Scorer): pass", "lacks the method score"),
        ("@scorer\nclass A(Scorer): pass", r'write @scorer\("name"'),
    ],
)
def test_bad_plugin_files_are_named_with_the_cause(project, source, message):
    with pytest.raises(InputError, match=rf"plugin\.py.*{message}"):
        catalogue.load_file(project.plugin(source))


def test_loading_a_file_again_replaces_its_plugins(project):
    catalogue.load_file(project.plugin(SCORER.format(name="old", cls="A")))
    catalogue.load_file(project.plugin(SCORER.format(name="new", cls="A")))
    assert {"old", "new"} & set(catalogue.entries("scorer")) == {"new"}


def test_an_entry_point_is_listed_without_import_and_runs(project):
    site = project.folder / "site"
    (site / "theirs" / "suites").mkdir(parents=True)
    (site / "theirs-1.dist-info").mkdir()
    (site / "theirs-1.dist-info/METADATA").write_text("Name: theirs\nVersion: 1\n")
    (site / "theirs-1.dist-info/entry_points.txt").write_text("[oodometer.plugins]\nx = theirs\n")
    (site / "theirs/__init__.py").write_text("open('imported', 'w').close()")
    (site / "theirs/suites/their-suite.toml").write_text(project.suite.read_text())
    project.plugin(SCORER.format(name="sum", cls="Sum"), "site/theirs/sums.py")

    def command(*arguments):
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), *sys.path])}
        options = {"cwd": project.folder, "env": environment, "text": True}
        return subprocess.check_output([sys.executable, "-m", "oodometer", *arguments], **options)

    listed = {each["name"]: each for each in json.loads(command("list", "--json"))}
    assert listed["sum"]["citation"] == "Doe 2030"
    assert listed["sum"]["parameters"] == [{"name": "power", "type": "float", "default": "1.0"}]
    assert not (project.folder / "imported").exists()
    assert "stats + sum" in command("run", "their-suite", "--scorer", "sum", "--data", ".")


@pytest.mark.parametrize("hint", ["Flaot", "np.flaot", "list[Flaot]", "'Flaot'", "missing.Flaot"])
def test_a_parameter_of_an_unknown_type_is_explained(project, hint):
    source = SCORER.format(name="a", cls="A").replace("power: float", f"power: {hint}")
    catalogue.load_file(project.plugin("\n    lazy import missing" + source))
    with pytest.raises(InputError, match=r"scorer a: the type of a parameter: .*(laot|missing)"):
        specs.parse("scorer", "a")


@pytest.mark.filterwarnings("error")
def test_a_users_file_runs_as_a_whole_module(project):
    source = "import traceback\nlines = traceback.format_stack(limit=1)"
    assert "format_stack" in catalogue.run_file(project.plugin(source)).lines[0]
