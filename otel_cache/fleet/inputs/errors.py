"""How reading gives up."""


class InputError(Exception):
    """Its message names the input, and what is wrong with it."""


class OtherKind(InputError):
    """The input holds something other than spans or a log that can be read."""


class OtherForm(OtherKind):
    """It may well hold calls, but is packed, encoded or laid out in a way that is not read."""
