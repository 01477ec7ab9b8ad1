"""Checking options."""


def require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)
