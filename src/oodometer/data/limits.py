"""Sizes past which input is refused before it is decoded."""

MAX_PIXELS = 8192 * 8192
"""Of a picture. The largest radiographs have under half as many."""
MAX_VOXELS = 512 * 512 * 2048
"""Of a volume: a whole-body CT."""
MAX_ARRAY_BYTES = 64 * 10**9
"""Of one unpacked array of an npz. ChestMNIST at 224 px has 4 GB."""
