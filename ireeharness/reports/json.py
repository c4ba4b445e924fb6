"""The `--json` document, written and read."""

import json
from pathlib import Path

import msgspec

from ireeharness.errors import UsageError
from ireeharness.results import Report, wording
from ireeharness.results.report import SCHEMA
from ireeharness.workload import files


class _Header(msgspec.Struct):
    schema: int


def render(report: Report) -> str:
    document = {k: v for k, v in msgspec.to_builtins(report).items() if v is not None}
    # A path that is not UTF-8 comes with surrogates, which only the standard encoder lets through.
    return wording.without_ci_commands(json.dumps(_finite(document), indent=2), "json") + "\n"


def _finite(item: object) -> object:
    """JSON has no infinity and no NaN."""
    if isinstance(item, dict):
        return {key: _finite(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [_finite(value) for value in item]
    return None if isinstance(item, float) and item - item != 0 else item


def read(path: Path) -> Report:
    text = files.read_text(files.existing(path, "report"))
    try:
        document = json.loads(text)  # as in `render`, for the sake of surrogates
        if (schema := msgspec.convert(document, _Header).schema) != SCHEMA:
            raise UsageError(
                f"{path} has schema {schema}, and this release reads schema {SCHEMA}",
                "Upgrade ireeharness.",
            )
        return msgspec.convert(document, Report, str_keys=True)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(
            f"{path} is not a whole report: {error}", "Give a file that --json wrote."
        ) from error
