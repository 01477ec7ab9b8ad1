"""Failures that are reported in one line, without a traceback."""


class DriftdError(Exception):
    """A failure whose message says what went wrong, where, and what to do. Exit status 1."""


class UsageError(DriftdError):
    """The options are wrong, or do not fit the data. Exit status 2."""


class BadRecordError(DriftdError):
    """One record cannot be read. A stream rejects that record and goes on."""


def first_line(error: BaseException) -> str:
    """Describe a foreign exception in one line."""
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0]}" if lines else type(error).__name__
