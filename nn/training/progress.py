"""Showing how training is going: a bar where one can be redrawn, a few plain lines elsewhere."""

import math
import sys

from tqdm import tqdm


class Progress:
    """A progress report over `epochs` of so many `steps` each."""

    def __init__(self, epochs: int, steps: int, shown: bool) -> None:
        # A notebook can redraw a bar, but shows standard error in red.
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self.stream = sys.stdout if in_notebook else sys.stderr
        shown = shown and self.stream is not None  # Under pythonw there is none.
        self.epochs = epochs
        as_lines = shown and not (in_notebook or self.stream.isatty())
        tenths = {math.ceil(epochs * i / 10) for i in range(1, 11)}
        self.lines_due = sorted(tenths) if as_lines else []  # The epochs that get a line
        self.bar = tqdm(
            total=epochs * steps,
            unit="step",
            file=self.stream,
            disable=as_lines or not shown,
        )

    def show(self, losses: list[float], validation_losses: list[float]) -> None:
        """Report on the epochs that have ended since the last call."""

        def text(epoch: int) -> str:
            validation = (
                f", validation {validation_losses[epoch - 1]:.4g}" if validation_losses else ""
            )
            return f"epoch {epoch}/{self.epochs}, loss {losses[epoch - 1]:.4g}{validation}"

        self.bar.set_description_str(text(len(losses)), refresh=False)
        while self.lines_due and self.lines_due[0] <= len(losses):
            print(text(self.lines_due.pop(0)), file=self.stream, flush=True)
