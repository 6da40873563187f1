"""The error that users are meant to read."""

import re


class PipelineError(ValueError):
    """A mistake in the input or the settings. Its message names the cause, and what to do.

    A message puts the name of a setting in backquotes, as in `encoding`. The command line words it as a flag.
    """


class HeldBackError(PipelineError):
    """A check found that a run would publish nonsense, and so it has changed nothing."""


_FLAG_NAMES = {"collection": "keywords_collection", "password": "keywords_password"}


def with_flags(message: str) -> str:
    """Words the settings that a message names in backquotes as the flags that a user would type."""
    return re.sub(r"`([a-z][a-z0-9_]*)`", lambda setting: "--" + _FLAG_NAMES.get(setting[1], setting[1]), message)
