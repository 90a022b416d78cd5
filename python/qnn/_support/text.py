"""Showing text that comes from a model."""


def printable(text: str) -> str:
    """A model's names must not steer the terminal, nor reorder the text around them."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
