from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_model
from scipy import stats

from oodometer import Batch, InputError, Sample, Training
from oodometer.baselines.networks import supervised
from oodometer.baselines.networks import training as loop
from oodometer.registry import specs

CNN = "cnn:steps=40,width=4,batch=16,dropout=0.2"
UNET = "unet:steps=60,width=4,levels=2,patch=12,batch=2,dropout=0.1,rate=0.03"
OWN_NETWORK = """
from collections import OrderedDict
from torch import nn

def build():
    return nn.Sequential(OrderedDict(
        body=nn.Conv3d(1, 5, 3, padding=1), relu=nn.ReLU(inplace=True),
        drop=nn.Dropout(0.3), last=nn.Conv3d(5, 1, 1),
    ))
"""


def samples(text, count=12, side=14):
    """A bright block in noise: it is the label of a picture, and the mask of a volume."""
    rng, made = np.random.default_rng(0), []
    for number in range(count):
        mask = np.zeros([side] * (3 if text.startswith(("unet", "network")) else 2), np.uint8)
        if mask.ndim == 3 or number % 2:
            mask[tuple(slice(at, at + 6) for at in rng.integers(0, side - 6, mask.ndim))] = 1
        image = (rng.normal(0, 0.3, mask.shape) + 2 * mask).astype(np.float32)[None]
        made.append(Sample(image, (1.0,) * mask.ndim, mask, label=10 * (number % 2)))
    return made


def batch(some, first_seed=0):
    seeds = range(first_seed, first_seed + len(some))
    return Batch(np.stack([each.image for each in some]), some[0].spacing, seeds, wants_maps=True)


def ready(text, state=None):
    extractor = specs.parse("extractor", text).create()
    extractor.prepare()
    extractor.load(state or extractor.fit(Training(samples(text))), "cpu")
    return extractor


def test_moments_equal_scipys():
    moments = specs.parse("extractor", "stats").create().measure
    images = np.random.default_rng(0).gamma(2, size=(5, 1, 8, 9)).astype(np.float32)
    flat = images.reshape(5, -1).astype(float)
    expected = [each(flat, axis=1) for each in (np.mean, np.std, stats.skew, stats.kurtosis)]
    assert moments(images) == pytest.approx(np.transpose(expected))
    assert moments(np.full((1, 1, 7, 7), 0.3))[0] == pytest.approx([0.3, 0, 0, 0])


def test_glcm_contrast_is_the_mean_squared_step_to_the_eight_neighbours():
    grey = np.random.default_rng(0).integers(8, size=(9, 9))
    steps = [
        grey[1:] - grey[:-1],
        grey[:, 1:] - grey[:, :-1],
        grey[1:, 1:] - grey[:-1, :-1],
        grey[1:, :-1] - grey[:-1, 1:],
    ]
    measured = specs.parse("extractor", "glcm:levels=8").create().measure(grey[None, None] / 7)
    assert measured[0, 0] == pytest.approx(np.mean([(each**2).mean() for each in steps]))


def test_the_autoencoder_has_the_papers_shape_and_rebuilds_what_it_knows_best():
    extractor, some = ready("autoencoder:steps=60,batch=8"), samples("autoencoder", 12)
    kinds = [type(layer).__name__ for layer in extractor.network.modules()]
    assert (kinds.count("Conv2d"), kinds.count("ConvTranspose2d")) == (5, 5)
    known = extractor.extract(batch(some))
    foreign = extractor.extract(batch([replace(each, image=2 - each.image) for each in some]))
    assert known.layer().shape == (12, 100)
    assert known.layer("reconstruction").max() < foreign.layer("reconstruction").min()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("autoencoder:preset=ct", (128, 1e-3, 100 * 10)),
        ("finetuned:preset=ct", (128, 1e-3, 100 * 10)),
        ("finetuned:preset=cxr", (32, 1e-4, 10 * 40)),
        ("finetuned:preset=cxr,steps=5,rate=0.1", (32, 0.1, 5)),
    ],
)
def test_presets_give_the_papers_budgets(text, expected):
    assert specs.parse("extractor", text).create().budget(1280)[:3] == expected


def test_the_contrastive_loss_equals_its_formula():
    vectors, labels = torch.randn(7, 5, generator=torch.manual_seed(0)), [0, 0, 0, 1, 1, 2, 1]
    unit = torch.nn.functional.normalize(vectors).numpy()
    powers, terms = np.exp(unit @ unit.T / 0.07), []
    for i in range(7):
        if positives := [j for j in range(7) if j != i and labels[j] == labels[i]]:
            terms.append(-np.log(powers[i, positives] / np.delete(powers[i], i).sum()).mean())
    loss = supervised.contrastive(lambda rng: (vectors, torch.tensor(labels)), 0.07)
    assert loss(torch.nn.Identity(), None).item() == pytest.approx(np.mean(terms), rel=1e-4)


@pytest.mark.parametrize("loss", ["cross-entropy", "contrastive"])
@pytest.mark.parametrize("labels", ["task", "ood"])
def test_finetuning_separates_what_its_labels_tell_apart(loss, labels):
    text = "finetuned:model=test_resnet,pretrained=false,steps=60,batch=16,rate=0.003"
    text += f",loss={loss},labels={labels}"
    extractor, some = specs.parse("extractor", text).create(), samples(text, 60, side=32)
    assert extractor.track == ("exposed" if labels == "ood" else "unsupervised")
    some = [replace(each, image=each.image + each.label / 10) for each in some]
    training = (
        Training(some[:40:2], outliers=some[1:40:2]) if labels == "ood" else Training(some[:40])
    )
    extractor.load(extractor.fit(training), "cpu")
    output = extractor.extract(batch(some[40:])).layer("output")
    nearest = np.linalg.norm(output[2:, None] - output[:2], axis=2).argmin(axis=1)
    assert list(nearest) == [0, 1] * 9


@pytest.mark.parametrize(
    "model", ["vgg11", "test_vit", "test_convnext", "swin_tiny_patch4_window7_224"]
)
def test_finetuning_takes_any_family(model):
    text = f"finetuned:model={model},pretrained=false,steps=1,batch=4,size=32"
    evidence = ready(text).extract(batch(samples(text, 3)))
    weight, bias = evidence.head
    assert evidence.layer() @ weight.T + bias == pytest.approx(evidence.logits, abs=1e-4)


@pytest.mark.parametrize(("size", "side"), [("none", 14), (10, 10)])
def test_the_cnn_learns_and_its_head_gives_its_logits(size, side):
    some = samples(CNN, 30)[12:]
    evidence = ready(f"cnn:steps=100,width=8,batch=16,size={size}").extract(batch(some))
    assert evidence.maps["stage1"].shape[2:] == (side, side)
    assert (evidence.logits.argmax(axis=1) * 10 == [each.label for each in some]).all()
    weight, bias = evidence.head
    assert evidence.layer() @ weight.T + bias == pytest.approx(evidence.logits, abs=1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_the_unet_learns_to_segment(task):
    some = samples(UNET, 16)[12:]
    found = ready(f"{UNET},task={task}").extract(batch(some)).foreground
    truth = np.stack([each.mask for each in some]) > 0
    assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > 0.8


@pytest.mark.parametrize("text", [CNN, UNET])
def test_dropout_depends_on_seed_and_pass_alone_and_leaves_the_network_as_it_was(text):
    extractor, some = ready(text), samples(text, 4)
    before = extractor.extract(batch(some))
    together = np.stack(list(before.dropout(3)))
    alone = np.stack(list(extractor.extract(batch(some[2:3], 2)).dropout(3)))
    assert alone == pytest.approx(together[:, 2:3], abs=1e-4)
    assert np.ptp(together, axis=0).max() > 1e-4
    assert not np.array_equal(next(extractor.extract(batch(some, 9)).dropout(1)), together[0])
    assert np.array_equal(extractor.extract(batch(some)).logits, before.logits)


@pytest.mark.parametrize("text", [CNN, UNET])
def test_a_resumed_fit_equals_an_unbroken_one(text, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    extractor, saved, steps = specs.parse("extractor", text).create(), [], []
    training = Training(samples(text), checkpoint=saved.append)
    random_state = torch.get_rng_state()
    whole = extractor.fit(training)
    resumed = extractor.fit(
        replace(training, resume=saved[29], progress=lambda n, _: steps.append(n))
    )
    assert steps[0] == 31
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    assert torch.equal(torch.get_rng_state(), random_state)


def test_sliding_windows_agree_with_one_pass_on_a_volume_of_odd_size():
    state = specs.parse("extractor", UNET).create().fit(Training(samples(UNET)))
    large = batch(samples(UNET, 2, side=31))
    whole, windowed = (ready(f"{UNET},window={n}", state).extract(large) for n in (128, 20))
    assert windowed.logits.shape == (2, 2, 31, 31, 31)
    assert (
        windowed.maps["penultimate"].shape == whole.maps["penultimate"].shape == (2, 12, 16, 16, 16)
    )
    assert (windowed.foreground == whole.foreground).mean() > 0.995
    assert next(windowed.dropout(1)).sum(axis=1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "name", ["resnet10t", "vit_tiny_patch16_224", "convnext_atto", "mobilenetv2_035", "dla46_c"]
)
def test_any_timm_family_gives_every_stage_and_timms_own_logits(name, tmp_path):
    options = {"img_size": 32} if name.startswith("vit") else {}
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=3, **options).eval()
    save_model(model, tmp_path / "own.safetensors")
    pictures = batch(samples("timm", 3, side=32))
    extractor = ready(f"timm:model={name},weights={tmp_path / 'own.safetensors'},size=32")
    evidence = extractor.extract(pictures)
    mean, sd = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    with torch.no_grad():
        expected = model((torch.tensor(pictures.images) - mean) / sd).numpy()
    # OpenVINO adds in another order than torch, so rounding goes by the size of the largest logit.
    assert evidence.logits == pytest.approx(expected, abs=1e-4 * float(abs(expected).max()))
    assert len(evidence.features) > 4
    assert list(evidence.features)[-1] == "pooled"
    assert all(each.ndim == 2 for each in evidence.features.values())


def test_bad_timm_models_and_weights_are_refused_and_never_unpickled(tmp_path):
    with pytest.raises(InputError, match="did you mean 'resnet18'"):
        ready("timm:model=resnett18")
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "pickled.pt")
    with pytest.raises(InputError, match=r"pickled\.pt: not a whole safetensors file"):
        ready(f"timm:weights={tmp_path / 'pickled.pt'}")
    save_model(torch.nn.Linear(2, 2), tmp_path / "other.safetensors")
    with pytest.raises(InputError, match=r"other\.safetensors: the weights do not fit"):
        ready(f"timm:weights={tmp_path / 'other.safetensors'}")


def test_a_users_own_network_is_tapped_where_they_say(tmp_path):
    (tmp_path / "net.py").write_text(OWN_NETWORK)
    exec(OWN_NETWORK, namespace := {})
    save_model(model := namespace["build"]().eval(), tmp_path / "net.safetensors")
    text = f"network:source={tmp_path / 'net.py'},weights={tmp_path / 'net.safetensors'},multiple=1"
    volumes = batch(samples(text, 2))
    extractor = ready(f"{text},layers=body+last.input")
    evidence = extractor.extract(volumes)
    with torch.no_grad():
        body, output = (each(torch.tensor(volumes.images)).numpy() for each in (model.body, model))
    assert evidence.maps["body"] == pytest.approx(body, abs=1e-5)
    assert evidence.maps["last.input"] == pytest.approx(body.clip(0), abs=1e-5)
    assert np.array_equal(evidence.foreground, output[:, 0] > 0)
    assert "dropout" in extractor.provides
    with pytest.raises(InputError, match="did you mean 'body'"):
        ready(f"{text},layers=bdy")
