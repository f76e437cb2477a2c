"""The text of a model file. Memory grows with what has been read, never with what it promises."""

import math
import re
from collections.abc import Collection, Iterator
from typing import NoReturn, TextIO

import numpy as np

from fastsmo._types import Floats, Ints
from fastsmo._warn import warn

LARGEST = 2**31 - 1  # both programs keep counts, indices and labels as C ints
WHOLE = re.compile(r"[+-]?[0-9]{1,10}")


def shown(word: str) -> str:
    return ascii(word[:24]) + "..." * (len(word) > 24)


def written(values: Floats | Ints) -> str:
    """With as many digits as bring each value back exactly, and no sign on a zero."""
    return " ".join(map(repr, (values + 0).tolist()))


class Lines:
    """Gives the words of each line that has any, and names the line in errors."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.number, self._last = file, 0, ""

    def __iter__(self) -> Iterator[list[str]]:
        for text in self._file:
            self.number += 1
            if words := text.split():
                self._last = text
                yield words

    def fail(self, problem: str, number: int = 0) -> NoReturn:
        raise ValueError(self._message(problem, number))

    def _message(self, problem: str, number: int = 0) -> str:
        return f"{self._file.name}, line {number or self.number or 1}: {problem}."

    def body(self, count: int, promise: str, endings: str = "\n") -> Iterator[list[str]]:
        """The rest, which is `count` lines. Only its ending can show that the last is whole."""
        seen = 0
        for seen, words in enumerate(self, 1):
            if seen > count:
                self.fail(f"the model should have ended, after the {count} lines of {promise}")
            yield words
        if seen < count:
            self.fail(f"the file is truncated: it ends after {seen} of {count} lines of {promise}")
        if self._last[-1] not in endings:
            doubt = "it has no line end, so it may be truncated. If it is whole, add one"
            warn(self._message(doubt))

    def floats(self, words: list[str], number: int = 0) -> list[float]:
        if (values := _floats(words)) is None:
            word = next(word for word in words if _floats([word]) is None)
            self.fail(f"{shown(word)} is not a finite number", number)
        return values


def _floats(words: list[str]) -> list[float] | None:
    try:
        values, text = list(map(float, words)), "".join(words)
    except ValueError:
        return None
    is_plain = text.isascii() and "_" not in text  # Python reads more spellings than C does
    return values if is_plain and all(map(math.isfinite, values)) else None


class Header:
    """The `key values` lines, in any order, up to the word that begins one format's body."""

    def __init__(self, lines: Lines, formats: dict[str, Collection[str]]) -> None:
        self.lines = lines
        self._entries: dict[str, tuple[int, list[str]]] = {}
        for key, *words in lines:
            if key in formats:
                self.end, self._end_number = key, lines.number
                if words:
                    lines.fail(f"{key} should be alone on its line")
                return
            formats = {end: keys for end, keys in formats.items() if key in keys}
            if not formats and not self._entries:
                lines.fail(f"no LIBSVM or LIBLINEAR model in UTF-8 begins with {shown(key)}")
            if not formats:
                lines.fail(f"{shown(key)} does not belong in this header")
            if key in self._entries:
                lines.fail(f"{key} was given already, on line {self._entries[key][0]}")
            self._entries[key] = lines.number, words
        if not self._entries:
            lines.fail("the file is empty")
        lines.fail(f"the file is truncated: it ends before the line {' or '.join(formats)}")

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def fail(self, key: str, problem: str) -> NoReturn:
        self.lines.fail(f"{key} {problem}", self._entries[key][0])

    def words(self, key: str, count: int) -> list[str]:
        if key not in self._entries:
            self.lines.fail(f"the header ends without {key}", self._end_number)
        if len(words := self._entries[key][1]) != count:
            self.fail(key, f"should have {count} value{'s' * (count > 1)}, but has {len(words)}")
        return words

    def choice(self, key: str, options: Collection[str]) -> str:
        if (word := self.words(key, 1)[0]) not in options:
            self.fail(key, f"is {shown(word)}, but fastsmo has only {', '.join(options)}")
        return word

    def floats(self, key: str, count: int) -> Floats:
        return np.array(self.lines.floats(self.words(key, count), self._entries[key][0]))

    def integers(self, key: str, count: int, least: int = 0) -> Ints:
        for word in (words := self.words(key, count)):
            if not (WHOLE.fullmatch(word) and least <= int(word) <= LARGEST):
                self.fail(key, f"has {shown(word)}, not a whole number from {least} to {LARGEST}")
        return np.array(list(map(int, words)), np.int64)

    def integer(self, key: str, least: int = 0) -> int:
        return int(self.integers(key, 1, least)[0])

    def labels(self, is_classifier: bool) -> Ints | None:
        """In the file's order."""
        k = self.integer("nr_class", 2)
        if not is_classifier:
            if k != 2:
                self.fail("nr_class", "should be 2 in a model without classes")
            if "label" in self:
                self.fail("label", "does not belong in a model without classes")
            return None
        if len(np.unique(labels := self.integers("label", k, -LARGEST - 1))) < k:
            self.fail("label", "names a class twice")
        return labels
