"""Instruments that show what a network does: backpropagation, gradient flow, drawings and plots."""
