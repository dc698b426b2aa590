import re
import shutil
import subprocess
from pathlib import Path

import pytest

import oodometer
from oodometer.benchmark import suite
from oodometer.registry import catalogue
from oodometer.results import citations

NAME = r"[a]</script>=1+1 & 50%_|x \input{x}~^$#"
PLUGIN = f"""
    @scorer({NAME!r}, citation="Doe & Roe 2030, 100% {{new")
    class Odd(Scorer):
        def score(self, evidence):
            return evidence.layer()[:, 1]
"""


def keys(text):
    return set(re.findall(r"@\w+\{(\w+),", text))


@pytest.fixture
def results(project):
    overrides = {"far": "bright", "drift.sources": "bright", "drift.arl0": 20}
    return project.run(plugins=[project.plugin(PLUGIN)], monitors=["cusum"], overrides=overrides)


def test_every_bundled_citation_has_its_bibtex():
    for kind in catalogue.KINDS:
        for entry in catalogue.entries(kind).values():
            assert not [each for each in citations._entries(entry.citation) if "{cited" in each]


def test_every_suite_s_data_has_its_bibtex():
    files = (Path(suite.__file__).parent / "suites").glob("*.toml")
    cited = {suite.read_suite(path).suite.citation for path in files}
    assert len(cited) > 5
    assert not [each for text in cited for each in citations._entries(text) if "{cited" in each]


def test_each_entry_has_a_key_of_its_own_and_a_year():
    entries = [entry for _, entry in citations._references()]
    assert len(keys("\n".join(entries))) == len(entries)
    assert keys("\n".join(each for each in entries if "year = " not in each)) == {"erickson"}
    assert citations.citation_keys(citations._AURC) == ("geifman2019",)


def test_cite_gives_exactly_what_is_in_the_table(project, results, cli):
    detection = keys(cli("cite", project.out, "--board", "detection")[1])
    unknown = {key for key in detection if key.startswith("cited")}
    assert len(unknown) == 1
    assert detection - unknown == {"oodometer", "lambert2022", "zamzmi2024", "lee2018", "sun2022"}
    assert keys(cli("cite", project.out)[1]) - detection == {"page1954"}


def test_tables_have_the_mean_of_each_tier_the_best_in_bold_and_a_pin(project, results, cli):
    ranking, detection = results.ranking, results.detection.set_index(["source", "scorer"]).auroc
    assert list(ranking.far_auroc) == list(detection["bright"][ranking.scorer])
    assert list(ranking.simulated_auroc) == list(detection["noise"][ranking.scorer])
    info, best = results.boards[0].suite, f"{ranking.far_auroc.max():.3f}"
    for form, bold in (("markdown", f"**{best}"), ("latex", rf"\textbf{{{best}")):
        text = cli("leaderboard", project.out, "--board", "ranking", "--format", form)[1]
        assert bold in text
        assert f"version 1, data fingerprint {info.fingerprint[:16]}, Oodometer 0." in text
        assert "far OOD" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_the_latex_and_bibtex_compile_and_names_stay_text(project, results, cli):
    cli("leaderboard", project.out, "--out", "tables.tex")
    everything = [entry for _, entry in citations._references()]
    own = [
        each
        for each in oodometer.bibtex(results.boards).split("\n\n")
        if each.strip() not in everything
    ]
    (project.folder / "all.bib").write_text("\n".join(everything + own))
    (project.folder / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{tables}"
        r"\nocite{*}\bibliographystyle{plain}\bibliography{all}\end{document}"
    )
    latex = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper"]
    for command in (latex, ["bibtex", "paper"], latex):
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        assert done.returncode == 0, done.stdout
    assert r"1+1 \& 50\%\_" in (project.folder / "tables.tex").read_text()
