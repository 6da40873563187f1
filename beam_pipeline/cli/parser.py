"""From the words of a call to a command, its settings, and the flags left for Beam."""

import argparse
import difflib
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from beam_pipeline.cli.flags import COMMANDS, JOBS, Command, Flag
from beam_pipeline.runners.engine import FlagError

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
    switches = {f"--{flag.name}" for flag in [*command.flags, _DEBUG] if flag.kind is bool}
    spelt_out = [
        f"{word}=true" if word in switches and following.lower() not in ("true", "false") else word
        for word, following in zip(words, [*words[1:], ""], strict=False)
    ]
    flags, rest = _parser(name, command).parse_known_args(spelt_out)
    if command.operand and rest and not any(word.startswith("-") for word in rest):  # operands on both sides of a flag
        getattr(flags, command.operand[0]).extend(rest)
        rest = []
    _refuse_misspelt(rest, command, only_near=command.takes_beam_flags)
    return Call(name, command, flags, rest)


def _refuse_misspelt(words: Sequence[str], command: Command, only_near: bool) -> None:
    """With `only_near`, leave alone what may be Beam's: those are checked once Beam is imported."""
    ours = [flag.name for flag in command.flags]
    for word in words:
        name = word.partition("=")[0]
        spelt = name.lstrip("-").lower().replace("-", "_")
        if name.startswith("-") and spelt in ours:
            raise FlagError(f"{name} is not a flag. Did you mean --{spelt}?")
        if not only_near:
            near = difflib.get_close_matches(spelt, ours, 1)
            raise FlagError(f"{name} is not a flag of this command." + (f" Did you mean --{near[0]}?" if near else ""))


def _command_name(words: list[str]) -> tuple[str, list[str]]:
    for index, word in enumerate(words):  # a template has parameters, but no place for a command
        if word.partition("=")[0] == "--job":
            job, *rest = [word[6:], *words[index + 1 :]] if "=" in word else words[index + 1 :] or [""]
            if job not in JOBS:
                raise FlagError(f"--job is {' or '.join(JOBS)}, not {job!r}.")
            return job, [word for word in words[:index] if word != job] + rest
    if not words or words[0].startswith("-"):
        return "tag", words
    for size in (2, 1):
        if (name := " ".join(words[:size])) in COMMANDS:
            return name, words[size:]
    if family := [name for name in COMMANDS if name.startswith(words[0] + " ")]:
        if {"-h", "--help"} & set(words):
            print(_command_list(family))
            raise SystemExit(0)
        raise FlagError(f"Choose one of: {', '.join(family)}.")
    near = difflib.get_close_matches(words[0], COMMANDS, 1)
    raise FlagError(f"{words[0]!r} is not a command. " + (f"Did you mean {near[0]}?" if near else "See --help."))


def _command_list(names: Sequence[str]) -> str:
    return "commands:\n" + "\n".join(
        f"  {name:<19}{COMMANDS[name].help.partition('. ')[0].rstrip('.')}" for name in names
    )


def _truth(word: str) -> bool:
    if word.lower() not in _TRUTHS:
        raise argparse.ArgumentTypeError(f"it takes true or false, not {word!r}")
    return _TRUTHS[word.lower()]


def _parser(name: str, command: Command) -> _Parser:
    closing = "Beam's own flags pass through: --runner=FlinkRunner, --direct_num_workers=4 and so on." * (name in JOBS)
    parser = _Parser(
        prog=f"beam-pipeline {name}",
        usage=f"%(prog)s {command.operand[0].upper() + ' ' if command.operand else ''}[--flags]",
        description=command.help + ("\n\n" + _command_list(list(COMMANDS))) * (name == "tag"),
        epilog=closing,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if command.operand:
        parser.add_argument(command.operand[0], nargs=command.operand[1], help=command.operand[2])
    for title, flags in (command.groups | {"troubleshooting": [_DEBUG]}).items():
        group = parser.add_argument_group(title)
        for flag in flags:
            is_switch = flag.kind is bool
            default = f". Default: {flag.default}" if flag.default is not None and not is_switch else ""
            group.add_argument(
                f"--{flag.name}",
                action="append" if flag.repeats else "store",
                type=_truth if is_switch else str.lower if flag.choices else flag.kind,
                choices=flag.choices or None,
                default=flag.default,
                required=flag.required,
                nargs="?" if is_switch else None,
                metavar="true|false" if is_switch else None,
                help=(flag.help + ". Repeatable" * flag.repeats + default).replace("%", "%%"),
            )
    return parser
