"""The library's failures."""


class Error(RuntimeError):
    """A failure of the library. `status` is a name such as "busy" or "unsupported"."""

    def __init__(self, message: str, status: str) -> None:
        super().__init__(message, status)
        self.status = status

    def __str__(self) -> str:
        return str(self.args[0])


class OutOfMemoryError(Error, MemoryError):
    """The pool's limit, the device or the host is full."""


class InvalidArgumentError(Error, ValueError):
    """A bad spec, option, handle or file."""


def error_for(message: str, constant: str) -> Error:
    status = constant.removeprefix("CISTERN_").lower()
    kinds = {"out_of_memory": OutOfMemoryError, "invalid_argument": InvalidArgumentError}
    return kinds.get(status, Error)(message, status)
