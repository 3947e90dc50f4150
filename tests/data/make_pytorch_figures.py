"""Train the test models in PyTorch, in float64, and keep what came out in pytorch_figures.json.

Run it from the project's root: python -m tests.data.make_pytorch_figures
"""

import functools
import json
from pathlib import Path

import numpy as np

import nn
from tests.nn.zoo import ZOO, specimen


def translate(module, torch):
    """The same module in PyTorch, with the same parameters."""
    layers = torch.nn

    def filled(twin, weight, bias):
        twin.weight.data, twin.bias.data = torch.tensor(weight), torch.tensor(bias)
        return twin

    def activated(twin, activation):
        kinds = {"relu": layers.ReLU, "tanh": layers.Tanh, "sigmoid": layers.Sigmoid}
        return layers.Sequential(twin, kinds[activation.name]()) if activation else twin

    class Function(layers.Module):
        def __init__(self, function, *parts):
            super().__init__()
            self.function = function
            self.parts = layers.ModuleList(translate(part, torch) for part in parts)

        def forward(self, x):
            return self.function(x, *(part(x) for part in self.parts))

    class Outputs(layers.Module):
        def __init__(self, ours):
            super().__init__()
            is_rnn = isinstance(ours, nn.RNN)
            options = {"nonlinearity": ours.cell.activation.name} if is_rnn else {}
            kind = layers.RNN if is_rnn else layers.LSTM
            self.twin = twin = kind(ours.nin, ours.hidden, batch_first=True, **options).double()
            on_x, on_h = np.hsplit(ours.cell.weight, [ours.nin])
            twin.weight_ih_l0.data, twin.weight_hh_l0.data = torch.tensor(on_x), torch.tensor(on_h)
            twin.bias_ih_l0.data = torch.tensor(ours.cell.bias)
            twin.bias_hh_l0.requires_grad_(False).zero_()  # One bias is enough.

        def forward(self, x):
            return self.twin(x)[0]

    class BatchNorm(layers.BatchNorm1d):
        def forward(self, x):  # An image's positions count as a sequence's do.
            return super().forward(x.flatten(2) if x.ndim > 2 else x).reshape(x.shape)

    def attend(ours, x, *qkv):
        by_head = (part.unflatten(-1, (ours.heads, -1)).transpose(1, 2) for part in qkv)
        heads = layers.functional.scaled_dot_product_attention(*by_head, is_causal=ours.causal)
        return heads.transpose(1, 2).flatten(2)

    match module:
        case nn.MLP() | nn.Sequential():
            return layers.Sequential(*(translate(layer, torch) for layer in module.layers))
        case nn.Neuron():
            weight, bias = np.array([[w.data for w in module.w]]), np.array([module.b.data])
            return activated(filled(layers.Linear(1, 1), weight, bias), module.activation)
        case nn.Layer():
            return activated(
                filled(layers.Linear(1, 1), module.weight, module.bias), module.activation
            )
        case nn.Conv2d():
            twin = layers.Conv2d(1, 1, module.kernel, module.stride, module.padding)
            return activated(filled(twin, module.weight, module.bias), module.filters.activation)
        case nn.LayerNorm() | nn.BatchNorm():
            kind = layers.LayerNorm if isinstance(module, nn.LayerNorm) else BatchNorm
            gain, bias = (np.array([p.data for p in part]) for part in (module.gain, module.bias))
            return filled(kind(len(gain)).double(), gain, bias)
        case nn.MaxPool2d():
            return layers.MaxPool2d(module.size)
        case nn.Dropout():
            return layers.Dropout(module.p)
        case nn.Flatten():
            return layers.Flatten()
        case nn.Residual():
            return Function(lambda x, change: x + change, module.module)
        case nn.SelfAttention():
            parts = module.query, module.key, module.value
            return Function(functools.partial(attend, module), *parts)
        case nn.RNN() | nn.LSTM():
            return Outputs(module)
        case nn.Embedding():
            return layers.Embedding.from_pretrained(torch.tensor(module.weight), freeze=False)


def main():
    import torch
    from torch.nn import functional

    losses = {
        nn.cross_entropy: functional.cross_entropy,
        nn.squared_error: lambda z, y: functional.mse_loss(z, y, reduction="sum") / 2 / len(y),
        nn.binary_cross_entropy: lambda z, y: functional.binary_cross_entropy_with_logits(
            z[:, 0], y.double()
        ),
        nn.hinge: lambda z, y: (1 - y * z[:, 0]).relu().mean(),
    }
    optimisers = {
        "sgd": lambda params: torch.optim.SGD(params, lr=0.1),
        "momentum": lambda params: torch.optim.SGD(params, lr=0.05, momentum=0.9),
        "adam": lambda params: torch.optim.Adam(params, lr=0.01, eps=1e-4),
    }
    lines = []
    for name in ZOO:
        for optimiser_name, make in optimisers.items():
            model, loss, X, y = specimen(name)
            twin, X, y = translate(model, torch), torch.tensor(X), torch.tensor(y)
            optimiser, history = make(twin.parameters()), [0.0] * 3
            for epoch in range(3):
                for rows in (slice(0, 4), slice(4, 7)):
                    optimiser.zero_grad()
                    mean = losses[loss](twin(X[rows]), y[rows])
                    mean.backward()
                    optimiser.step()
                    history[epoch] += mean.item() * len(y[rows]) / 7
            figures = {"loss": history, "output": twin.eval()(X[:1]).ravel().tolist()}
            lines.append(f'"{name} {optimiser_name}": {json.dumps(figures)}')
    Path(__file__).with_name("pytorch_figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
