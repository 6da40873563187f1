"""From the words of a call to a command, its settings, and the flags left for Beam."""

import argparse
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

from beam_pipeline.cli.config import words_of_config
from beam_pipeline.cli.flags import COMMANDS, CONFIG, JOBS, MAHOUT_COMMANDS, Command
from beam_pipeline.cli.mahout_flags import CLUSTERING_COMMANDS, in_our_spelling
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.runners.spelling import as_flag_name, nearest
from beam_pipeline.transforms.core.settings import Flag

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DEBUG = Flag("debug", "Show Beam's logs, and the traceback of a failure", False, bool)


class Call(NamedTuple):
    name: str
    command: Command
    flags: argparse.Namespace
    beam_flags: list[str]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise FlagError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(words: Sequence[str]) -> Call:
    name, words = _command_name(list(words))
    command = COMMANDS[name]
    if name in MAHOUT_COMMANDS:
        words = list(in_our_spelling(words, command.flags))
    words = _with_switch_values(words, command)
    config_words = _config_words(words, name)
    own = {f"--{flag.name}" for flag in [*command.flags, _DEBUG]}
    words = [word for word in config_words if word.partition("=")[0] in own] + words
    flags, rest = _parser(name, command).parse_known_args(words)
    if command.operand and rest and not any(word.startswith("-") for word in rest):
        # The operands stand on both sides of a flag.
        getattr(flags, command.operand[0]).extend(rest)
        rest = []
    _refuse_misspelt(rest, command, only_near=command.takes_beam_flags)
    others = [word for word in config_words if word.partition("=")[0] not in own]
    _refuse_misspelt(others, command, only_near=True)
    # A flag that is given with its default value can still contradict something.
    flags.given = _flags_in(words)
    return Call(name, command, flags, others + rest)


def _flags_in(words: Sequence[str]) -> set[str]:
    return {word[2:].partition("=")[0] for word in words if word.startswith("--")}


def _config_words(words: Sequence[str], command_name: str) -> list[str]:
    finder = _Parser(prog=f"beam-pipeline {command_name}", add_help=False, allow_abbrev=False)
    finder.add_argument("--config")
    path = finder.parse_known_args(words)[0].config
    return words_of_config(path, command_name, _flags_in(words)) if path else []


def _with_switch_values(words: Sequence[str], command: Command) -> list[str]:
    """Gives each bare switch the value true, so that it does not take the operand after it for its value."""
    switches = {f"--{flag.name}" for flag in [*command.flags, _DEBUG] if flag.kind is bool}
    spelt_out = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        is_bare_switch = word in switches and following.lower() not in ("true", "false")
        spelt_out.append(f"{word}=true" if is_bare_switch else word)
    return spelt_out


def _refuse_misspelt(words: Sequence[str], command: Command, only_near: bool) -> None:
    """Refuses words that are not our flags. With `only_near`, it leaves those that may be Beam's for Beam to check."""
    ours = [flag.name for flag in [*command.flags, CONFIG]]
    for word in words:
        name = word.partition("=")[0]
        normalized = as_flag_name(name)
        if name.startswith("-") and normalized in ours:
            raise FlagError(f"{name} is not a flag. Did you mean --{normalized}?")
        if not only_near:
            meant = nearest(normalized, ours)
            advice = f" Did you mean --{meant}?" if meant else ""
            raise FlagError(f"{name} is not a flag of this command.{advice}")


def _command_name(words: list[str]) -> tuple[str, list[str]]:
    """Gives the command that the words name, and the other words."""
    for index, word in enumerate(words):
        if word.partition("=")[0] == "--job":
            return _job_named_at(index, words)
    if not words or words[0].startswith("-"):
        return "tag", words
    for size in (2, 1):
        name = " ".join(words[:size])
        if name in COMMANDS:
            return name, words[size:]
    family = [name for name in COMMANDS if name.startswith(words[0] + " ")]
    if family:
        if {"-h", "--help"} & set(words):
            print(_command_list(family))
            raise SystemExit(0)
        raise FlagError(f"Choose one of: {', '.join(family)}.")
    if words[0] in CLUSTERING_COMMANDS:
        raise FlagError(
            f"{words[0]} is not a command here. examples/cluster.py clusters a result of seq2sparse with scikit-learn, "
            "and prints each cluster's top terms. Mahout's own kmeans reads our vectors too."
        )
    meant = nearest(words[0], COMMANDS)
    advice = f"Did you mean {meant}?" if meant else "See --help."
    raise FlagError(f"{words[0]!r} is not a command. {advice}")


def _job_named_at(index: int, words: list[str]) -> tuple[str, list[str]]:
    """Reads `--job`, which is there because a template has parameters, but no place for a command."""
    _, equals, job = words[index].partition("=")
    after = words[index + 1 :]
    if not equals and after:
        job = after.pop(0)
    if job not in JOBS:
        raise FlagError(f"--job is {' or '.join(JOBS)}, not {job!r}.")
    before = [word for word in words[:index] if word != job]
    return job, before + after


def _command_list(names: Sequence[str]) -> str:
    lines = ["commands:"]
    for name in names:
        first_sentence = COMMANDS[name].help.partition(". ")[0].rstrip(".")
        lines.append(f"  {name:<19}{first_sentence}")
    return "\n".join(lines)


def _truth(word: str) -> bool:
    if word.lower() not in _TRUTHS:
        raise argparse.ArgumentTypeError(f"it takes true or false, not {word!r}")
    return _TRUTHS[word.lower()]


def _parser(name: str, command: Command) -> _Parser:
    operand = f"{command.operand[0].upper()} " if command.operand else ""
    description = command.help
    if name == "tag":
        description += "\n\n" + _command_list(list(COMMANDS))
    closing = "Beam's own flags pass through: --runner=FlinkRunner, --direct_num_workers=4 and so on."
    parser = _Parser(
        prog=f"beam-pipeline {name}",
        usage=f"%(prog)s {operand}[--flags]",
        description=description,
        epilog=closing if name in JOBS else "",
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if command.operand:
        parser.add_argument(command.operand[0], nargs=command.operand[1], help=command.operand[2])
    for title, flags in (command.groups | {"every command": [CONFIG, _DEBUG]}).items():
        group = parser.add_argument_group(title)
        for flag in flags:
            is_switch = flag.kind is bool
            group.add_argument(
                *flag.spellings,
                f"--{flag.name}",
                dest=flag.name,
                action="append" if flag.repeats else "store",
                type=_converter_of(flag),
                choices=flag.choices or None,
                default=flag.default,
                required=flag.required,
                nargs="?" if is_switch else None,
                metavar="true|false" if is_switch else None,
                help=_help_of(flag).replace("%", "%%"),
            )
    return parser


def _converter_of(flag: Flag) -> Callable[[str], object]:
    if flag.kind is bool:
        return _truth
    return str.lower if flag.choices else flag.kind


def _help_of(flag: Flag) -> str:
    sentences = [flag.help]
    if flag.repeats:
        sentences.append("Repeatable")
    if flag.default not in (None, "") and flag.kind is not bool:
        sentences.append(f"Default: {flag.default}")
    return ". ".join(sentences)
