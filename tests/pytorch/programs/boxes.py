"""IREE 3.3.0 swaps the two halves of this model's result, and 3.6.0 does not."""

import torch
from torch import nn


class Boxes(nn.Module):
    def __init__(self):
        super().__init__()
        self.centre, self.radius = nn.Linear(300, 3), nn.Parameter(torch.rand(3))

    def forward(self, features):
        low = self.centre(features) - self.radius * self.radius
        high = low + self.radius
        return torch.cat([high, low])


model = Boxes().eval()
