"""The one exception for mistakes in what a user gave us."""


class InputError(ValueError):
    """A config, file or argument cannot be used. The command prints this, and exits with 2."""
