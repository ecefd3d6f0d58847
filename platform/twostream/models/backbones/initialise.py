from torch import nn


def initialise_for_relu(network: nn.Module) -> None:
    """He initialisation. With torch's default, a deep stack without batch norm fades to nothing."""
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d | nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
            if module.bias is not None:
                nn.init.zeros_(module.bias)
