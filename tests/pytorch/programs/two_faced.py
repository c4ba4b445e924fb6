"""A model whose export computes something else than it does."""

import torch

example_inputs = (torch.ones(4),)


def model(x):
    return x + (1 if torch.compiler.is_compiling() else 100)
