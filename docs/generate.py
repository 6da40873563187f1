"""Writes docs/flags.md and docs/api.md from the source. Run it as `python docs/generate.py`."""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import beam_pipeline
from beam_pipeline.cli.flags import COMMANDS, Command
from beam_pipeline.transforms.core.settings import Flag

DOCS = Path(__file__).parent
COMMAND = ".venv/bin/python docs/generate.py"
_LINE_LENGTH = 100
# A method is public, and stays, only once it is listed here. Constructors and fields always are.
_PUBLIC_METHODS = {
    "Analyzer": ["tokenize"],
    "Dictionary": ["load", "analysis", "fingerprint", "nbytes", "to_arrow"],
    "Reject": ["to_json"],
    "Tagger": ["match", "match_many"],
}

_FLAGS_INTRODUCTION = f"""\
# Commands and flags

This page is generated from the declarations that `beam_pipeline/cli/flags.py` lists. After a change, run `{COMMAND}`.

A call is `beam-pipeline COMMAND --flag value`, or `--flag=value`. With no command, it is `tag`.
A switch is off unless it is given, and also takes `true` or `false`.
Every command has `--help`, [`--config`](history.md#the-daily-job), and `--debug`, which shows Beam's logs and the
traceback of a failure. The jobs pass [Beam's own flags](runners.md) through, such as `--runner`."""

_API_INTRODUCTION = f"""\
# API reference

This page is generated from the source. To change it, edit the docstrings and run `{COMMAND}`.

These are all the names that `beam_pipeline` exports. [The library](library.md) shows how they fit together.

In the signatures, `Paths` is a path or several, and `Field` is a name or a column number.
`Keywords` is a PCollection, a list, a path or a MongoDB address.
`WordList` is a path or a list of lines, and `Array` is a NumPy array."""


def pages() -> dict[Path, str]:
    """Gives what each generated page should hold."""
    return {DOCS / "flags.md": _joined(_flags_page()), DOCS / "api.md": _joined(_api_page())}


def _joined(paragraphs: Iterator[str]) -> str:
    return "\n\n".join(paragraphs) + "\n"


def _link_to(heading: str) -> str:
    return f"[`{heading}`](#{heading.lower().replace(' ', '-')})"


def _flags_page() -> Iterator[str]:
    yield _FLAGS_INTRODUCTION
    yield ", ".join(map(_link_to, COMMANDS))
    first_users: dict[Flag, str] = {}
    for name, command in COMMANDS.items():
        yield from _command_section(name, command, first_users)


def _command_section(name: str, command: Command, first_users: dict[Flag, str]) -> Iterator[str]:
    """A flag that several commands share is described under the first of them, which `first_users` remembers."""
    yield f"## {name}"
    yield command.help
    if command.operand:
        operand, _, meaning = command.operand
        yield f"`beam-pipeline {name} {operand.upper()}`, where `{operand.upper()}` is: {meaning}."
    shared = defaultdict(list)
    for flag in command.flags:
        if first_users.setdefault(flag, name) != name:
            shared[first_users[flag]].append(f"`--{flag.name}`")
    for other, names in shared.items():
        yield f"As for {_link_to(other)}: {', '.join(names)}."
    groups = {title: [flag for flag in flags if first_users[flag] == name] for title, flags in command.groups.items()}
    groups = {title: flags for title, flags in groups.items() if flags}
    for title, flags in groups.items():
        if len(groups) > 1:
            yield f"### {title.capitalize()}"
        yield "\n".join(["| Flag | Takes | Default | Meaning |", "|---|---|---|---|", *map(_flag_row, flags)])


def _flag_row(flag: Flag) -> str:
    if flag.kind is bool:
        default = "off"
    elif flag.required:
        default = "required"
    else:
        default = "" if flag.default in (None, "") else f"`{flag.default}`"
    meaning = flag.help.replace("|", r"\|") + (". It may be repeated" if flag.repeats else "")
    names = ", ".join(f"`{name}`" for name in (*flag.spellings, f"--{flag.name}"))
    return f"| {names} | {_value_of(flag)} | {default} | {meaning} |"


def _value_of(flag: Flag) -> str:
    if flag.choices:
        return ", ".join(f"`{choice}`" for choice in flag.choices)
    return {bool: "switch", int: "integer", float: "number"}.get(flag.kind, "text")


def _api_page() -> Iterator[str]:
    yield _API_INTRODUCTION
    yield ", ".join(map(_link_to, beam_pipeline.__all__))
    for name in beam_pipeline.__all__:
        yield f"## {name}"
        yield from _class_section(getattr(beam_pipeline, name))


def _class_section(exported: type) -> Iterator[str]:
    """Signatures are read from the source, since `inspect` spells types differently in each version of Python."""
    source = inspect.getsource(exported)
    definition = ast.parse(source).body[0]
    namespace = vars(inspect.getmodule(exported))
    bases = ", ".join(map(ast.unparse, definition.bases))
    lines = [f"class {definition.name}({bases}):" if bases else f"class {definition.name}:"]
    for member in definition.body:
        if isinstance(member, ast.AnnAssign) and not ast.unparse(member.target).startswith("_"):
            lines += source.splitlines()[member.lineno - 1 : member.end_lineno]  # This keeps the field's comment.
        elif isinstance(member, ast.FunctionDef) and member.name in [
            "__init__",
            *_PUBLIC_METHODS.get(definition.name, []),
        ]:
            lines += [""] * (len(lines) > 1) + _method_lines(member, namespace)
    if len(lines) == 1:
        lines.append("    pass")
    if docstring := ast.get_docstring(definition):
        yield from map(_as_markdown, docstring.split("\n\n"))
    yield "\n".join(["```python", *lines, "```"])


def _as_markdown(paragraph: str) -> str:
    """Makes a list of a docstring's arguments, and a block of code of its example."""
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    if paragraph.startswith("Args:\n"):
        entries = textwrap.dedent(paragraph.removeprefix("Args:\n"))
        return re.sub(r"^(\w+):", r"- `\1`:", entries, flags=re.MULTILINE)
    return paragraph


def _method_lines(method: ast.FunctionDef, namespace: dict[str, object]) -> list[str]:
    lines = [f"@{ast.unparse(decorator)}" for decorator in method.decorator_list]
    parameters = _parameters(method.args, namespace)
    returns = f" -> {ast.unparse(method.returns)}" if method.returns else ""
    signature = f"def {method.name}({', '.join(parameters)}){returns}"
    if len(signature) <= _LINE_LENGTH:
        lines.append(signature)
    else:
        lines += [f"def {method.name}(", *(f"    {parameter}," for parameter in parameters), f"){returns}"]
    if docstring := ast.get_docstring(method):
        lines += [f"    {line}" for line in f'"""{docstring}"""'.splitlines()]
    return [f"    {line}".rstrip() for line in lines]


def _parameters(arguments: ast.arguments, namespace: dict[str, object]) -> list[str]:
    """A default is shown as its value, and not as the name of a constant that the reader cannot see."""

    def spelt(argument: ast.arg, default: ast.expr | None) -> str:
        if default is None:
            return ast.unparse(argument)
        return f"{ast.unparse(argument)} = {eval(ast.unparse(default), namespace)!r}"

    positional = [*arguments.posonlyargs, *arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    parameters = list(map(spelt, positional, defaults))
    if arguments.posonlyargs:
        parameters.insert(len(arguments.posonlyargs), "/")
    if arguments.vararg or arguments.kwonlyargs:
        parameters.append("*" + (ast.unparse(arguments.vararg) if arguments.vararg else ""))
    parameters += map(spelt, arguments.kwonlyargs, arguments.kw_defaults)
    if arguments.kwarg:
        parameters.append(f"**{ast.unparse(arguments.kwarg)}")
    return parameters


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, encoding="utf-8")
