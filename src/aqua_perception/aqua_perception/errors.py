"""The exception type for user errors, and formatting of exceptions as messages."""


class AquaError(Exception):
    """An error that the user can fix. The message names the cause and is shown without a traceback."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type name if the message is empty."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line or type(error).__name__


def format_error(error: BaseException) -> str:
    """Return the message of an `AquaError`, or the type name and first line of any other exception."""
    if isinstance(error, AquaError):
        return str(error)
    return f"{type(error).__name__}: {get_first_line(error)}"
