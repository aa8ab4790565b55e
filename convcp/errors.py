"""The one exception that the commands show as a line, without a traceback."""


class InputError(ValueError):
    """Something the user can mend. The message names the cause and the remedy."""
