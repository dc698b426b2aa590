"""The torch side of the built-in extractors, imported only when a network has to run."""

import torch

# MONAI 1.6 can't be imported without this decorator, which torch 2.16 removed with TorchScript.
# It only marked a class for that compiler. A user's own MONAI network is built after this too.
vars(torch.jit).setdefault("interface", lambda cls: cls)
