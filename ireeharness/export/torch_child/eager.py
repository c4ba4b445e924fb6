"""Runs the user's own object in eager PyTorch, on the weights that it was exported with."""

import pickle
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ireeharness.errors import CannotTest, InputRefused
from ireeharness.export import source
from ireeharness.export.torch_child.layout import Layout, Slot
from ireeharness.export.torch_child.model import Model, load, own_frames
from ireeharness.export.torch_request import Request, TorchExport, seed_for
from ireeharness.reference import tensors
from ireeharness.reference.account import NOISE_MARGIN, NOISY_RUNS, Account, wide
from ireeharness.reference.job import Arrays, play
from ireeharness.reference.torch_child import arrays
from ireeharness.reference.torch_child.arrays import Tensor
from ireeharness.reference.torch_child.machine import NEXT_STEP
from ireeharness.workload import NULL, Array, Call, Results, Value
from ireeharness.workload.spec import Excuse


def results(request: Request, export: TorchExport, weights: Path, calls: Sequence[Call]) -> Results:
    """From the first call on that draws random numbers, every result is `NULL`."""
    runner = _runner(request, export, weights)
    found = runner.play(calls)
    return {
        call: [NULL if call >= runner.first_random else Value.of(array) for array in outputs]
        for call, outputs in found.items()
    }


def excuse(
    request: Request,
    export: TorchExport,
    weights: Path,
    calls: Sequence[Call],
    result: int,
    actual: Value,
) -> Excuse | None:
    """For a result of the last call. It knows only rounding, by running the model in f64."""
    runner, last = _runner(request, export, weights), len(calls) - 1
    saved = [(tensor, tensor.clone()) for tensor in runner.model.tensors().values()]
    plain = runner.play(calls)[last][result]
    if runner.first_random <= last:
        raise CannotTest(f"{request.label} draws random numbers")
    if plain.shape != actual.array.shape:
        return None

    def widened(choice: int | None) -> Array:
        """With a `choice`, each weight and input is off by up to one rounding."""
        runner.noise = None if choice is None else torch.Generator().manual_seed(choice)
        for tensor, original in saved:
            tensor.data = runner.widened(original).clone()
        return wide(runner.play(calls, widen=True)[last][result])

    with np.errstate(all="ignore"):
        account = Account("PyTorch", actual, plain)
        noisy = (lambda: [widened(choice) for choice in range(NOISY_RUNS)], NOISE_MARGIN)
        return account.settle([lambda: account.rounding(widened(None), [noisy])])


@dataclass
class _Runner:
    model: Model
    layout: Layout
    changed: Sequence[int]
    first_random: float = float("inf")
    noise: torch.Generator | None = None

    def __post_init__(self) -> None:
        self._function = self.model.target.module() if self.model.is_exported else self.model.target

    def play(self, calls: Sequence[Call], widen: bool = False) -> dict[int, Arrays]:
        def invoke(index: int, _: Call, inputs: Arrays) -> Arrays:
            given = list(map(_as_argument, inputs, self.layout.slots))
            given = list(map(self.widened, given)) if widen else given
            before = torch.get_rng_state()
            try:
                outputs = self.layout.call(self._function, given)
            except Exception as error:
                raise self._refusal(error, given) from error
            if not torch.equal(before, torch.get_rng_state()):
                self.first_random = min(index, self.first_random)
            return [arrays.to_array(t) for t in (*outputs, *(given[n] for n in self.changed))]

        with torch.no_grad():
            return play(calls, invoke)

    def widened(self, tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor
        exact = tensor.detach().double()
        if self.noise is None:
            return exact
        error = torch.rand(exact.shape, generator=self.noise, dtype=exact.dtype) - 0.5
        return torch.where(
            exact.frac() == 0, exact, exact * (1 + error * torch.finfo(tensor.dtype).eps)
        )

    def _refusal(self, error: Exception, given: Sequence[Tensor]) -> CannotTest:
        """The inputs' values are at fault if the model runs on others of the same types."""
        request = self.model.request
        frames = own_frames(traceback.extract_tb(error.__traceback__))
        frames = [frame for frame in frames if "-packages" not in frame.filename] or frames
        for fill in (0, 1, None):
            try:
                self.layout.call(self._function, [Slot.like(t).filled(fill) for t in given])
            except Exception:
                continue
            reason = str(error).strip().partition("\n")[0][:300]
            line = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else None
            return InputRefused(f"PyTorch refuses these inputs: {reason}", NEXT_STEP, line)
        cause = source.describe(error, request.path, request.name)
        return CannotTest(f"PyTorch cannot run {request.label}: {cause}")


def _runner(request: Request, export: TorchExport, weights: Path) -> _Runner:
    with source.blamed_on(request.path, request.name), torch.no_grad():
        if request.name:
            seed_for(request)
        model = load(request)
        if request.name and weights.exists():
            _restore(model, weights)
        return _Runner(model, pickle.loads(export.layout), export.changed)


def _restore(model: Model, path: Path) -> None:
    """A file may make other weights each time that it runs, whatever the seed."""
    stored = tensors.header(path)
    for name, tensor in model.tensors().items():
        if name in stored:
            array = tensors.read(path, stored[name], arrays.numpy_type(tensor.dtype))
            shape = tensor.shape if tensor.is_complex() else stored[name].shape
            saved = arrays.to_tensor(array.reshape(tuple(shape)))
            if torch.nn.parameter.is_lazy(tensor):
                tensor.materialize(saved.shape)
            if tensor.is_contiguous() and tensor.shape == saved.shape:
                tensor.copy_(saved)  # which its views see too
            else:
                tensor.data = saved


def _as_argument(array: Array, slot: Slot) -> Tensor:
    return arrays.to_tensor(tensors.as_type(array, arrays.numpy_type(slot.dtype)))
