"""A regular expression of Python's, searched in a block of lines by a compiled loop.

Python's own parser reads the pattern, and its own engine says which characters each class holds. The loop backtracks
in the same order as that engine, which still gets the patterns that need more, such as look-arounds.
"""

import functools
import re
import sys
from re import _compiler, _constants, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

import numpy as np

from beam_pipeline.transforms.compiling import as_int64, inlined_step, kernel, step, utf8_at
from beam_pipeline.transforms.core.arrays import Array
from beam_pipeline.transforms.core.spans import Spans

# An instruction is one of these, and three arguments.
(
    _GREEDY,  # a class, and the least and the most of its characters to take
    _LAZY,  # the same
    _FORK,  # where to go on, and where to go if that fails
    _JUMP,  # where to go on
    _MARK,  # which edge of which group is here
    _AT_START,
    _AT_END,
    _DONE,
) = range(8)
NO_MATCH, _TOO_DEEP = -1, -2
_MOST_CHOICES, _MOST_INSTRUCTIONS = 4096, 2000
_ONE_CHARACTER = (_constants.LITERAL, _constants.NOT_LITERAL, _constants.ANY, _constants.IN)
_ANCHORS = {
    _constants.AT_BEGINNING: _AT_START,
    _constants.AT_BEGINNING_STRING: _AT_START,
    _constants.AT_END: _AT_END,
    _constants.AT_END_STRING: _AT_END,
}


class _Program(NamedTuple):
    instructions: Array
    ascii_classes: Array  # for each class and byte. It is false for the bytes beyond ASCII
    classes: Array  # for each class, a bit for each code point


def group_spans(pattern: re.Pattern[str], lines: Spans) -> Array:
    """For each line and group, its start and end in the data. They are NO_MATCH for a group that took no part."""
    spans = np.full((len(lines.starts), pattern.groups + 1, 2), _TOO_DEEP, np.int64)
    if program := _program_of(pattern):
        edges = np.stack([lines.starts, lines.ends], axis=1).astype(np.int64)
        marks, choices = spans.reshape(len(spans), 2 * pattern.groups + 2), np.empty((_MOST_CHOICES, 3), np.int64)
        _search(np.frombuffer(lines.data, np.uint8), edges, program, marks, choices)
    for row in np.flatnonzero(spans[:, 0, 0] == _TOO_DEEP).tolist():
        line, start = lines.piece(row).decode(), int(lines.starts[row])
        if found := pattern.search(line):
            in_bytes = (lambda at: at) if line.isascii() else (lambda at, line=line: len(line[:at].encode()))
            spans[row] = [[start + in_bytes(at) if at >= 0 else NO_MATCH for at in span] for span in found.regs]
        else:
            spans[row] = NO_MATCH
    return spans


class _NeedsPythonError(Exception):
    pass


@functools.lru_cache(maxsize=16)
def _program_of(pattern: re.Pattern[str]) -> _Program | None:
    writer = _Writer(tree := _parser.parse(pattern.pattern))
    try:
        writer.add_group(0, tree)
    except _NeedsPythonError:
        return None
    instructions = np.array([*writer.instructions, [_DONE, 0, 0, 0]], np.int64)
    classes = np.array(writer.classes, np.uint8).reshape(-1, (sys.maxunicode + 1) // 8)
    ascii_classes = (
        np.unpackbits(classes[:, :16], axis=1, count=256, bitorder="little")
        if len(classes)
        else np.zeros((0, 256), np.uint8)
    )
    return _Program(instructions, np.ascontiguousarray(ascii_classes), classes)


class _Writer:
    def __init__(self, tree: Any) -> None:
        self.instructions: list[list[int]] = []
        self.classes: list[Array] = []
        self._state, self._class_numbers = tree.state, dict[str, int]()
        self._characters = np.arange(sys.maxunicode + 1, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")

    def _add(self, *instruction: int) -> list[int]:
        if len(self.instructions) == _MOST_INSTRUCTIONS:
            raise _NeedsPythonError
        self.instructions.append([*instruction, 0, 0, 0][:4])
        return self.instructions[-1]

    def add_group(self, number: int, nodes: Any) -> None:
        self._add(_MARK, 2 * number)
        self._add_nodes(nodes)
        self._add(_MARK, 2 * number + 1)

    def _add_nodes(self, nodes: Any) -> None:
        for kind, value in nodes:
            if kind in _ONE_CHARACTER:
                self._add(_GREEDY, self._class_of((kind, value)), 1, 1)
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
            fork = self._add(_FORK, len(self.instructions) + 1)
            self._add_nodes(branch)
            jumps.append(self._add(_JUMP))
            fork[2] = len(self.instructions)
        self._add_nodes(branches[-1])
        for jump in jumps:
            jump[1] = len(self.instructions)

    def _add_repeat(self, is_greedy: bool, least: int, most: int, body: Any) -> None:
        if len(body) == 1 and body[0][0] in _ONE_CHARACTER:
            self._add(_GREEDY if is_greedy else _LAZY, self._class_of(body[0]), least, most)
            return
        if body.getwidth()[0] == 0 and most > 1:  # Python has its own rules for repeating what may be empty
            raise _NeedsPythonError
        for _ in range(least):
            self._add_nodes(body)
        forks = []
        for _ in range(1 if most == _constants.MAXREPEAT else most - least):
            forks.append(len(self.instructions))
            self._add(_FORK)
            self._add_nodes(body)
        if most == _constants.MAXREPEAT:
            self._add(_JUMP, forks[0])
        for fork in forks:
            ways = [fork + 1, len(self.instructions)]
            self.instructions[fork][1:3] = ways if is_greedy else ways[::-1]

    def _class_of(self, node: Any) -> int:
        if repr(node) not in self._class_numbers:
            self._class_numbers[repr(node)] = len(self.classes)
            one = _parser.SubPattern(self._state, [node])
            runs = _parser.SubPattern(self._state, [node, (_constants.MAX_REPEAT, (0, _constants.MAXREPEAT, one))])
            members = np.zeros(len(self._characters), bool)
            for run in _compiler.compile(runs).finditer(self._characters):
                members[run.start() : run.end()] = True
            self.classes.append(np.packbits(members, bitorder="little"))
        return self._class_numbers[repr(node)]


@kernel
def _search(data: Array, edges: Array, program: _Program, marks: Array, choices: Array) -> None:
    for row in range(len(edges)):
        start, end = edges[row, 0], edges[row, 1]
        for index in range(marks.shape[1]):
            marks[row, index] = NO_MATCH
        at = start
        while not _matches_at(data, at, start, end, program, marks[row], choices) and at < end:
            at += utf8_at(data, at)[1]


@inlined_step
def _take(data: Array, at: int, end: int, number: int, most: int, program: _Program) -> tuple[int, int]:
    """Up to `most` characters of a class. Gives where they end, and how many they are."""
    count, in_ascii = 0, program.ascii_classes[number]
    while True:
        first, limit = at, min(end, at + most - count)
        while at < limit and in_ascii[data[at]]:
            at += 1
        count += at - first
        if at == limit or data[at] < 0x80:
            return at, count
        point, size = utf8_at(data, at)
        if not program.classes[number, point >> 3] >> (point & 7) & 1:
            return at, count
        at, count = at + size, count + 1


@step
def _matches_at(data: Array, at: int, start: int, end: int, program: _Program, marks: Array, choices: Array) -> bool:
    """Each of the `choices` is an instruction to undo or to do otherwise, a place, and a count or an old mark."""
    index = depth = 0
    while depth < len(choices):
        kind, first = program.instructions[index, 0], program.instructions[index, 1]
        least, most = program.instructions[index, 2], program.instructions[index, 3]
        holds, has_choice, noted = True, True, 0
        if kind <= _LAZY:
            at, noted = _take(data, at, end, first, most if kind == _GREEDY else least, program)
            holds, has_choice = noted >= least, noted > least if kind == _GREEDY else noted < most
        elif kind == _MARK:
            noted, marks[first] = marks[first], at
        elif kind == _DONE:
            return True
        elif kind != _FORK:
            holds, has_choice = kind == _JUMP or at == (start if kind == _AT_START else end), False
        if not holds:
            index, at, depth = _backtrack(data, end, program, marks, choices, depth)
            if index < 0:
                return False
            continue
        choices[depth, 0], choices[depth, 1], choices[depth, 2] = index, at, noted
        depth += has_choice
        index = first if kind in (_FORK, _JUMP) else index + 1
    marks[0] = _TOO_DEEP
    return True


@inlined_step
def _backtrack(
    data: Array, end: int, program: _Program, marks: Array, choices: Array, depth: int
) -> tuple[int, int, int]:
    """Takes the latest choice another way. Gives the instruction and the place to go on from, or -1 with none left."""
    while depth > 0:
        depth -= 1
        index, at, noted = as_int64(choices[depth, 0]), as_int64(choices[depth, 1]), as_int64(choices[depth, 2])
        kind, first = program.instructions[index, 0], program.instructions[index, 1]
        if kind == _FORK:
            return program.instructions[index, 2], at, depth
        if kind == _MARK:
            marks[first] = noted
            continue
        if kind == _GREEDY:
            at, noted = at - 1, noted - 1
            while data[at] & 0xC0 == 0x80:
                at -= 1
        else:
            at, taken = _take(data, at, end, first, 1, program)
            if not taken:
                continue
            noted += 1
        choices[depth, 1], choices[depth, 2] = at, noted
        return index + 1, at, depth + (noted != program.instructions[index, 2 if kind == _GREEDY else 3])
    return -1, 0, 0
