"""The `autodiff` command."""

from autodiff.cli.command import main

__all__ = ["main"]
