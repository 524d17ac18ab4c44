"""PyTorch on Cistern's shared pool."""

import functools
from pathlib import Path

import torch

from cistern import _shared
from cistern._children import repeat_in_children
from cistern._native import TorchLayer
from cistern._pool import Pool, close_listeners
from cistern._torch_build import cached_layer

__all__ = ["install"]

_OLDEST_VERSION = (2, 11)
_TOO_LATE = "PyTorch has started CUDA already; call cistern.torch.install before its first use"
_is_installed = False


def _other_backend() -> str | None:
    if getattr(torch.version, "hip", None):
        return "ROCm"
    return "XPU" if getattr(torch.version, "xpu", None) else None


def _check_version() -> None:
    if backend := _other_backend():
        raise RuntimeError(
            f"Cistern has no allocator for PyTorch {torch.__version__}, a build for {backend}"
        )
    if torch.version.cuda is None:
        raise RuntimeError(f"PyTorch {torch.__version__} was built without CUDA")
    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_VERSION:
        raise RuntimeError(f"Cistern needs PyTorch 2.11 or later, and this is {torch.__version__}")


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
    layer = TorchLayer(cached_layer(Path(torch.__file__).parent, version))
    if not layer.install(_shared.spec_template(), _shared.DEVICE):
        raise RuntimeError(_TOO_LATE)
    _is_installed = _shared.is_in_use = True

    def use(pool: Pool | None) -> None:
        layer.use(0 if pool is None else pool.handle)

    _shared.scope_listeners.append(use)
    use(_shared.scope.pool)
    close_listeners.append(layer.forget)
    repeat_in_children(functools.partial(install, settled))


def _install_on_import() -> None:
    """A process hears of a failure only once it uses a GPU."""
    try:
        install()
    except (RuntimeError, ValueError) as error:
        failure = error

        def fail() -> None:
            raise failure

        (torch.xpu if _other_backend() == "XPU" else torch.cuda)._lazy_call(fail)
