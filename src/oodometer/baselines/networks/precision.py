"""Keeps torch at full float32 precision, whatever the calling program has asked of it.

TF32 and bfloat16 round to ten bits or fewer, which moves scores. Torch's switches for them are
global, so they are set while any thread needs them and restored when the last one has finished.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

import torch

_lock, _restore, _users = Lock(), ExitStack(), 0


@contextmanager
def full_precision(cudnn_may_round: bool = False) -> Iterator[None]:
    """Compute in true float32, with deterministic kernels.

    Args:
        cudnn_may_round: Whether a GPU's convolutions may still use TF32, as suits training.
    """
    global _users
    with _lock:
        _users += 1
    try:
        with _lock:
            _apply(cudnn_may_round)
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore.close()


def _apply(cudnn_may_round: bool) -> None:
    backends: Any = torch.backends
    on_gpu = torch.cuda.is_initialized()
    if on_gpu:
        _set(backends.cudnn, "deterministic", True)
        _set(backends.cudnn, "benchmark", False)

    # Torch refuses to read the older setting once the newer ones contradict it.
    with suppress(RuntimeError):
        if (asked := torch.get_float32_matmul_precision()) != "highest":
            matmul = backends.mkldnn.matmul  # restoring the older setting overwrites this one
            _restore.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
            _restore.callback(torch.set_float32_matmul_precision, asked)
            torch.set_float32_matmul_precision("highest")

    operations = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    if on_gpu:
        operations.append(backends.cuda.matmul)
    if on_gpu and not cudnn_may_round:
        operations += [backends.cudnn.conv, backends.cudnn.rnn]
    if any(each.fp32_precision in ("tf32", "bf16") for each in operations):
        # Parents come first, so that a setting which is only inherited is never written.
        for each in (backends, backends.cudnn, *operations):
            _set(each, "fp32_precision", "ieee")


def _set(owner: object, name: str, value: object) -> None:
    if (old := getattr(owner, name)) != value:
        setattr(owner, name, value)
        _restore.callback(setattr, owner, name, old)
