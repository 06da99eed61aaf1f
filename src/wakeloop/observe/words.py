"""Names, counts, sizes and times, as text for a terminal."""

from collections.abc import Sequence

NAMES_SHOWN = 3
# These are not printable alone, but join the parts of an emoji or of a Persian word.
JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"


def printable(text: str) -> str:
    """With line ends and control characters spelled out, so that a name cannot act or forge."""
    if text.isprintable():
        return text
    return "".join(
        letter if letter.isprintable() or is_joining(text, index) else ascii(letter)[1:-1]
        for index, letter in enumerate(text)
    )


def is_joining(text: str, index: int) -> bool:
    """Beside ASCII a joiner joins nothing, and would only make two names look the same."""
    neighbours = text[index - 1 : index] + text[index + 1 : index + 2]
    is_between_letters = len(neighbours) == 2 and min(neighbours) > "~" and neighbours.isprintable()
    return text[index] in JOINERS and is_between_letters


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= NAMES_SHOWN else [*names[:NAMES_SHOWN], "..."])


def size(byte_count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= scale:
            return f"{byte_count / scale:,.1f} {unit}"
    return count(byte_count, "byte")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s" if seconds < 100 else f"{seconds:,.0f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} \N{MICRO SIGN}s"
