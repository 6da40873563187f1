"""A regular expression of Python's, searched in a block of lines by a compiled loop.

Python's own parser reads the pattern, and its own engine says which characters each class holds. The loop backtracks
in the same order as that engine, which still gets the patterns that need more, such as look-arounds.
"""

import functools
import re
import sys
from re import _compiler, _constants, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from beam_pipeline.transforms.core.arrays import Array, Spans
from beam_pipeline.transforms.kernels.regex import (
    AT_END,
    AT_START,
    DONE,
    FORK,
    GREEDY,
    JUMP,
    LAZY,
    MARK,
    NO_MATCH,
    TOO_DEEP,
    Program,
    search_lines,
)

_MOST_CHOICES = 4096
_MOST_INSTRUCTIONS = 2000
_ONE_CHARACTER = (_constants.LITERAL, _constants.NOT_LITERAL, _constants.ANY, _constants.IN)
_ANCHORS = {
    _constants.AT_BEGINNING: AT_START,
    _constants.AT_BEGINNING_STRING: AT_START,
    _constants.AT_END: AT_END,
    _constants.AT_END_STRING: AT_END,
}


def group_spans(pattern: re.Pattern[str], lines: Spans) -> Array:
    """Returns each line's and group's start and end in the data. They are NO_MATCH for a group that took no part."""
    spans = np.full((len(lines.starts), pattern.groups + 1, 2), TOO_DEEP, np.int64)
    program = _program_of(pattern)
    if program:
        edges = np.stack([lines.starts, lines.ends], axis=1).astype(np.int64)
        marks = spans.reshape(len(spans), 2 * pattern.groups + 2)
        choices = np.empty((_MOST_CHOICES, 3), np.int64)
        search_lines(np.frombuffer(lines.data, np.uint8), edges, program, marks, choices)
    for row in np.flatnonzero(spans[:, 0, 0] == TOO_DEEP).tolist():
        match = pattern.search(lines.piece(row).decode())
        spans[row] = _byte_spans(match, int(lines.starts[row])) if match else NO_MATCH
    return spans


def _byte_spans(match: re.Match[str], line_start: int) -> list[list[int]]:
    """Turns the spans of a match's groups from characters of the line into offsets in the data."""
    line = match.string
    if line.isascii():
        return [[line_start + at if at >= 0 else NO_MATCH for at in span] for span in match.regs]
    return [[line_start + len(line[:at].encode()) if at >= 0 else NO_MATCH for at in span] for span in match.regs]


class _NeedsPythonError(Exception):
    pass


@functools.lru_cache(maxsize=16)
def _program_of(pattern: re.Pattern[str]) -> Program | None:
    """Compiles the pattern for the search kernel, or returns None if only Python's engine can run it."""
    tree = _parser.parse(pattern.pattern)
    writer = _Writer(tree)
    try:
        writer.add_group(0, tree)
    except _NeedsPythonError:
        return None
    instructions = np.array([*writer.instructions, [DONE, 0, 0, 0]], np.int64)
    classes = np.array(writer.classes, np.uint8).reshape(-1, (sys.maxunicode + 1) // 8)
    ascii_classes = (
        np.unpackbits(classes[:, :16], axis=1, count=256, bitorder="little")
        if len(classes)
        else np.zeros((0, 256), np.uint8)
    )
    return Program(instructions, np.ascontiguousarray(ascii_classes), classes)


class _Writer:
    def __init__(self, tree: Any) -> None:
        self.instructions: list[list[int]] = []
        self.classes: list[Array] = []
        self._state = tree.state
        self._class_numbers: dict[str, int] = {}
        self._characters = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")

    def _add(self, *instruction: int) -> list[int]:
        if len(self.instructions) == _MOST_INSTRUCTIONS:
            raise _NeedsPythonError
        self.instructions.append([*instruction, 0, 0, 0][:4])
        return self.instructions[-1]

    def add_group(self, number: int, nodes: Any) -> None:
        self._add(MARK, 2 * number)
        self._add_nodes(nodes)
        self._add(MARK, 2 * number + 1)

    def _add_nodes(self, nodes: Any) -> None:
        for kind, value in nodes:
            if kind in _ONE_CHARACTER:
                self._add(GREEDY, self._class_of((kind, value)), 1, 1)
            elif kind in (_constants.MAX_REPEAT, _constants.MIN_REPEAT):
                self._add_repeat(kind is _constants.MAX_REPEAT, *value)
            elif kind is _constants.SUBPATTERN and value[0] and not any(value[1:3]):
                self.add_group(value[0], value[3])
            elif kind is _constants.BRANCH:
                self._add_branches(value[1])
            elif kind is _constants.AT and value in _ANCHORS:
                self._add(_ANCHORS[value])
            else:
                raise _NeedsPythonError

    def _add_branches(self, branches: list[Any]) -> None:
        jumps = []
        for branch in branches[:-1]:
            fork = self._add(FORK, len(self.instructions) + 1)
            self._add_nodes(branch)
            jumps.append(self._add(JUMP))
            fork[2] = len(self.instructions)
        self._add_nodes(branches[-1])
        for jump in jumps:
            jump[1] = len(self.instructions)

    def _add_repeat(self, is_greedy: bool, least: int, most: int, body: Any) -> None:
        if len(body) == 1 and body[0][0] in _ONE_CHARACTER:
            self._add(GREEDY if is_greedy else LAZY, self._class_of(body[0]), least, most)
            return
        if body.getwidth()[0] == 0 and most > 1:  # Python has its own rules for repeating what may be empty.
            raise _NeedsPythonError
        for _ in range(least):
            self._add_nodes(body)
        forks = []
        for _ in range(1 if most == _constants.MAXREPEAT else most - least):
            forks.append(len(self.instructions))
            self._add(FORK)
            self._add_nodes(body)
        if most == _constants.MAXREPEAT:
            self._add(JUMP, forks[0])
        for fork in forks:
            ways = [fork + 1, len(self.instructions)]
            self.instructions[fork][1:3] = ways if is_greedy else ways[::-1]

    def _class_of(self, node: Any) -> int:
        """Returns the number of a node's class of characters, whose members Python's own engine lists."""
        if repr(node) not in self._class_numbers:
            self._class_numbers[repr(node)] = len(self.classes)
            single = _parser.SubPattern(self._state, [node])
            runs = _parser.SubPattern(self._state, [node, (_constants.MAX_REPEAT, (0, _constants.MAXREPEAT, single))])
            members = np.zeros(len(self._characters), bool)
            for run in _compiler.compile(runs).finditer(self._characters):
                members[run.start() : run.end()] = True
            self.classes.append(np.packbits(members, bitorder="little"))
        return self._class_numbers[repr(node)]
