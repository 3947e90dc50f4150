"""Showing how training is going: a bar where one can be redrawn, a few plain lines elsewhere."""

import math
import sys

from tqdm import tqdm

from nn.training.history import History


class Progress:
    """A progress report over `epochs` of so many `steps` each."""

    def __init__(self, epochs: int, steps: int, shown: bool) -> None:
        # A notebook can redraw a bar, but shows standard error in red.
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.stream = sys.stdout if in_notebook else sys.stderr
        shown = shown and self.stream is not None  # Under pythonw there is none.
        self.epochs, self.shown = epochs, shown
        as_lines = shown and not (in_notebook or self.stream.isatty())
        tenths = {math.ceil(epochs * i / 10) for i in range(1, 11)}
        self.lines_due = sorted(tenths) if as_lines else []  # The epochs that get a line
        self.bar = tqdm(
            total=epochs * steps,
            unit="step",
            file=self.stream,
            disable=as_lines or not shown,
        )

    def show(self, history: History) -> None:
        """Report on the epochs that have ended since the last call."""
        self.bar.set_description_str(self._text(history, len(history.loss)), refresh=False)
        while self.lines_due and self.lines_due[0] <= len(history.loss):
            print(self._text(history, self.lines_due.pop(0)), file=self.stream, flush=True)

    def finish(self, history: History, restored: bool) -> None:
        """Say if training stopped early, and which epoch's weights were restored."""
        self.bar.close()
        if self.shown and len(history.loss) < self.epochs:
            print(f"stopped after {self._text(history, len(history.loss))}", file=self.stream)
        if self.shown and restored and history.best_epoch:
            print(f"kept the best: {self._text(history, history.best_epoch)}", file=self.stream)

    def _text(self, history: History, epoch: int) -> str:
        curves = [("loss", history.loss), ("validation", history.validation_loss)]
        for name, curve in history.metrics.items():
            curves += [(name, curve), ("validation", history.validation_metrics.get(name, []))]
        figures = [f"{name} {curve[epoch - 1]:.4g}" for name, curve in curves if curve]
        return ", ".join([f"epoch {epoch}/{self.epochs}", *figures])
