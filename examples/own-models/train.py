"""Stands in for your own training code: it fits three checkpoints on a suite's exported images."""

import argparse
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_model

# MONAI 1.6 can't be imported without this decorator, which torch 2.16 removed.
vars(torch.jit).setdefault("interface", lambda cls: cls)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path, help="a Python file with build()")
parser.add_argument("images", type=Path, help="a folder from `oodometer export`")
parser.add_argument("--steps", type=int, default=600)
arguments = parser.parse_args()

train = pd.read_csv(arguments.images / "index.csv").query("source == 'train'")
images = torch.tensor(np.load(arguments.images / train.file.iloc[0]))
if train.label.notna().all():
    targets, batch = torch.tensor(train.label.to_numpy()).long(), 64
else:
    targets, batch = torch.tensor(np.load(arguments.images / "train-masks.npy") > 0).long(), 2

for member in range(3):
    torch.manual_seed(member)
    model = runpy.run_path(str(arguments.model))["build"]()
    optimiser = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(arguments.steps):
        chosen = torch.randint(len(images), (batch,))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images[chosen]), targets[chosen]).backward()
        optimiser.step()
    save_model(model, f"{arguments.model.stem}-{member}.safetensors")
