import re
from html import unescape

import msgspec
import pytest
from hypothesis import example, given, settings
from markdown_it import MarkdownIt

from ireeharness.reports import github
from ireeharness.results.wording import printable
from tests.reports import samples

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def shown(report):
    return MARKDOWN.render(github.render(report))


def tags(report):
    return re.findall(r"<[^>]*>", shown(report))


def test_the_grid_says_what_each_cell_checked():
    text = github.render(samples.matrix())
    assert text.startswith("## ❌ 1 finding in 2 of 9 lanes")
    assert "| Driver | plain | asan | tsan |" in text
    assert (
        "| **vmvx** | ✅ pass<br><sub>no memory checks</sub> | ✅ pass<br><sub>checked allocator"
        "</sub> | ⚪ skip<br><sub>not run to the end</sub> |"
    ) in text
    assert "vmvx, tsan was skipped: libtsan is not installed" in text


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (samples.triage, ["generated kernels", "It cannot run the program.", "own memory"]),
        (samples.stress, ["Interrupted", "500 of 2,000 trials failed: 25%", "--seed 17"]),
        (samples.bisect, ["pass in 3.9.0, hang from 3.11.0", "It declined."]),
        (samples.sweep, ["n passes at 1,024 and fails at 1,025 (4 KiB)"]),
    ],
)
def test_each_command_gives_its_conclusion(shape, words):
    assert [word for word in words if word not in shown(shape())] == []


@settings(max_examples=40)
@given(samples.texts.filter(lambda text: printable(text).strip()))
@example(samples.HOSTILE)
@example("1. - x")
@example("---")
def test_any_text_stays_text(text):
    report = samples.with_text(samples.pinned_triage(), text)
    assert tags(report) == tags(samples.with_text(samples.pinned_triage(), "plain"))
    assert f"<p>{' '.join(printable(text).split())}</p>" in unescape(shown(report))


def test_a_huge_report_fits_githubs_limit():
    report = samples.matrix()
    report.findings = [msgspec.structs.replace(samples.RACE, signature=str(n)) for n in range(100)]
    report.notes = [f"{n} {'é' * 900}" for n in range(1000)]
    text = github.render(report)
    assert len(text.encode()) < 2**20
    assert "has 81 more" in text
    assert "does not fit" in text
