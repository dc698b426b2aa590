"""MSP, MC dropout, an ensemble and DUM for one volume: through Oodometer, or with plain MONAI.

Run as a script, so that each side's peak memory is its own. It prints its findings as JSON.
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import torch

from oodometer.baselines.networks import training, unet

SHAPES = {"2mm": (88, 104, 88), "1mm": (176, 208, 176)}
CLASSES, MEMBERS, PASSES, DROPOUT, WINDOW, LEVELS = 8, 5, 20, 0.1, 128, 4


def network(seed, build=unet.build):
    torch.manual_seed(seed)
    return build(1, CLASSES, 16, LEVELS, DROPOUT).eval()


def ours(image):
    from oodometer import Sample, tune_process
    from oodometer.registry import specs
    from oodometer.scoring.context import Context
    from oodometer.scoring.fitting import models_of
    from oodometer.scoring.forward import Request, forward
    from oodometer.scoring.methods import Method

    tune_process()  # as the command does
    spec = specs.parse("extractor", f"unet:levels={LEVELS},dropout={DROPOUT},window={WINDOW}")
    models = models_of(spec, MEMBERS, Context(cache=None))
    for model in models:
        weights = training._arrays(network(model.number).state_dict(), "model.")
        model.state = {"layout": np.array([1, CLASSES]), "target": np.empty(0, int), **weights}
        _ = model.loaded
    names = "msp", "dum", "deep-ensemble", "mc-dropout"
    methods = {name: Method(models, specs.parse("scorer", name)) for name in names}
    yield
    for _, answer in forward([Request(models[0], [Sample(image, (1.0,) * 3)], True, None)]):
        (found,) = answer
        outputs = {k: m.summarise(found.evidence, 1, found.batch) for k, m in methods.items()}
        yield {name: each["summary"][0] for name, each in outputs.items()}


@torch.inference_mode()
def peer(image):
    from monai.inferers import sliding_window_inference
    from unet_peer import monai_unet

    first, *others = (network(seed, monai_unet) for seed in range(MEMBERS))
    image, maps = torch.tensor(image[None]), []
    window = [min(side, WINDOW) for side in image.shape[2:]]
    yield

    def probabilities(model):
        return sliding_window_inference(image, window, 1, model).softmax(1)

    with first.model[2].register_forward_pre_hook(lambda _, inputs: maps.append(inputs[0])):
        logits, last = sliding_window_inference(image, window, 1, lambda x: (first(x), maps.pop()))
    found = {"msp": 1 - logits.softmax(1).amax(1).mean()}
    spectrum = torch.linalg.svdvals(last[0].flatten(1).T).log()
    found["dum"] = spectrum / spectrum.norm()
    members = [logits.softmax(1), *map(probabilities, others)]
    found["deep-ensemble"] = torch.stack(members).var(0, correction=0).mean()
    del members
    for layer in first.modules():
        layer.training = isinstance(layer, torch.nn.Dropout3d)
    # All windows of a pass share its masks, as ours do.
    passes = [
        probabilities(lambda x, n=n: torch.manual_seed(n) and first(x)) for n in range(PASSES)
    ]
    yield found | {"mc-dropout": torch.stack(passes).var(0, correction=0).mean()}


if __name__ == "__main__":
    side, grid = sys.argv[1:]
    steps = globals()[side](np.random.default_rng(0).normal(size=(1, *SHAPES[grid])).astype("f4"))
    next(steps)
    start = time.perf_counter()
    scores = {name: each.tolist() for name, each in next(steps).items()}
    seconds = time.perf_counter() - start
    # Linux's own figure, since getrusage's starts from the parent process's.
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9
    print(json.dumps({"seconds": seconds, "gigabytes": peak, "scores": scores}))
