"""What a bundle says about itself. It has no place for a path, a command or a variable."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ireeharness.engines.kinds import TOOL
from ireeharness.errors import UsageError
from ireeharness.host import releases
from ireeharness.results import Finding, Lane, Limits, Sanitizer
from ireeharness.results.report import Cpu, Window
from ireeharness.results.wording import printable

VERSION = 1

MANIFEST = "manifest.json"
WORKLOAD = "workload.toml"
SCRIPT = "repro.sh"
ISSUE = "REPORT.md"

_Word = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_-]{0,63}\Z")]
_Driver = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9-]{0,31}(://[0-9]{0,4})?\Z")]
_Version = Annotated[str, Meta(pattern=r"\A[0-9][0-9a-z.+]{0,63}\Z")]
_Count = Annotated[int, Meta(ge=0, le=2**53)]
_ValueFile = Annotated[str, Meta(pattern=r"\Avalues/[0-9]{1,9}\.(npy|bin)\Z")]
_Site = Annotated[str, Meta(pattern=r"\A[^\s,/]{1,1024}\Z")]


class _Strict(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """A key that the first release lacks is left unset where it can be, or that would refuse it."""


class Settings(_Strict):
    """The lane and its limits. The flags are in the workload file."""

    iree: _Version
    iree_runtime: _Version | None = None
    driver: _Driver = "local-task"
    backend: _Word | None = None
    sanitizer: Sanitizer = "plain"
    workers: Annotated[int, Meta(ge=1, le=64)] | None = None
    engine: Literal["wheel", "tool"] | None = None
    target: _Word | None = None
    probe: bool = True
    chaos: bool = False
    holds: Annotated[tuple[_Site, ...], Meta(max_length=4096)] | UnsetType = UNSET
    contract: bool | UnsetType = UNSET
    timeout: Annotated[float, Meta(gt=0, le=1e7)] | None = None
    memory: _Count | None = None

    @classmethod
    def of(cls, lane: Lane, limits: Limits) -> "Settings":
        same = ("iree_runtime", "backend", "sanitizer", "workers", "target", "probe", "chaos")
        return cls(
            **{name: getattr(lane, name) for name in same},
            iree=releases.get(lane.iree).version,
            driver=lane.driver.partition(":")[0],  # a device's full address is this machine's
            engine="tool" if lane.engine == TOOL.name else None,  # any other is chosen again
            holds=lane.holds or UNSET,
            contract=(lane.contract and not (lane.chaos or lane.holds)) or UNSET,
            timeout=limits.timeout,
            memory=limits.memory,
        )

    def lane(self) -> Lane:
        fields = {k: v for k, v in msgspec.structs.asdict(self).items() if v is not UNSET}
        return Lane(**{name: fields[name] for name in fields if name not in ("timeout", "memory")})


class Weights(_Strict):
    """A parameter file, or a value that was recorded from a model, too large to pack."""

    scope: str
    name: str
    size: _Count
    sha256: str
    value_file: _ValueFile | UnsetType = UNSET
    """For a value, the name that the workload file knows it by."""

    @property
    def place(self) -> str:
        """Where it belongs in the unpacked bundle."""
        return self.value_file or f"parameters/{self.name}"


class Manifest(_Strict):
    version: int
    workload: str
    settings: Settings
    seed: Annotated[int, Meta(ge=0, lt=2**62)]
    finding: Finding | None
    """The failure that the bundle is about."""
    trials: _Count
    failures: _Count
    """How often the bundle's own files showed that failure when it was made."""
    stock_tools: bool | None = None
    """Whether repro.sh showed it with stock tools alone; `None` if that was not tried."""
    own_runtime: bool = False
    launcher: bool = False
    """With `own_runtime`, what the sender used that a bundle cannot carry."""
    own_compiler: bool | UnsetType = UNSET
    """If so, `settings.iree` is the release of the runtime alone."""
    missing_weights: list[Weights] = []
    versions: dict[str, str] = {}
    cpu: Cpu | UnsetType = UNSET
    window: Window | UnsetType = UNSET

    @property
    def missing_parameters(self) -> list[Weights]:
        return [weights for weights in self.missing_weights if not weights.value_file]

    @property
    def missing_values(self) -> list[Weights]:
        return [weights for weights in self.missing_weights if weights.value_file]


class _Header(msgspec.Struct):
    version: int


def read(folder: Path, origin: Path) -> Manifest:
    data = (folder / MANIFEST).read_bytes()
    try:
        if (version := msgspec.json.decode(data, type=_Header).version) != VERSION:
            raise UsageError(
                f"{origin} has format version {version}, and this release reads version {VERSION}",
                "Upgrade ireeharness.",
            )
        manifest = msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise damaged(origin, f"its manifest is not valid ({error})") from error
    for named in (manifest.settings.iree, manifest.settings.iree_runtime):
        releases.get(named)
    return manifest


def damaged(bundle: Path, why: str) -> UsageError:
    """`why` may quote the bundle, whose control characters must not reach a terminal."""
    return UsageError(
        f"{bundle} cannot be replayed: {printable(why[:400])}",
        "Nothing in it was run. Download it again, or ask its sender for a new one.",
    )
