"""A backtracking machine for regular expressions. `records/text/pattern.py` writes its programs."""

from typing import NamedTuple

from beam_pipeline.transforms.kernels.jit import inlined_step, kernel, step
from beam_pipeline.transforms.kernels.numbers import Array, as_int64
from beam_pipeline.transforms.kernels.utf8 import utf8_at

# An instruction is one of these, and three arguments.
GREEDY = 0  # A class, and the least and the most of its characters to take. It tries the most first.
LAZY = 1  # The same arguments. It tries the least first.
FORK = 2  # Where to go on, and where to go if that fails.
JUMP = 3  # Where to go on.
MARK = 4  # Which edge of which group is here.
AT_START, AT_END, DONE = 5, 6, 7

NO_MATCH = -1
TOO_DEEP = -2  # The line needs more open choices than there is room for, so Python's engine must take it.


class Program(NamedTuple):
    instructions: Array
    ascii_classes: Array  # For each class and byte, whether it is a member. No byte beyond ASCII is.
    classes: Array  # For each class, a bit for each code point.


@kernel
def search_lines(data: Array, edges: Array, program: Program, marks: Array, choices: Array) -> None:
    """Writes the edges of each group of each line's first match to that line's row of `marks`."""
    for row in range(len(edges)):
        start, end = edges[row, 0], edges[row, 1]
        for index in range(marks.shape[1]):
            marks[row, index] = NO_MATCH
        at = start
        while not _matches_at(data, at, start, end, program, marks[row], choices) and at < end:
            at += utf8_at(data, at)[1]


@inlined_step
def _take(data: Array, at: int, end: int, number: int, most: int, program: Program) -> tuple[int, int]:
    """Takes up to `most` characters of a class. Gives where they end, and how many they are."""
    in_ascii = program.ascii_classes[number]
    count = 0
    while True:
        first = at
        limit = min(end, at + most - count)
        while at < limit and in_ascii[data[at]]:
            at += 1
        count += at - first
        if at == limit or data[at] < 0x80:
            return at, count
        point, size = utf8_at(data, at)
        is_member = (program.classes[number, point >> 3] >> (point & 7)) & 1
        if not is_member:
            return at, count
        at += size
        count += 1


@step
def _matches_at(data: Array, at: int, start: int, end: int, program: Program, marks: Array, choices: Array) -> bool:
    """Runs the program from one place of a line.

    `choices` is a stack. Each entry is an instruction to undo or to do otherwise, a place, and a count or an old mark.
    """
    index = depth = 0
    while depth < len(choices):
        kind, first = program.instructions[index, 0], program.instructions[index, 1]
        least, most = program.instructions[index, 2], program.instructions[index, 3]
        holds = has_choice = True
        noted = 0
        if kind <= LAZY:
            at, noted = _take(data, at, end, first, most if kind == GREEDY else least, program)
            holds = noted >= least
            has_choice = noted > least if kind == GREEDY else noted < most
        elif kind == MARK:
            noted = marks[first]
            marks[first] = at
        elif kind == DONE:
            return True
        elif kind != FORK:
            holds = kind == JUMP or at == (start if kind == AT_START else end)
            has_choice = False
        if not holds:
            index, at, depth = _backtrack(data, end, program, marks, choices, depth)
            if index < 0:
                return False
            continue
        choices[depth, 0], choices[depth, 1], choices[depth, 2] = index, at, noted
        depth += has_choice
        index = first if kind in (FORK, JUMP) else index + 1
    marks[0] = TOO_DEEP
    return True


@inlined_step
def _backtrack(
    data: Array, end: int, program: Program, marks: Array, choices: Array, depth: int
) -> tuple[int, int, int]:
    """Takes the latest choice another way. Gives the instruction, the place and the depth to go on from.

    The instruction is -1 if no choice is left.
    """
    while depth > 0:
        depth -= 1
        index = as_int64(choices[depth, 0])
        at = as_int64(choices[depth, 1])
        noted = as_int64(choices[depth, 2])
        kind, first = program.instructions[index, 0], program.instructions[index, 1]
        if kind == FORK:
            return program.instructions[index, 2], at, depth
        if kind == MARK:
            marks[first] = noted
            continue
        if kind == GREEDY:  # Give one character back.
            at -= 1
            while data[at] & 0xC0 == 0x80:
                at -= 1
            noted -= 1
        else:  # Take one more.
            at, taken = _take(data, at, end, first, 1, program)
            if not taken:
                continue
            noted += 1
        choices[depth, 1], choices[depth, 2] = at, noted
        last_count = program.instructions[index, 2 if kind == GREEDY else 3]
        return index + 1, at, depth + (noted != last_count)
    return -1, 0, 0
