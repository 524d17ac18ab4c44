from typing import Any

class Lender:
    """Has the buffer protocol, from its subclass's `_host_layout`."""

    def __buffer__(self, flags: int, /) -> memoryview: ...

def dlpack(
    owner: object,
    layout: tuple[int, tuple[int, ...], int, str],
    code: int,
    device: tuple[int, int],
    is_versioned: bool,
    /,
) -> Any: ...
