"""What scripts can rely on. Run it with a release installed to print that release's snapshot."""

import inspect
import json

import click
import msgspec

from ireeharness import api, export
from ireeharness.cli.main import _group


def _parameters(public):
    """Each as `name`, `*name` if it is keyword-only, and with `=default` if it has one."""
    for p in inspect.signature(public).parameters.values():
        plain = isinstance(p.default, str | int | float | tuple | None)
        default = "" if p.default is p.empty else f"={p.default!r}" if plain else "=..."
        yield f"{'*' if p.kind is p.KEYWORD_ONLY else ''}{p.name}{default}"


def _flags(command):
    for p in command.params:
        value = "" if getattr(p, "is_flag", False) else "=..." if p.multiple else "="
        yield from (f"{name}{value}" for name in p.opts if isinstance(p, click.Option))


def surface():
    public = {f"{m.__name__}.{n}": getattr(m, n) for m in (api, export) for n in m.__all__}
    public["ireeharness.api.Case.from_report"] = api.Case.from_report
    records = msgspec.json.schema(api.Report)["$defs"]
    context = click.Context(_group)
    commands = {n: _group.get_command(context, n) for n in _group.list_commands(context)}
    return {
        "signatures": {name: " ".join(_parameters(item)) for name, item in public.items()},
        "flags": {name: " ".join(_flags(command)) for name, command in commands.items()},
        "keys": {name: " ".join(record["properties"]) for name, record in records.items()},
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
