"""Write PyTorch's losses and gradients: `python -m tests.data.make_loss_figures`."""

import json
from pathlib import Path

import numpy as np

FIGURES = Path(__file__).with_name("loss_figures.json")
Z = np.random.default_rng(0).normal(size=(4, 3)) * 3
SOFT = np.random.default_rng(1).dirichlet(np.ones(3), size=4)
# The loss's name, the outputs, the targets and the options
CASES = {
    "soft": ("cross_entropy", Z[0], SOFT[0], {}),
    "one-hot": ("cross_entropy", Z[0], np.eye(3)[1], {}),
    "sequence": ("cross_entropy", Z, np.array([2, 0, 1, 1]), {}),
    "soft sequence": ("cross_entropy", Z, SOFT, {}),
    "ignored": ("cross_entropy", Z, np.array([2, -1, 0, -1]), {"ignore": -1}),
    "ignored class": ("cross_entropy", Z, np.array([2, 0, 1, 0]), {"ignore": 0}),
    "binary": ("binary_cross_entropy", Z[0], np.array([0.0, 0.3, 1.0]), {}),
}


def main():
    import torch
    from torch.nn import functional

    lines = []
    for name, (loss, z, y, options) in CASES.items():
        z, y = torch.tensor(z, requires_grad=True), torch.tensor(y)
        if loss == "cross_entropy":
            value = functional.cross_entropy(z, y, ignore_index=options.get("ignore", -100))
        else:
            value = functional.binary_cross_entropy_with_logits(z, y, reduction="sum")
        value.backward()
        lines.append(f'"{name}": {json.dumps([value.item(), z.grad.tolist()])}')
    FIGURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
