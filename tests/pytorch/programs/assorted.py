"""Small models of the kinds that users name."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

print("A file may print.")


@dataclass
class Output:
    hidden: torch.Tensor
    absent: None
    more: dict


class Encoder(nn.Module):
    """Its weights are tied, and other ones each time that the file runs."""

    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False)
        self.embed.weight.data = torch.tensor(np.random.default_rng().normal(size=(10, 4))).float()
        self.head.weight = self.embed.weight
        self.register_buffer("kept", torch.rand(10) > 0.5, persistent=False)

    def forward(self, input_ids=None, attention_mask=None, labels=None):
        hidden = self.head(self.embed(input_ids)) * attention_mask[..., None]
        return Output(hidden, None, {"kept": hidden * self.kept, "count": 3})


class Digits(nn.Module):
    def __init__(self):
        super().__init__()
        self.head, self.conv = nn.Linear(2 * 12 * 12, 3), nn.Conv2d(1, 2, 5)

    def forward(self, image):
        return self.head(nn.functional.max_pool2d(self.conv(image), 2).flatten(1))


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.text, self.image = nn.Embedding(9, 4), nn.Conv2d(3, 4, 8, 8)
        self.pretrained_cfg = {"input_size": (3, 16, 24)}

    def forward(self, a, b):
        return self.image(a).mean((2, 3)) * self.text(b).mean(1)


class Wide(nn.Module):
    def __init__(self, width):
        super().__init__()


narrow = nn.Linear(4, 2).bfloat16()
double = nn.Linear(4, 2).double()
recurrent = nn.GRU(3, 2)
recurrent.example_inputs = (torch.ones(2, 1, 3),)
training = nn.BatchNorm1d(2)
TABLE = 1 + torch.tensor(np.random.default_rng().random((6, 3))).float()


def make():
    return nn.Linear(3, 1), (torch.full((2, 3), 5.0),)


def _rows(index):
    return nn.functional.embedding(index, TABLE)


def lookup(index):
    return _rows(index) * 2


def project(x):
    return x @ TABLE


def scale(x, by: int):
    x *= by
    return x.sum()


def noisy(x):
    return torch.dropout(x, 0.5, True), x + 1


def track(x):
    training(x)
    return training.running_mean + 0


def branch(x):
    return x if x.sum() > 0 else torch.neg(x)


def count(x):
    return torch.numel(x)


def cube(x):
    return x.view(7, 11, 13) * torch.pi
