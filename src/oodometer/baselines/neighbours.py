"""Exact nearest-neighbour distances through faiss."""

import numpy as np

from oodometer.registry import Array

# faiss works in float32, so it only proposes candidates: these many more than asked for.
_SPARE = 8
_GPU_MAX_CANDIDATES = 2048
_BLOCK_VALUES = 2**22


class Neighbours:
    def __init__(self, reference: Array, device: str = "cpu") -> None:
        # Centred and scaled, since float32 loses small distances far from the origin.
        self.centre = reference.mean(axis=0)
        self.scale = np.abs(reference - self.centre).max() or 1.0
        self.points = (reference - self.centre) / self.scale
        self.device = device

    def distance(self, queries: Array, k: int) -> Array:
        """The float64 Euclidean distance from each query to its k-th nearest reference row."""
        if k > len(self.points):
            raise ValueError(f"k={k} is above the reference size of {len(self.points)}")
        queries = (queries - self.centre) / self.scale
        found = self._candidates(queries, min(k + _SPARE, len(self.points)))
        # Rounding swaps only near ties, so the k-th is among the candidates around that place.
        skipped = max(0, k - 1 - _SPARE)
        found = found[:, skipped:]
        rows = max(1, _BLOCK_VALUES // (found.shape[1] * queries.shape[1]))
        squares = np.empty(found.shape)
        for start in range(0, len(queries), rows):
            block = slice(start, start + rows)
            gaps = self.points[found[block]] - queries[block, None]
            squares[block] = np.einsum("nkd,nkd->nk", gaps, gaps)
        return np.sqrt(np.sort(squares, axis=1)[:, k - 1 - skipped]) * self.scale

    def _candidates(self, queries: Array, count: int) -> Array:
        import faiss

        # Clipped so that the squares of a wild outlier don't overflow float32.
        inputs = np.clip(queries, -1e15, 1e15).astype(np.float32), self.points.astype(np.float32)
        on_gpu = self.device.startswith("cuda") and faiss.get_num_gpus() > 0
        if on_gpu and count <= _GPU_MAX_CANDIDATES:
            number = int(self.device.partition(":")[2] or 0)
            return faiss.knn_gpu(faiss.StandardGpuResources(), *inputs, count, device=number)[1]
        return faiss.knn(*inputs, count)[1]
