"""The one exception that stands for a user's mistake."""


class InputError(Exception):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""
