"""The two ways in which a conversion fails."""

from branchwise.base import locations


class NoSource(Exception):  # noqa: N818
    """There is no source text, or the text no longer matches the function's code."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Unsupported(Exception):  # noqa: N818
    """The function uses syntax that has no converted form."""

    def __init__(self, message: str, filename: str, line: int) -> None:
        super().__init__(message, filename, line)
        self.message = message
        self.filename = filename
        self.line = line

    def __str__(self) -> str:
        return f"{locations.label(self.filename, self.line)}: {self.message}"
