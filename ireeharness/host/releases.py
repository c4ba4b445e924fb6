"""IREE's releases: the installed one, and any other, fetched into the cache on demand.

Releases are on PyPI. Release candidates are not, and come from a place that pip is told to look in.
"""

import functools
import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import InvalidVersion, Version

from ireeharness.errors import CannotTest, MachineTrouble, UsageError
from ireeharness.host import cache, child
from ireeharness.locations import with_home

KNOWN = (
    *("20230209.425", "20230228.444", "20230404.479", "20230419.494", "20230524.529"),
    *("20230815.614", "20231004.665", "20231113.707", "20231218.742", "20240129.785"),
    *("20240226.813", "20240410.859", "20240621.931", "20240724.964", "20240828.999"),
    *("20241104.1068", "2.9.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0", "3.6.0"),
    *("3.7.0", "3.8.0", "3.9.0", "3.10.0", "3.11.0", "3.12.0", "3.13.0", "3.14.0"),
)
"""The releases that have both a compiler and a runtime, oldest first. Later ones work too."""

Part = Literal["compiler", "runtime"]

CANDIDATES_PAGE = "https://iree.dev/pip-release-links.html"
"""Where IREE lists its release candidates. It is named in messages, and never read unasked."""

_FIND_LINKS = "PIP_FIND_LINKS"
_PIP = (sys.executable, "-P", "-m", "pip")
_LISTING_SECONDS = 120.0

_COMPILER_TOOLS = ("iree-compile", "iree-lld", "iree-opt", "iree-link")
_TOOL_FOLDERS = ("compiler/_mlir_libs", "_runtime_libs", "runtime", "compiler/tools")

# Every release has wheels for this version. Their programs run whatever our own Python is.
_UNIVERSAL_PYTHON = "3.11"


def order(version: str) -> tuple[bool, Version]:
    """A sort key: the dated releases came before the numbered ones."""
    parsed = Version(version)
    return parsed.major < 20000000, parsed


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def is_installed(self) -> bool:
        return self.version == installed_version()

    @property
    def is_dated_candidate(self) -> bool:
        """A nightly build from before the releases were numbered."""
        return not order(self.version)[0] and self.version not in KNOWN

    @property
    def is_candidate(self) -> bool:
        return self.is_dated_candidate or Version(self.version).is_prerelease

    def at_least(self, version: str) -> bool:
        return order(self.version) >= order(version)

    def requirement(self, part: Part) -> str:
        """As for pip. The packages were renamed with the first numbered release."""
        return f"iree-{'base-' if order(self.version)[0] else ''}{part}=={self.version}"

    def site(self, part: Part) -> Path:
        """The folder that holds this part's `iree` package. It is fetched if need be."""
        if self.is_installed and (site := _installed_site(part)):
            return site
        name = self.requirement(part)
        key = cache.key(name, sys.implementation.cache_tag)
        return cache.fetch("release", key, f"Installing {name}", lambda to: self._install(name, to))

    def _install(self, requirement: str, folder: Path) -> None:
        try:
            _install(requirement, folder)
        except MachineTrouble:
            raise
        except CannotTest as error:
            if not self.is_candidate:
                raise
            places = os.environ.get(_FIND_LINKS, "").strip()
            advice = f"Check that the --find-links place has that wheel, or try {CANDIDATES_PAGE}"
            none = f"Release candidates are not on PyPI: add --find-links {CANDIDATES_PAGE}"
            next_step = advice if places else f"{none}, or a folder of wheels."
            raise CannotTest(error.cause, next_step) from error

    def tool(self, name: str) -> Path:
        """The real program, not the wheel's wrapper, which turns a crash into an exit status."""
        site = self.site("compiler" if name in _COMPILER_TOOLS else "runtime")
        for folder in _TOOL_FOLDERS:
            if (path := site / "iree" / folder / name).is_file():
                return path
        raise CannotTest(f"IREE {self.version} has no {name}", "Use a later release.")

    def has_python_runtime(self) -> bool:
        """Whether this Python can import the release's `iree.runtime`."""
        modules = (self.site("runtime") / "iree" / "_runtime_libs").glob("_runtime.*")
        ours = f".cpython-{sys.version_info.major}{sys.version_info.minor}"
        return any(ours in m.name or ".abi3" in m.name for m in modules)


@functools.cache
def installed_version() -> str:
    try:
        return importlib.metadata.version("iree-base-compiler")
    except importlib.metadata.PackageNotFoundError:
        return KNOWN[-1]


def get(version: str | None = None) -> Release:
    """The release or the release candidate of that version, or the installed release."""
    if version is None:
        return Release(installed_version())
    version = re.sub(r"^(?:v|iree-|candidate-)", "", version.strip())  # as IREE's tags have it
    try:
        for known in (*KNOWN, installed_version()):
            if Version(version) == Version(known):
                return Release(known)
        release = Release(str(Version(version)))
        if order(version) > order(KNOWN[-1]) or _is_spelled_as_candidate(release.version):
            return release
    except InvalidVersion:
        pass
    raise UsageError(
        f"{version!r} is not an IREE release",
        f"Choose from {', '.join(KNOWN)}, or name a release candidate such as 3.14.0rc20261115 "
        "and give --find-links.",
    )


def _is_spelled_as_candidate(version: str) -> bool:
    """A dated one is spelled as a release is, so without a place to find it, it is a mistake."""
    is_dated = re.fullmatch(r"202[34]\d{4}\.\d+", version) and os.environ.get(_FIND_LINKS)
    return bool(is_dated or re.fullmatch(r"\d{1,3}\.\d+\.\d+rc\d+", version))


@contextmanager
def find_links(places: Iterable[str | Path]) -> Iterator[None]:
    """Within this, releases are also sought in these folders or pages, as by pip's option."""
    before = os.environ.get(_FIND_LINKS)
    if links := [_link(str(place)) for place in places]:
        os.environ[_FIND_LINKS] = " ".join([*links, *filter(None, [before])])
    try:
        yield
    finally:
        os.environ.pop(_FIND_LINKS, None)
        os.environ.update({} if before is None else {_FIND_LINKS: before})


def _link(place: str) -> str:
    """pip splits its variable at spaces, which a URL does not have."""
    if re.match(r"(?:https?|file)://", place):
        return place.replace(" ", "%20")
    if not (place and os.path.exists(with_home(place))):  # noqa: PTH110 - any text may be given
        raise UsageError(
            f"The --find-links place {place!r} does not exist",
            f"Give a folder of wheels, or a page such as {CANDIDATES_PAGE}",
        )
    return with_home(place).absolute().as_uri()


def candidates() -> list[str]:
    """Those of which the `find_links` places have both a compiler and a runtime."""
    if not os.environ.get(_FIND_LINKS, "").strip():
        return []
    found = set[str]()
    for name in ("iree-base", "iree"):
        compilers = _listed(f"{name}-compiler")
        found |= compilers and compilers & _listed(f"{name}-runtime")
    return sorted(filter(_is_spelled_as_candidate, found - {*KNOWN}), key=order)


def _listed(package: str) -> set[str]:
    argv = [*_PIP, "index", "versions", "--pre", "--no-index", "--disable-pip-version-check"]
    ended = child.run([*argv, "--retries=2", package], timeout=_LISTING_SECONDS)
    listed = re.search(r"Available versions: (.*)", ended.output)
    return set(listed[1].strip().split(", ")) if listed else set()


@functools.cache
def _installed_site(part: Part) -> Path | None:
    try:
        distribution = importlib.metadata.distribution(f"iree-base-{part}")
    except importlib.metadata.PackageNotFoundError:
        return None
    same = distribution.version == installed_version()
    return Path(str(distribution.locate_file(""))) if same else None


def _install(requirement: str, folder: Path) -> None:
    pip = [*_PIP, "install", "--no-deps", "--no-compile", "--no-input"]
    pip += ["--only-binary=:all:", "--disable-pip-version-check", "--retries=2", "--no-cache-dir"]
    pip += ["--target", str(folder), requirement]
    with cache.scratch() as temporary:  # on the cache's disk, so that pip renames, not copies
        env = {"TMPDIR": str(temporary), "PIP_USER": "0"}
        ended = child.run(pip, env=env)
        offline = "Retrying" in ended.output
        if ended.returncode and not offline:
            ended = child.run([*pip, f"--python-version={_UNIVERSAL_PYTHON}"], env=env)
    if ended.returncode and offline:
        raise CannotTest(
            f"Cannot install {requirement}: the package index cannot be reached",
            "Check the network and pip's settings, or leave out --iree.",
        )
    # pip lists the versions that have a wheel which this machine can use.
    if ended.returncode and (others := re.search(r"\(from versions: (\d[^)]*)\)", ended.output)):
        oldest = others[1].partition(",")[0]
        is_older = order(requirement.partition("==")[2]) < order(oldest)
        raise CannotTest(
            f"Cannot install {requirement}: pip finds no wheel of it for this machine "
            f"({platform.system()} {platform.machine()})",
            f"Use {oldest} or later." if is_older else "Try another release.",
        )
    if ended.returncode:
        reason = (ended.output.strip().splitlines() or ["pip was killed"])[-1]
        raise CannotTest(f"Cannot install {requirement}: {reason}", "Try another release.")
