"""Writes everything-version-1.npz. Run it with release 0.1.0 as the `nn` that Python imports."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent

if __name__ == "__main__":
    model = runpy.run_path(str(HERE.parent / "nn" / "holders.py"))["Everything"]()
    model.layer.weight, model.layer.bias = [[2], [3]], [5, 7]
    model.second.weight, model.second.bias = [[11, 13]], [17]
    model.neuron.w[0].data, model.neuron.b.data, model.neuron.activation.a.data = 19, 23, 29
    model.shared.a.data, model.keys["1"].data = 31, 37
    model.save(HERE / "everything-version-1.npz")
