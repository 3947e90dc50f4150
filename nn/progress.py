"""Showing how training is going: a bar where one can be redrawn, a few plain lines elsewhere."""

import sys

from tqdm import tqdm


class Progress:
    """A progress report over `epochs` of so many `steps` each."""

    def __init__(self, epochs: int, steps: int, shown: bool) -> None:
        in_notebook = "ipykernel" in sys.modules  # There, standard error shows in red.
        self.epochs = epochs
        self.as_lines = shown and not (in_notebook or sys.stderr.isatty())
        self.bar = tqdm(
            total=epochs * steps,
            unit="step",
            file=sys.stdout if in_notebook else sys.stderr,
            disable=self.as_lines or not shown,
        )

    def end_epoch(self, epoch: int, loss: float, validation_loss: list[float]) -> None:
        """Report an epoch's loss, and the last of the validation losses if there are any."""
        text = f"epoch {epoch}/{self.epochs}, loss {loss:.4g}"
        if validation_loss:
            text += f", validation {validation_loss[-1]:.4g}"
        self.bar.set_description_str(text, refresh=False)
        if self.as_lines and 10 * epoch // self.epochs > 10 * (epoch - 1) // self.epochs:
            print(text, file=sys.stderr, flush=True)
