"""IREE's status codes, and what a status says."""

import re

CODES = (
    "CANCELLED|UNKNOWN|INVALID_ARGUMENT|DEADLINE_EXCEEDED|NOT_FOUND|ALREADY_EXISTS|ABORTED"
    "|PERMISSION_DENIED|RESOURCE_EXHAUSTED|FAILED_PRECONDITION|OUT_OF_RANGE|UNIMPLEMENTED|INTERNAL"
    "|UNAVAILABLE|DATA_LOSS|UNAUTHENTICATED|INCOMPATIBLE"
)
"""As alternatives in a pattern."""

_LENGTH = 600


class IreeStatus:
    def __init__(self, code: str, text: str) -> None:
        self.code = code
        self.words = re.split(r"(?:^|; )(?:while|stack:) ", text)[0].rstrip("; ")[:_LENGTH]
        """Without what each caller added on the way up."""

    def __str__(self) -> str:
        return "; ".join(filter(None, (self.code, self.words)))

    @property
    def gist(self) -> str:
        """What stays the same from run to run, for a signature."""
        return re.sub(r"\b(?:0x\w+|\d+)", "N", self.words.partition(";")[0])

    @property
    def is_out_of_memory(self) -> bool:
        memory = re.search(r"alloc|out of memory|mmap", self.words, re.IGNORECASE)
        return self.code == "RESOURCE_EXHAUSTED" and bool(memory)
