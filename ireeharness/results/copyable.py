"""Gives a record a `replace` method."""

from typing import Any, Self, cast

import msgspec


class Copyable:
    __slots__ = ()

    def replace(self, **changes: Any) -> Self:
        return cast(Self, msgspec.structs.replace(cast(Any, self), **changes))
