import selectors
import socket

import numpy as np
import pytest
import timm
import torch
from huggingface_hub import constants as hub_settings
from huggingface_hub.errors import EntryNotFoundError
from safetensors.torch import save_file, save_model
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timm.models._hub import save_for_hf
from torch import nn

from oodometer import Batch, Detector, InputError, Sample, Training
from oodometer.benchmark.submitting.checks import check_spec
from oodometer.registry import specs


def saved(name, folder, **options):
    torch.manual_seed(0)
    model = timm.create_model(name, **options)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.running_mean.uniform_(-0.05, 0.05)
            for values in (layer.running_var, layer.weight.data):
                values.uniform_(0.5, 1.5)
    save_model(model, str(folder / "weights.safetensors"))
    return model.eval(), f"model={name},weights={folder / 'weights.safetensors'}"


def extract(text, images):
    extractor = specs.parse("extractor", text).create()
    extractor.prepare()
    extractor.load(extractor.fit(Training([Sample(each, ()) for each in images])), "cpu")
    return extractor.extract(Batch(images, (), range(len(images)), wants_maps=True))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "name", ["test_resnet", "test_efficientnet", "test_convnext", "test_nfnet"]
)
def test_a_compiled_backbone_gives_timms_own_logits(name, channels, tmp_path):
    model, settings = saved(name, tmp_path)
    images = np.random.default_rng(0).random((3, channels, 40, 36), dtype=np.float32)
    mean, sd = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    expected = model((torch.tensor(images) - mean) / sd).detach().numpy()
    found = extract(f"timm:{settings}", images).logits
    assert found == pytest.approx(expected, abs=float(expected.std(axis=0).mean()) / 50)


def test_a_hub_timeout_of_years_is_cut_to_one_that_a_socket_takes(monkeypatch):
    def download(*arguments, **options):
        with selectors.DefaultSelector() as selector, socket.socket() as unconnected:
            selector.register(unconnected, selectors.EVENT_WRITE)
            selector.select(hub_settings.HF_HUB_ETAG_TIMEOUT)
        raise EntryNotFoundError("the timeout was taken")

    monkeypatch.setattr(hub_settings, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", download)
    with pytest.raises(InputError, match="the timeout was taken"):
        specs.parse("extractor", "timm:model=test_resnet.r160_in1k").create().prepare()


def test_slices_average_the_2d_features_of_upright_slices(tmp_path):
    _, settings = saved("test_resnet", tmp_path)
    volume = np.random.default_rng(0).integers(2, size=(1, 1, 20, 24, 6)).astype(np.float32)
    pictures = np.stack([np.rot90(volume[0, 0, :, :, z])[None] for z in (1, 4)])
    expected = extract(f"timm:{settings}", pictures).layer().mean(axis=0)
    assert extract(f"slices:{settings},count=2", volume).layer()[0] == pytest.approx(expected, 1e-4)
    findings = check_spec(specs.parse("extractor", f"slices:{settings}"))
    assert [each.message for each in findings] == [""] * 8


def test_dinov2_gives_the_class_token_and_no_logits(tmp_path):
    model, settings = saved("test_vit", tmp_path, num_classes=0, img_size=112)
    images = np.random.default_rng(0).random((2, 1, 112, 112), dtype=np.float32)
    found = extract(f"dinov2:{settings},size=112", images)
    expected = model((torch.tensor(images).repeat(1, 3, 1, 1) - 0.5) / 0.5).detach().numpy()
    assert found.layer() == pytest.approx(expected, abs=1e-4)
    assert found.logits is None
    tokens = model.forward_features((torch.tensor(images).repeat(1, 3, 1, 1) - 0.5) / 0.5)[:, 1:]
    *_, last = extract(f"dinov2:{settings},size=112,final_norm=true", images).maps.values()
    assert last.reshape(2, -1, 49).mT == pytest.approx(tokens.detach().numpy(), abs=1e-4)


def test_ihf_is_numpys_histogram_of_the_clipped_foreground():
    images = np.random.default_rng(0).gamma(2, size=(9, 1, 12, 12, 12)).astype(np.float32)
    images[..., :4] = 0
    values = images[0][images[0] != 0]
    clipped = values.clip(*np.percentile(values, [1, 99]))
    expected = np.histogram(clipped, 20)[0] * 20 / len(values)
    found = extract("ihf:bins=20,zeros=false", images)
    assert found.features["histogram"][0] == pytest.approx(expected)
    assert found.layer().shape == (9, 8)


def timm_features(model, images):
    mean, sd = (torch.tensor(model.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    final = model.eval().forward_features((torch.tensor(images) - mean) / sd)
    return model.forward_head(final, pre_logits=True).detach().numpy()


@pytest.mark.parametrize("classes", [0, 3])
def test_a_transformers_weights_file_serves_another_size_and_a_saved_detector(classes, tmp_path):
    model, settings = saved("test_vit", tmp_path, num_classes=classes)
    images = np.random.default_rng(0).random((40, 1, 32, 32), dtype=np.float32)
    model.set_input_size(img_size=32)
    text = f"timm:{settings},size=32"
    assert extract(text, images).layer() == pytest.approx(timm_features(model, images), abs=1e-4)

    fitted = Detector.fit(images[:, 0], extractor=text, scorer="knn", per_day=1, arl0=10)
    fitted.save(tmp_path / "detector")
    (tmp_path / "weights.safetensors").unlink()
    assert (
        Detector.load(tmp_path / "detector")
        .score(images[:3, 0])
        .equals(fitted.score(images[:3, 0]))
    )


def test_weights_that_lack_a_layer_are_refused_at_any_size(tmp_path):
    model, settings = saved("test_vit", tmp_path)
    state = {name: each for name, each in model.state_dict().items() if "blocks.1." not in name}
    save_file(state, tmp_path / "weights.safetensors")
    with pytest.raises(InputError, match="the weights do not fit"):
        extract(f"timm:{settings},size=32", np.zeros((1, 1, 32, 32), np.float32))


@pytest.mark.parametrize("name", ["timm", "finetuned"])
def test_a_size_that_the_patches_do_not_divide_is_refused(name, tmp_path):
    _, settings = saved("test_vit", tmp_path, img_size=40)
    with pytest.raises(InputError, match=r"patches of 16 pixels .* last 8\. Give size=48"):
        specs.parse("extractor", f"{name}:{settings},size=40").create().prepare()


@pytest.mark.parametrize("name", ["local-dir:{}", "hf-hub:someone/model", "test_resnet.r160_in1k"])
def test_no_model_name_makes_timm_open_a_pickle(name, tmp_path, monkeypatch):
    def from_hub(repo_id, filename, **options):
        if not (tmp_path / filename).exists():
            raise EntryNotFoundError(f"no {filename}")
        return str(tmp_path / filename)

    model, unpickled = timm.create_model("test_resnet"), []
    save_for_hf(model, tmp_path, safe_serialization=False)
    monkeypatch.setattr("timm.models._hub.hf_hub_download", from_hub)
    monkeypatch.setattr(torch, "load", lambda *args, **_: unpickled.append(args))
    text = f"timm:model={name.format(tmp_path)}"
    images = np.random.default_rng(0).random((2, 1, 32, 32), dtype=np.float32)
    with pytest.raises(InputError, match="Pickles are never opened"):
        extract(text, images)
    save_model(model, str(tmp_path / "model.safetensors"))
    assert extract(text, images).layer() == pytest.approx(timm_features(model, images), abs=1e-4)
    assert not unpickled


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_probe_is_scikit_learns_classifier_of_the_backbones_features(classes, tmp_path):
    model, settings = saved("test_resnet", tmp_path)
    labels = np.arange(40) % classes * 10
    images = np.random.default_rng(0).random((40, 1, 32, 32), dtype=np.float32)
    images[:, :, :16] *= 1 - labels[:, None, None, None] / 40
    features = timm_features(model, images).astype(float)
    expected = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=5000))
    expected.fit(features[:30], labels[:30])

    probe = specs.parse("extractor", f"linear-probe:{settings}").create()
    probe.prepare()
    train = [Sample(images[i], (1.0, 1.0), label=int(labels[i])) for i in range(30)]
    probe.load(probe.fit(Training(train)), "cpu")
    found = probe.extract(Batch(images[30:], (), range(10)))
    assert softmax(found.logits, 1) == pytest.approx(
        expected.predict_proba(features[30:]), abs=1e-3
    )
    assert found.layer() @ found.head[0].T + found.head[1] == pytest.approx(found.logits)
    findings = check_spec(specs.parse("extractor", f"linear-probe:{settings}"))
    assert not any(each.message for each in findings)
