"""`--config`: a TOML file whose keys are the names of flags."""

import tomllib
from collections.abc import Collection
from typing import Any

from beam_pipeline.cli.flags import COMMANDS, JOBS
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage

# In a file that describes a job, these are about its logs and its result. Other commands mean other things by them.
_JOBS_OWN = ("input", "output", "overwrite", "since")


def words_of_config(path: str, command: str, given: Collection[str]) -> list[str]:
    """Gives the file's settings as flags, but for those that are `given` and those of other commands.

    A key that no command has is given on too. It is then one of Beam's flags, or else refused as any unknown flag is.
    """
    try:
        settings = tomllib.loads(storage.read_bytes(storage.absolute(path)).decode("utf-8-sig"))
    except OSError as error:
        raise FlagError(f"--config {path} cannot be read: {error.strerror or error}.") from None
    except ValueError as error:
        raise FlagError(f'--config {path} is not TOML in UTF-8: {error}. A line looks like: window = "30d"') from None
    own = {flag.name: flag for flag in COMMANDS[command].flags}
    passed_over = {flag.name for other in COMMANDS.values() for flag in other.flags} - own.keys() | {*given}
    if command not in JOBS and "output" in settings and settings.keys() & {"input", "merge_with"}:
        passed_over |= {*_JOBS_OWN}
    words = []
    for name, value in settings.items():
        values = value if isinstance(value, list) else [value]
        if name == "config" or any(isinstance(one, dict | list) for one in values):
            raise FlagError(f"In {path}, {name} cannot be used. Each key is a flag, with a value or a list of values.")
        if name in passed_over:
            continue
        texts = list(map(_spelt, values))
        if name in own and not own[name].repeats:
            if len(texts) > 1 and not name.endswith(("_field", "extensions", "categories")):
                raise FlagError(f"In {path}, {name} takes one value, and not a list.")
            texts = [",".join(texts)]
        if name in own or not isinstance(value, bool):
            words += [f"--{name}={text}" for text in texts]
        else:  # Beam's switches take no value, and an unknown key must be refused whatever its value is.
            words += [f"--{name}"] if value else [f"--{name}=false"]
    return words


def _spelt(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
