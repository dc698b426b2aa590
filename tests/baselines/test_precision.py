"""A caller's settings are tried in a forked process, since torch's defaults can't be put back."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import pytest
import torch

from oodometer import Training
from oodometer.baselines.networks.precision import full_precision
from oodometer.baselines.networks.training import train

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
OPERATIONS = ["cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv"]
CALLERS = [
    "pass",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True",
    "torch.backends.fp32_precision = 'tf32'",
    "torch.backends.fp32_precision = 'ieee'",
    "torch.backends.cudnn.fp32_precision = 'tf32'",
    "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.backends.mkldnn.conv.fp32_precision = 'bf16'",
]


def settings():
    names = ["cudnn.allow_tf32", "cuda.matmul.allow_tf32", "cudnn.benchmark", "cudnn.deterministic"]
    names += ["fp32_precision", *(f"{each}.fp32_precision" for each in ["cudnn", *OPERATIONS])]
    readers = {name: attrgetter(name) for name in names}
    found = {}
    for name, read in (
        readers | {"matmul": lambda _: torch.get_float32_matmul_precision()}
    ).items():
        try:
            found[name] = read(torch.backends)
        except RuntimeError:
            found[name] = "unreadable"
    return found


def is_exact():
    found = settings()
    return all(found[f"{each}.fp32_precision"] in ("ieee", "none") for each in OPERATIONS)


def guarded(_):
    with full_precision():
        return all(is_exact() for _ in range(20))


def observe(caller, passes):
    torch.cuda.is_initialized = lambda: True
    exec(caller)
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as threads:
        exact = all(threads.map(guarded, range(passes)))
    after = [settings()]
    torch.backends.fp32_precision = "none"  # what was inherited must still be
    after.append(settings())
    return exact, after


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("caller", CALLERS)
def test_threads_compute_exactly_and_leave_the_callers_settings_as_they_were(caller):
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        (exact, after), (_, untouched) = (pool.apply(observe, (caller, n)) for n in (40, 0))
    assert exact
    assert after == untouched


def test_training_is_deterministic_when_its_own_model_starts_cuda(monkeypatch):
    models, deterministic = [], []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: bool(models))

    def build():
        models.append(torch.nn.Linear(1, 1))
        return models[0]

    def loss(model, _):
        deterministic.append(torch.backends.cudnn.deterministic)
        return model.bias.sum()

    train(build, loss, Training([]), steps=2, rate=0.1)
    assert deterministic == [True, True]
    assert not torch.backends.cudnn.deterministic
