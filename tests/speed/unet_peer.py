"""The network that `unet` reproduces."""

from torch import nn

import oodometer.baselines.networks  # noqa: F401 (it makes MONAI importable)


def monai_unet(channels, classes, width, levels, dropout):
    from monai.networks.nets import UNet

    model = UNet(
        spatial_dims=3,
        in_channels=channels,
        out_channels=classes,
        channels=[width * 2**level for level in range(levels)],
        strides=[2] * (levels - 1),
        num_res_units=2,
        norm="batch",
        act=("leakyrelu", {"inplace": True}),
        dropout=dropout,
    )
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Dropout):
            spared = name.startswith("model.2.")
            model.set_submodule(name, nn.Identity() if spared else nn.Dropout3d(dropout))
    return model
