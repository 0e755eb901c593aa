"""Normalize category labels, and find those that are variants of one label."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\ufeff]")
_TRAILING_PUNCTUATION = ".,;:!\u3002\u3001"
# A space between two digits is significant: "1 2" is not "12".
_OPTIONAL_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def normalize_label(text: str) -> str:
    """Return `text` in Unicode NFC, without invisible characters, stripped, and with runs of whitespace as a space."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def _make_variant_key(label: str) -> str:
    # NFKC on the whole label would also merge "m²" with "m2", so it is applied to width variants only.
    narrow = (
        label
        if label.isascii()
        else "".join(
            unicodedata.normalize("NFKC", character) if unicodedata.east_asian_width(character) in "FH" else character
            for character in label
        )
    )
    key = _OPTIONAL_SPACE.sub("", normalize_label(narrow).casefold())
    return key.rstrip(_TRAILING_PUNCTUATION) or key


def find_label_variants(levels: Iterable[str]) -> list[list[str]]:
    """Return the groups of `levels` that differ only in case, spacing, trailing punctuation or character width.

    Signs and inner punctuation are significant: `A+` and `A-`, `<5` and `>5`, `1.5` and `15` are different labels.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for level in dict.fromkeys(levels):
        groups[_make_variant_key(level)].append(level)
    return [group for group in groups.values() if len(group) > 1]


def merge_spacing_variants(levels: Sequence[object]) -> tuple[list[object], list[int]]:
    """Return one level for each group with the same normal form, and the index of each of `levels` among them.

    A group is named by its normal form if that occurs, and otherwise by its first member, so that a formula can
    refer to a level as the data spell it.
    """
    keys = [normalize_label(level) if isinstance(level, str) else level for level in levels]
    representatives: dict[object, int] = {}
    for index, (key, level) in enumerate(zip(keys, levels, strict=True)):
        if key not in representatives or (isinstance(level, str) and level == key):
            representatives[key] = index
    merged_indices = {index: k for k, index in enumerate(sorted(representatives.values()))}
    return [levels[index] for index in merged_indices], [merged_indices[representatives[key]] for key in keys]
