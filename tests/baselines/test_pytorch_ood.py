import numpy as np
import pytest

from oodometer import InputError
from oodometer.benchmark.checks.subjects import ScorerSubject
from oodometer.registry import specs

pytest.importorskip("pytorch_ood")
OPTIONS = {
    "ViM": "d:4",
    "DICE": "p:0.5",
    "KNN": "k:3+normalize:true",
    "OpenMax": "tailsize:5+alpha:2",
    "LTS": "p:0.2",
}
# MCM needs text embeddings and WeightedEBO its own trained weights, which no extractor gives.
USABLE = sorted(
    specs.parse("scorer", "pytorch-ood:detector=KNN").create().usable.keys()
    - {"MCM", "WeightedEBO"}
)


def scores(text):
    subject = ScorerSubject(specs.parse("scorer", text))
    return subject.start()(subject.everything)


def adapted(name):
    return scores(
        f"pytorch-ood:detector={name}" + (f",options={OPTIONS[name]}" if name in OPTIONS else "")
    )


@pytest.mark.parametrize("name", USABLE)
def test_every_feature_or_logit_detector_runs(name):
    found = adapted(name)
    assert np.isfinite(found).all()
    assert np.ptp(found) > 0


def test_we_agree_on_the_methods_that_we_share():
    assert adapted("MaxSoftmax") + 1 == pytest.approx(scores("msp"), abs=1e-6)
    assert adapted("KNN") == pytest.approx(scores("knn:k=3"), rel=1e-4)
    ours = scores("mahalanobis:classes=true,shrinkage=0") ** 2
    assert np.corrcoef(adapted("Mahalanobis"), ours)[0, 1] > 0.9999


def test_a_detector_that_needs_the_network_is_refused():
    with pytest.raises(InputError, match="unknown feature or logit detector 'ODIN'"):
        specs.parse("scorer", "pytorch-ood:detector=ODIN")
