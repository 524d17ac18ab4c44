"""Compiling the C++ layer against the PyTorch that is installed."""

import fcntl
import hashlib
import os
import shlex
import subprocess
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
SOURCES = FOLDER / "torch_layer"


def cuda_includes(torch_folder: Path) -> list[Path]:
    """PyTorch's own packages first. They leave crt/ out, which Triton's has."""
    packages = torch_folder.parent
    folders = [
        *sorted(packages.glob("nvidia/cu[0-9]*/include")),
        packages / "nvidia/cuda_runtime/include",
        Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")) / "include",
        packages / "triton/backends/nvidia/include",
    ]
    for header in "cuda_runtime_api.h", "crt/host_defines.h":
        if not any((folder / header).exists() for folder in folders):
            raise RuntimeError(f"cistern.torch needs CUDA's {header}; set CUDA_HOME to a toolkit")
    return [folder for folder in folders if folder.is_dir()]


def compile_against(torch_folder: Path, source: Path, target: Path) -> None:
    includes = [torch_folder / "include", *cuda_includes(torch_folder)]
    libraries = ("libc10.so", "libc10_cuda.so", "libtorch_cpu.so")
    command = [
        *shlex.split(os.environ.get("CXX") or "c++"),
        *("-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{FOLDER}/include"),
        *(f"-isystem{folder}" for folder in includes),
        *map(str, [source, "-o", target, FOLDER / "lib/libcistern.so.0"]),
        *(str(torch_folder / "lib" / name) for name in libraries),
    ]
    try:
        outcome = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
    except OSError as error:
        raise RuntimeError(
            f"cistern.torch needs a C++20 compiler, which CXX may name: {error}"
        ) from None
    if outcome.returncode != 0:
        raise RuntimeError(
            f"{source.name} does not compile against the PyTorch in {torch_folder},"
            f" which may need a later Cistern:\n{outcome.stderr[:4000]}"
        )


def cached_layer(torch_folder: Path, version: str) -> Path:
    """Of several processes that start at once, one compiles."""
    digest = hashlib.sha256(f"{version} {os.uname().machine}".encode())
    for source in sorted([*SOURCES.iterdir(), *(FOLDER / "include").rglob("*.h*")]):
        digest.update(source.read_bytes())
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cistern"
    target = folder / f"torch-{digest.hexdigest()[:16]}.so"
    if target.exists():
        return target
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                draft = target.with_suffix(f".{os.getpid()}")
                compile_against(torch_folder, SOURCES / "layer.cpp", draft)
                draft.replace(target)
    except OSError as error:
        raise RuntimeError(
            f"cistern.torch cannot use {folder}; set XDG_CACHE_HOME: {error}"
        ) from None
    return target
