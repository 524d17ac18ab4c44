"""Who is measured, how each is started, and on which rows."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Contender:
    key: str
    title: str
    program: str  # below the build folder
    configuration: str
    rows: str  # a pattern for the start of its rows' names
    environment: dict[str, str] = field(default_factory=dict)


# Why a program may not have been built.
NEEDS = {
    "peers/umf_benchmark": "the package umf from PyPI",
    "peers/rmm_benchmark": "the package librmm-cu13 from PyPI, and the CUDA 13 toolkit",
    "peers/umpire_benchmark": "an installed Umpire on CMAKE_PREFIX_PATH",
    "peers/torch_benchmark": "an installed PyTorch for CUDA, and the CUDA toolkit",
}


def preloaded(key: str, title: str, library: str, prefix: str = "") -> Contender:
    configuration = f"{library}:{prefix}malloc:{prefix}free"
    environment = {} if key == "glibc" else {"LD_PRELOAD": library}
    return Contender(key, title, "bin/malloc_benchmark", configuration, "", environment)


def pytorch(key: str, title: str, rows: str, *, expandable: bool) -> Contender:
    configuration = "expandable" if expandable else "plain"
    environment = {"PYTORCH_CUDA_ALLOC_CONF": f"expandable_segments:{expandable}"}
    return Contender(key, title, "peers/torch_benchmark", configuration, rows, environment)


ARENA = "bin/jemalloc_arena_benchmark"
JEMALLOC = "libjemalloc.so.2"
CISTERN = "bin/cistern_benchmark"
DRIVER = "bin/driver_benchmark"
RMM = "peers/rmm_benchmark"
UMF = "peers/umf_benchmark"

# Kernels take seconds for each trace, so among the peers only the tight ones get them.
WITHOUT_KERNELS = "(?!created|pending)"

# With it, the jemalloc pool can open the same library as the contender "jemalloc".
STATIC_TLS = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=4096"}

CONTENDERS = {
    "host": [
        Contender("cistern", "Cistern", CISTERN, "os", ""),
        Contender(
            "pool-jemalloc", "Cistern, pool=jemalloc", CISTERN, "os,pool=jemalloc", "", STATIC_TLS
        ),
        Contender("stable", "Cistern, backing=stable", CISTERN, "os,backing=stable", "trace|large"),
        preloaded("preload", "Cistern as malloc", "$ORIGIN/../lib/libcistern_malloc.so"),
        preloaded("glibc", "glibc", "libc.so.6"),
        preloaded("jemalloc", "jemalloc", JEMALLOC),
        Contender(
            "jemalloc-arena",
            "jemalloc, own arena",
            ARENA,
            JEMALLOC,
            "calls",
            {"LD_PRELOAD": JEMALLOC},
        ),
        preloaded("mimalloc", "mimalloc", "libmimalloc.so.2", "mi_"),
        preloaded("tcmalloc", "tcmalloc", "libtcmalloc_minimal.so.4", "tc_"),
        preloaded("tbb", "TBB", "libtbbmalloc.so.2", "scalable_"),
        Contender("umf-scalable", "UMF, scalable", UMF, "scalable", ""),
        Contender("umf-jemalloc", "UMF, jemalloc", UMF, "jemalloc", ""),
        Contender("umf-disjoint", "UMF, disjoint", UMF, "disjoint", ""),
    ],
    "gpu": [
        Contender("cistern", "Cistern", CISTERN, "cuda:0", ""),
        Contender("declared", "Cistern, streams=declared", CISTERN, "cuda:0,streams=declared", ""),
        Contender("native", "Cistern, backing=native", CISTERN, "cuda:0,backing=native", ""),
        Contender(
            "stable", "Cistern, backing=stable", CISTERN, "cuda:0,backing=stable", "trace|large"
        ),
        Contender("driver", "cuMemAllocAsync", DRIVER, "pool", ""),
        pytorch("pytorch", "PyTorch", WITHOUT_KERNELS, expandable=False),
        pytorch("expandable", "PyTorch, expandable", "(?!created)", expandable=True),
        Contender("rmm", "RMM", RMM, "empty", WITHOUT_KERNELS),
        Contender("rmm-half", "RMM, half the device", RMM, "half", "trace|churn"),
        Contender("umf", "UMF", UMF, "cuda", WITHOUT_KERNELS),
        Contender("umf-ur", "UMF, as in Unified Runtime", UMF, "cuda-ur", "trace"),
        Contender("umpire", "Umpire", "peers/umpire_benchmark", "quick", "trace"),
        Contender("none", "No allocator", DRIVER, "none", "pending"),
    ],
}


def further_cistern(spec: str) -> Contender:
    return Contender(spec, f"Cistern, {spec}", CISTERN, spec, "")


DEVICE_PROBE = Contender("device", "The device", DRIVER, "none", "device")
