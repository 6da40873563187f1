"""The error that users are meant to read."""


class PipelineError(ValueError):
    """A mistake in the input or the settings. Its message names the cause and the mend."""
