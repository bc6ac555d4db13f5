"""The two failures that every layer tells apart: the user's mistake, and a part that is away."""


class InputError(Exception):
    """Bad input. The message names the place, the cause and the fix; a command prints it and exits 2."""


class Unavailable(Exception):
    """The stream or the store cannot serve now. Nothing is wrong with the request: try it again."""
