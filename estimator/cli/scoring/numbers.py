"""Numbers as people write them, with a decimal point or comma and with thousands marked."""

import re

_PLAIN = re.compile(r"[+-]?(\d+|nan|inf|infinity)", re.IGNORECASE)
_OTHER_MARK = {".": ",", ",": "."}
_SPACES_AND_APOSTROPHES = " \u00a0\u202f'\u2019"


def _pattern(mark: str) -> re.Pattern[str]:
    group = f"[{_OTHER_MARK[mark]}{_SPACES_AND_APOSTROPHES}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}
_TO_PYTHON = {
    mark: str.maketrans(mark, ".", other + _SPACES_AND_APOSTROPHES)
    for mark, other in _OTHER_MARK.items()
}


class Numbers:
    """Reads the numbers of one file, which must all have the same decimal mark.

    The first number that can be read in only one way, such as 0,5, settles the mark.

    Args:
        mark: "." or ",", if the user has said which.
        point_is_usual: Whether 1.234 can be taken to have a decimal point. In files that are
            separated by semicolons it often has a mark for thousands.
    """

    def __init__(self, mark: str | None, *, point_is_usual: bool = True) -> None:
        self._mark = mark
        self._point_is_usual = point_is_usual

    def could_be_several(self, text: str) -> bool:
        """Whether `text` reads as a list too, as `101 202` and `101,202` do."""
        return bool(re.search(r"\d\s+\d" if self._mark == "," else r"\d[\s,]+\d", text))

    def normalized(self, text: str) -> str:
        """Returns `text` as Python writes numbers, or raises `ValueError` with the reason."""
        text = text.strip().replace("\u2212", "-")
        if _PLAIN.fullmatch(text):
            return text
        if self._mark and _PATTERNS[self._mark].fullmatch(text):
            return text.translate(_TO_PYTHON[self._mark])
        readings = {
            m: text.translate(_TO_PYTHON[m]) for m, p in _PATTERNS.items() if p.fullmatch(text)
        }
        if not readings:
            raise ValueError("is not a number")
        if self._mark:
            name = "point" if self._mark == "." else "comma"
            raise ValueError(f"does not fit the decimal {name} that this file's numbers have")
        if len(readings) == 1:
            self._mark = next(iter(readings))
        elif readings["."] == readings[","]:
            return readings["."]
        elif "." in text and self._point_is_usual:
            self._mark = "."
        else:
            raise ValueError(
                f"is {readings['.']} with --decimal point and {readings[',']} with --decimal "
                "comma. Add one of the two"
            )
        return readings[self._mark]
