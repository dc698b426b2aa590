"""Compiles a network with OpenVINO, whose float32 kernels are quicker than torch's on a CPU."""

import copy
import logging
import math
import os
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import cache
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from oodometer.baselines.networks.speedups import same_outputs
from oodometer.errors import describe_error
from oodometer.hashing import digest

Outputs = Callable[[Any, Tensor], dict[str, Tensor]]
"""Runs a network on a batch, and names what it gives."""

# A large picture is as quick alone. Small ones gain by reading the weights once for many.
_BATCH_PIXELS, _MAX_BATCH = 2**16, 32
_log = logging.getLogger(__name__)
_converting = Lock()  # torch's tracer changes global settings


@cache
def _openvino() -> Any:
    """OpenVINO without its converter tool, which reports to Intel as soon as it is imported."""
    # Without this switch, OpenVINO's thread library, TBB, frees some memory with glibc even if a
    # preloaded allocator such as jemalloc gave it out. That aborts the process.
    os.environ.setdefault("TBB_ENABLE_SANITIZERS", "1")
    converter = "openvino.tools.ovc"
    blocked: Any = None  # Python refuses to import a module that is listed as None
    sys.modules.setdefault(converter, blocked)
    try:
        import openvino
    finally:
        if sys.modules[converter] is blocked:
            del sys.modules[converter]
    return openvino


class _WithOutputs(nn.Module):
    def __init__(self, model: nn.Module, outputs: Outputs) -> None:
        super().__init__()
        self.model, self.outputs = model, outputs

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        # With channels last, a map is in the order in which scorers read it.
        return tuple(each.movedim(1, -1) for each in self.outputs(self.model, images).values())


class CompiledNetwork:
    """A network's outputs for pictures of one shape. Several threads may call it at once.

    Every pass has the same number of pictures, so no result depends on the size of a batch.
    """

    def __init__(self, model: nn.Module, outputs: Outputs, probe: Tensor) -> None:
        fitting = min(max(_BATCH_PIXELS // probe.shape[2:].numel(), 1), _MAX_BATCH)
        self.size = 2 ** int(math.log2(fitting))  # which divides most batches
        with torch.inference_mode(False), torch.no_grad():
            batch = torch.zeros(self.size, *probe.shape[1:])
            self.graph = _converted(_WithOutputs(copy.deepcopy(model), outputs), batch)
        shown = outputs(model, probe)
        self.shapes = {name: each.movedim(1, -1).shape[1:] for name, each in shown.items()}
        self.idle_requests: dict[int, list[Any]] = defaultdict(list)

    def gives(self, expected: dict[str, Tensor], images: Tensor) -> bool:
        found = self(images, lambda name: True)
        return [*found] == [*expected] and same_outputs([*found.values()], [*expected.values()])

    def __call__(self, images: Tensor, is_wanted: Callable[[str], bool]) -> dict[str, Tensor]:
        """The wanted outputs, on as many threads as torch would use."""
        wanted = {name: number for number, name in enumerate(self.shapes) if is_wanted(name)}
        found = {name: np.empty((len(images), *self.shapes[name]), np.float32) for name in wanted}
        request = self._request(threads := torch.get_num_threads())
        batch = request.get_input_tensor().data
        for start in range(0, len(images), self.size):
            count = len(some := images[start : start + self.size])
            batch[:count], batch[count:] = some.numpy(), 0
            request.infer(share_outputs=True)
            for name, number in wanted.items():
                found[name][start : start + count] = request.get_output_tensor(number).data[:count]
        self.idle_requests[threads].append(request)
        return {name: torch.from_numpy(each).movedim(-1, 1) for name, each in found.items()}

    def _request(self, threads: int) -> Any:
        """Buffers and kernels that no other thread is using."""
        with _converting:
            if idle := self.idle_requests[threads]:
                return idle.pop()
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # or it would round to 16 bits where a CPU can
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        }
        return _openvino().Core().compile_model(self.graph, "CPU", settings).create_infer_request()


def _converted(model: nn.Module, images: Tensor) -> Any:
    with _converting:
        frontend = _openvino().frontend.FrontEndManager().load_by_framework("pytorch")
        from openvino.frontend.pytorch.fx_decoder import TorchFXPythonDecoder

        decoder = TorchFXPythonDecoder.from_exported_program(torch.export.export(model, (images,)))
        graph = frontend.convert(frontend.load(decoder))
        graph.reshape(list(images.shape))
    return graph


_recent: deque[tuple[str, CompiledNetwork]] = deque(maxlen=2)
"""Compiling takes a second or two, and a program often loads one network many times."""


def compiled(model: nn.Module, outputs: Outputs, shape: Sequence[int]) -> CompiledNetwork | None:
    """The compiled network, or None for one of the few that OpenVINO can't run rightly."""
    probe = torch.randn(1, *shape, generator=torch.Generator().manual_seed(0))
    expected = outputs(model, probe)
    key = digest(list(shape), {name: each.numpy() for name, each in model.state_dict().items()})
    for known, network in list(_recent):
        if known == key and network.gives(expected, probe):
            return network
    try:
        network = CompiledNetwork(model, outputs, probe)
        if not network.gives(expected, probe):
            raise ValueError("its outputs differ from torch's")
    except Exception as error:  # tracing and converting raise errors of many kinds
        _log.info("torch runs this network, since OpenVINO can't: %s", describe_error(error))
        return None
    _recent.append((key, network))
    return network
