"""The pages as headless Chromium lays them out."""

import json
import os
import re
import shutil
from html import unescape
from pathlib import Path

import pytest

from ireeharness.host.child import run
from ireeharness.reports import html
from tests.reports import samples

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    *["--no-sandbox"] * (os.geteuid() == 0),
]
# What WCAG's level AA asks of ordinary text.
READABLE = 4.5

pytestmark = [pytest.mark.gate, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]


def inspect(pages, dark, folder):
    script = Path(__file__).with_name("inspect_pages.js").read_text()
    data = json.dumps(pages).replace("<", r"\u003c")
    host = folder / "host.html"
    host.write_text(f"<!doctype html><body><script>const pages = {data};\n{script}</script>")
    scheme = f"--blink-settings=preferredColorScheme={0 if dark else 1}"
    command = [
        CHROMIUM,
        *FLAGS,
        scheme,
        f"--user-data-dir={folder}/profile",
        "--dump-dom",
        host.as_uri(),
    ]
    dom = run(command, timeout=300).output
    return json.loads(unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize("dark", [False, True])
def test_pages_are_readable_inert_and_fit_the_screen(dark, tmp_path):
    pages = {shape.__name__: html.render(shape()) for shape in samples.SHAPES}
    pages["hostile"] = html.render(samples.with_text(samples.named_triage(), samples.HOSTILE))
    pages["long words"] = html.render(samples.with_text(samples.matrix(), "w" * 300))
    seen = inspect(pages, dark, tmp_path)

    assert len(seen) == 2 * len(pages)
    for name, page in seen.items():
        assert (page["dark"], page["overflow"]) == (dark, 0), name
        assert (page["active"], page["requests"]) == (0, 0), name
        assert page["contrast"] >= READABLE, name
    assert seen["matrix at 1200"]["bars"] == len(samples.timeline())
    assert "checked kernels, allocator" in seen["matrix at 380"]["text"]
    assert "The fault is in the generated kernels" in seen["triage at 1200"]["text"]
    assert "<script>alert(1)</script>" in seen["hostile at 1200"]["text"]
