"""PyTorch on Cistern's shared pool."""

import ctypes
import functools
from pathlib import Path

import torch

from cistern import _library as c
from cistern import _shared
from cistern._children import repeat_in_children
from cistern._pool import Pool, close_listeners
from cistern._torch_build import cached_layer

__all__ = ["install"]

# The allocator's interface is private to PyTorch, and changes in ways that still compile.
_KNOWN_VERSIONS = ("2.11",)
_TOO_LATE = "PyTorch has started CUDA already; call cistern.torch.install before its first use"
_is_installed = False


def _check_version() -> None:
    if torch.version.cuda is None:
        raise RuntimeError(f"PyTorch {torch.__version__} was built without CUDA")
    if ".".join(torch.__version__.split(".")[:2]) not in _KNOWN_VERSIONS:
        raise RuntimeError(
            f"Cistern knows the allocator of PyTorch {', '.join(_KNOWN_VERSIONS)},"
            f" and this is {torch.__version__}"
        )


def install(options: str | None = None) -> None:
    """PyTorch's CUDA tensors come from the shared pool, which has these keys.

    Call it before PyTorch first uses a GPU. The first call on a machine compiles a small library.
    """
    global _is_installed
    if _is_installed:
        _shared.configure(options)
        return
    _check_version()
    if torch.cuda.is_initialized():
        raise RuntimeError(_TOO_LATE)
    settled = _shared.configure(options)
    version = f"{torch.__version__} {torch.version.git_version} {torch.version.cuda}"
    layer = ctypes.CDLL(str(cached_layer(Path(torch.__file__).parent, version)))
    if not layer.cistern_torch_install(c.text(_shared.spec_template()), c.text(_shared.DEVICE)):
        raise RuntimeError(_TOO_LATE)
    _is_installed = _shared.is_in_use = True

    def use(pool: Pool | None) -> None:
        layer.cistern_torch_use(ctypes.c_void_p(None if pool is None else pool.handle))

    _shared.scope_listeners.append(use)
    use(_shared.scope.pool)
    close_listeners.append(lambda handle: layer.cistern_torch_forget(ctypes.c_void_p(handle)))
    repeat_in_children(functools.partial(install, settled))
