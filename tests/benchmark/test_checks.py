import re
import subprocess
import sys

import pytest

import oodometer
from oodometer.benchmark.submitting.checks import SUBJECTS, check_spec
from oodometer.registry import catalogue, specs
from oodometer.testing import assert_contract

SETTINGS = {
    "cnn": ["cnn:steps=2,batch=4,width=4"],
    "unet": ["unet:steps=1,batch=2,width=4,levels=2,patch=8"],
    "autoencoder": ["autoencoder:steps=2,batch=4"],
    "finetuned": ["finetuned:model=test_resnet,pretrained=false,steps=1,batch=4,labels=ood"],
    # These need files or another package, and have tests of their own.
    "timm": [],
    "dinov2": [],
    "slices": [],
    "network": [],
    "pytorch-ood": [],
}
BUILT_IN = [
    (kind, text)
    for kind in sorted(SUBJECTS.keys() - {"dataset"})
    for name in catalogue.entries(kind)
    for text in SETTINGS.get(name, [name])
]
SOURCES = {
    "scorer": """
        @scorer("x")
        class X(Scorer):
            def fit(self, reference):
                self.train = reference.layer()
                self.centre = self.train.mean(axis=0)
            def score(self, evidence):
                gaps = np.linalg.norm(evidence.layer() - self.centre, axis=1)
                {}
    """,
    "extractor": """
        @extractor("x")
        class X(Extractor):
            def extract(self, batch):
                rows = batch.images[:, 0].mean(axis=1)
                {}
                return Evidence(features=dict(x=rows))
    """,
    "corruption": """
        from dataclasses import replace
        @corruption("x")
        class X(Corruption):
            def __call__(self, sample, severity, rng):
                image = sample.image + severity * rng.random()
                {}
                return replace(sample, image=image)
    """,
    "dataset": """
        @dataset("x")
        class X(Dataset):
            def splits(self, folders):
                def record(n):
                    return Record(str(n), lambda: self.read(n), group=str(n))
                splits = dict(train=[*map(record, range(9))], test=[*map(record, range(9, 20))])
                return splits
            def read(self, n):
                image = np.full((1, 4, 4), n, np.float32)
                {}
                return Sample(image, (1.0, 1.0))
    """,
    "monitor": """
        @monitor("x")
        class X(Monitor):
            h: float = 3
            threshold = "h"
            def fit(self, scores):
                self.sd = scores.std()
            def summarise(self, batches):
                means = batches.mean(axis=1)
                {}
                return means
            def step(self, state, summaries):
                return summaries
    """,
}
COUNTER = "self.n = getattr(self, 'n', 0) + 1; "


@pytest.mark.parametrize(("kind", "text"), BUILT_IN)
def test_the_built_in_plugins_pass(kind, text):
    findings = list(check_spec(specs.parse(kind, text)))
    assert [each.message for each in findings] == [""] * max(8, len(findings))


@pytest.mark.parametrize(
    ("kind", "check", "line"),
    [
        ("scorer", "output", "return gaps[1:]"),
        ("scorer", "output", "return gaps * np.nan"),
        ("scorer", "output", "raise SystemExit(0)"),
        ("scorer", "sign", "return -gaps"),
        ("scorer", "sign", "return 0 * gaps"),
        ("scorer", "determinism", "return gaps + np.random.default_rng().random(len(gaps))"),
        ("scorer", "order", "return np.sort(gaps)"),
        ("scorer", "batch", "return gaps / gaps.max()"),
        ("scorer", "no state", "self.centre = evidence.layer().mean(axis=0); return gaps"),
        ("scorer", "degenerate input", "return gaps / self.train.std(axis=0).min()"),
        ("scorer", "inputs unchanged", "evidence.features['pooled'] -= 1; return gaps"),
        ("extractor", "output", "rows = rows[:, 0]"),
        ("extractor", "sign", "rows = 0 * rows"),
        ("extractor", "determinism", "rows = rows + np.random.default_rng().random()"),
        ("extractor", "order", "rows = np.sort(rows, axis=0)"),
        ("extractor", "batch", "rows = rows - rows.mean()"),
        ("extractor", "no state", COUNTER + "rows = rows * self.n"),
        ("extractor", "degenerate input", "rows = np.log(rows)"),
        ("extractor", "inputs unchanged", "batch.images[:] = 0"),
        ("corruption", "output", "image = image[:, 1:]"),
        ("corruption", "sign", "image = sample.image + 1 / severity"),
        ("corruption", "determinism", "image = image + np.random.default_rng().random()"),
        ("corruption", "no state", COUNTER + "image = image * self.n"),
        ("corruption", "degenerate input", "image = image / sample.image.max()"),
        ("corruption", "inputs unchanged", "sample.mask[:] = 0"),
        ("dataset", "output", "image = image[0]"),
        ("dataset", "output", "image = image.astype(int)"),
        ("dataset", "output", "image = image * np.nan"),
        ("dataset", "determinism", "image += np.random.default_rng().random()"),
        ("dataset", "sign", "image = 0 * image"),
        ("dataset", "no state", COUNTER + "image += self.n"),
        ("monitor", "output", "means = means.sum(keepdims=True)"),
        ("monitor", "sign", "means = -means"),
        ("monitor", "batch", "means = means - batches.min()"),
        ("monitor", "no state", COUNTER + "means = means + self.n"),
        ("monitor", "degenerate input", "means = means / self.sd"),
        ("monitor", "inputs unchanged", "batches.sort(axis=1)"),
    ],
)
def test_each_check_catches_a_plugin_that_breaks_it(project, kind, check, line):
    failures = {
        each.check: each
        for each in oodometer.check(project.plugin(SOURCES[kind].format(line))).failures
    }
    assert check in failures
    assert len(failures[check].message.split(". ")) > 1  # the fault, then how to mend it
    assert re.search(r"\(plugin.py, line \d+, in \w+\)", failures[check].message)
    assert len(failures) == 1 or check in ("order", "no state", "inputs unchanged")


LOCALISING = """
            def localise(self, evidence):
                heat = np.abs(evidence.images[:, 0] - 0.4)
                {}
                return heat
"""


@pytest.mark.parametrize(
    ("check", "line"),
    [
        (None, "heat = heat[:, ::2, ::2]"),
        ("output", "heat = heat[:, None]"),
        ("output", "heat = heat[1:]"),
        ("output", "heat[:, 0, 0] = np.nan"),
        ("output", "raise NotImplementedError"),
        ("sign", "heat = -heat"),
        ("sign", "heat = heat.swapaxes(1, 2)"),
        ("sign", "heat = heat[:, ::-1]"),
        ("determinism", "heat += np.random.default_rng().random()"),
        ("order", "heat = np.sort(heat, axis=0)"),
        ("batch", "heat /= heat.max()"),
        ("no state", COUNTER + "heat *= self.n"),
        ("degenerate input", "heat /= evidence.images.std(axis=(2, 3))[..., None]"),
        ("inputs unchanged", "evidence.images[:] = 0"),
    ],
)
def test_each_check_catches_heat_maps_that_break_it(project, check, line):
    source = SOURCES["scorer"].format("return gaps") + LOCALISING.format(line)
    failures = {each.check: each for each in oodometer.check(project.plugin(source)).failures}
    assert len(failures) == bool(check) or check in ("order", "no state")
    assert not check or "in localise)" in failures[f"heat maps: {check}"].message


EXPLAINING = """
            def explain(self, evidence):
                gaps = self.score(evidence)
                causes = dict(far=gaps, quite_far=gaps / 2 + 1)
                {}
                return causes
"""


@pytest.mark.parametrize(
    ("check", "line"),
    [
        (None, "pass"),
        ("output", "causes = gaps"),
        ("output", "causes[3] = gaps"),
        ("output", "causes['far'] = gaps.mean()"),
        ("output", "causes['far'] = gaps * np.nan"),
        ("sign", "causes = dict(far=-gaps)"),
        ("batch", "causes['far'] = gaps / gaps.max()"),
    ],
)
def test_the_checks_catch_causes_that_break_them(project, check, line):
    source = SOURCES["scorer"].format("return gaps") + EXPLAINING.format(line)
    failures = {each.check: each for each in oodometer.check(project.plugin(source)).failures}
    assert list(failures) == ([f"causes: {check}"] if check else [])
    assert all("in explain)" in each.message for each in failures.values())


@pytest.mark.parametrize(("kept", "failed"), [("centre", []), ("centre[:1]", ["stored state"])])
def test_a_stored_state_must_give_the_same_scores(project, kept, failed):
    source = SOURCES["scorer"].format("return gaps") + (
        f"""
            def fitted_state(self):
                return dict(centre=self.{kept})
            def load_fitted(self, state, device):
                self.centre = state["centre"]
        """
    )
    assert [each.check for each in oodometer.check(project.plugin(source)).failures] == failed


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("range(9, 20)", "range(8, 20)", "same id"), ("group=str(n)", "group='p'", "a patient is in")],
)
def test_a_dataset_may_repeat_no_id_and_share_no_patient(project, old, new, message):
    source = SOURCES["dataset"].format("").replace(old, new)
    (failure,) = oodometer.check(project.plugin(source)).failures
    assert message in failure.message


def test_a_dataset_without_its_files_is_not_checked(project, cli):
    source = (
        SOURCES["dataset"]
        .format("folders.find('pixels')")
        .replace("(self, n)", "(self, n, folders)")
    )
    source = source.replace("read(n)", "read(n, folders)")
    assert cli("check", project.plugin(source))[0] == 2
    findings = oodometer.check(project.plugin(source + SOURCES["scorer"].format("return gaps")))
    assert [each.subject for each in findings if not each.passed] == ["dataset x"]
    (project.folder / "data/pixels").mkdir(parents=True)
    assert cli("check", project.plugin(source), "--data", "data")[0] == 0


def test_a_built_in_dataset_passes(project):
    findings = check_spec(specs.parse("dataset", "npz:path=own.npz"), project.folder)
    assert [each.message for each in findings] == [""] * 6


def test_the_command_and_the_pytest_helper_say_how_to_mend(project, cli):
    path = project.plugin(SOURCES["scorer"].format("return -gaps"))
    status, out, _ = cli("check", path)
    assert status == 1
    assert "negate a similarity" in " ".join(out.split())
    with pytest.raises(AssertionError, match="scorer x: sign"):
        assert_contract(path)


@pytest.mark.parametrize("kind", SUBJECTS)
def test_a_new_plugin_is_short_passes_its_checks_and_reaches_the_board(project, cli, kind):
    assert cli("new", kind, "my-idea")[:2] == (0, "my_idea.py\ntest_my_idea.py\n")
    assert len((project.folder / "my_idea.py").read_text().splitlines()) < 21 - (kind == "scorer")
    assert cli("check", "my_idea.py")[0] == 0
    own = ["--set", "corruptions=my-idea"] * (kind == "corruption")
    brief = ["--scorer", "knn", "--set", "drift.sources=bright"] * (kind == "monitor")
    if kind == "dataset":
        project.edit('{ type = "npz", path = "own.npz" }', '{ type = "my-idea" }')
        project.edit('bright = { dataset = "other", development = "train" }', "")
    status, out, _ = cli("run", project.suite, "--plugin", "my_idea.py", *own, *brief)
    assert status == 0
    assert "my-idea" in out or kind == "dataset"
    assert "stats + knn" in out


def test_the_written_test_passes_and_nothing_is_overwritten(project, cli):
    _, test = oodometer.new("scorer", "random", project.folder)
    assert test.name == "test_random_scorer.py"
    command = [sys.executable, "-m", "pytest", "-q", test]
    assert "1 passed" in subprocess.check_output(command, cwd=project.folder, text=True)
    for name, message in [
        ("random", "exists already"),
        ("knn", "exists already"),
        ("a b", "letter"),
    ]:
        status, _, err = cli("new", "scorer", name)
        assert status == 2
        assert message in err
