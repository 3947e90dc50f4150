"""Fitting a model to data: `fit`, its step, the checks of its data, and its progress."""
