"""The command, and the shared pool's settings."""

import json
import os
import pickle
import signal
import subprocess
import sys

import pytest

RUN = ("-m", "cistern", "run")

# As much of CuPy as an allocator meets.
CUPY = """
from types import SimpleNamespace as Namespace

def set_allocator(allocator):
    print("installed")
    cuda.alloc = allocator

stream = Namespace(ptr=0)
cuda = Namespace(
    set_allocator=set_allocator,
    runtime=Namespace(getDevice=lambda: 1, getDeviceCount=lambda: 2),
    get_current_stream=lambda device: stream,
    UnownedMemory=lambda ptr, size, owner, device: Namespace(ptr=ptr, size=size, owner=owner),
    MemoryPointer=lambda memory, offset: memory,
    memory=Namespace(OutOfMemoryError=MemoryError),
)
"""


def command(*arguments):
    program = [sys.executable, "-m", "cistern", *map(str, arguments)]
    return subprocess.run(program, capture_output=True, text=True, check=False)


def entry(action, address, size):
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": []}


def snapshot():
    history = [
        entry("segment_alloc", 0x1000, 1 << 21),
        entry("free_requested", 0x1000, 3000),
        entry("free_completed", 0x1000, 3000),
        entry("alloc", 0x1000, 700),
        entry("free_requested", 0x1000, 700),
        entry("free_completed", 0x1000, 700),
        entry("segment_map", 0x400000, 4 << 20),
        entry("segment_unmap", 0x400000, 4 << 20),
    ]
    blocks = [
        {"state": "inactive", "size": 4096, "requested_size": 0},
        {"state": "active_allocated", "size": 512, "requested_size": 96},
    ]
    segments = [
        {"device": 1, "address": 0x1000, "stream": 0, "blocks": blocks, "total_size": 2 << 20}
    ]
    return {"device_traces": [[], history], "segments": segments}


def events_in(trace):
    rows = (row.split(",") for row in trace.read_text().splitlines()[2:])
    return [" ".join(row[1:4]) for row in rows if row[1] in ("allocate", "free")]


def test_the_native_command_and_its_plugins_are_inside():
    listing = command("info", "--verbose").stdout
    assert "os: host" in listing
    assert "libcistern_cuda.so" not in listing


@pytest.mark.parametrize("words", [("run", "--o=limit=1G", "x.py"), ("trace", "--d=1", "a", "b")])
def test_a_flag_cannot_be_shortened(words):
    outcome = command(*words)
    assert outcome.returncode == 2
    assert f"unrecognized arguments: {words[1]}" in outcome.stderr


def test_a_snapshot_becomes_a_trace_that_replays(tmp_path):
    (tmp_path / "in").write_bytes(pickle.dumps(snapshot()))
    printed = command("trace", tmp_path / "in", tmp_path / "out").stdout
    assert printed == "5 events, in which PyTorch held at most 6.0 MiB\n"
    assert events_in(tmp_path / "out") == [
        "allocate 0x1000 3000",
        "allocate 0x2000 96",
        "free 0x1000 3000",
        "allocate 0x1000 700",
        "free 0x1000 700",
    ]
    assert "3.0 KiB" in command("replay", tmp_path / "out", "--pool", "os").stdout


def played(tmp_path, history, *options, segments=()):
    path = tmp_path / "job.pickle"
    path.write_bytes(pickle.dumps({"device_traces": [history], "segments": list(segments)}))
    return command("replay", path, "--json", *(options or ["--pool=os"]))


def test_a_block_that_another_stream_uses_is_held_until_that_ends(tmp_path):
    history = [entry("alloc", 1, 700), entry("free_requested", 1, 700), entry("alloc", 2, 700)]
    for ending, peak in ([], 700), ([entry("free_completed", 1, 700)], 1400):
        assert json.loads(played(tmp_path, history + ending).stdout)["peak_requested_bytes"] == peak


def test_a_job_that_ran_out_of_memory_does_not_seem_to_fit(tmp_path, monkeypatch):
    frames = [{"name": "step", "filename": "/a b/train.py", "line": 12}]
    failure = {"action": "oom", "size": 9 << 20, "stream": 0, "device_free": 0, "frames": frames}
    history = [entry("alloc", 1, 4 << 20), failure]
    assert json.loads(played(tmp_path, history).stdout)["failed_allocations"] == 1
    assert "cannot allocate 9.0 MiB" in played(tmp_path, history, "--pool=os,limit=12MiB").stderr
    monkeypatch.chdir(tmp_path)
    assert command("report", "job.pickle").returncode == 0
    assert "step (train.py:12)" in (tmp_path / "job.html").read_text()
    assert command("report", "job.pickle", "--output", "job.pickle").returncode == 2


def test_a_graphs_pool_keeps_its_memory(tmp_path):
    size, address = 64 << 20, 1 << 40
    graph = [entry("alloc", address, size), entry("free_completed", address, size)]
    segment = {"device": 0, "address": address, "total_size": size, "blocks": []}
    named = [{**one, "pool_id": (1, 0)} for one in graph]
    for history, segments, held in [
        (graph, [{**segment, "segment_pool_id": (0, 0)}], size),
        (graph, [{**segment, "segment_pool_id": (1, 0)}], 2 * size),
        (named, [], 2 * size),
        ([*named, {**named[0], "action": "segment_free"}], [], size),
    ]:
        outcome = played(tmp_path, [*history, entry("alloc", 1, size)], segments=segments)
        assert json.loads(outcome.stdout)["pools"][0]["peak_held_bytes"] == held


def test_a_call_site_is_in_python_where_the_stack_has_any(tmp_path):
    frames = [("cfunction_call", "Objects/methodobject.c", 542), ("encoder", "model.py", 7)]
    frames = [dict(zip(("name", "filename", "line"), one, strict=True)) for one in frames]
    history = [{**entry("alloc", 512, 1), "frames": frames}]
    (tmp_path / "in").write_bytes(pickle.dumps({"segments": [], "device_traces": [history]}))
    assert command("trace", tmp_path / "in", tmp_path / "out").returncode == 0
    assert ",1 encoder@model.py:7," in (tmp_path / "out").read_text()


def test_a_bad_snapshot_runs_nothing_and_writes_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for contents, cause in [
        (pickle.dumps(MakesAFolder()), "only data"),
        (pickle.dumps(snapshot())[:-20], "damaged"),
        (b"", "damaged"),
        (pickle.dumps([1]), "_dump_snapshot"),
        (pickle.dumps({"segments": [], "device_traces": [[entry("alloc", "x", 1)]]}), "number"),
        (pickle.dumps({"segments": [], "device_traces": [[]]}), "no history"),
    ]:
        (tmp_path / "in").write_bytes(contents)
        outcome = command("trace", tmp_path / "in", tmp_path / "out")
        assert (outcome.returncode, cause in outcome.stderr) == (1, True), outcome.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_runs_a_script_as_python_would(python, driver):
    source = """
        import sys, cistern
        pool = cistern.shared_pool()
        kept = cistern.shared_pool().buffer(1)
        print(__name__, sys.argv[1:], pool.stats().limit_bytes, pool.stats().live_blocks)
        sys.exit(3)
    """
    printed = python(source, *RUN, f"--options=limit=4MiB,{driver}", arguments=["--", "-h"], code=3)
    assert printed == "__main__ ['--', '-h'] 4194304 1\n"
    for declared in ["streams=declared", 'Streams = "Declared"']:
        assert "do not declare" in python("", *RUN, f"--options={declared}", code=1)
    assert "device or managed" in python("", *RUN, "--options=memory=pinned", code=1)
    assert 'did you mean "limit"' in python("", *RUN, "--options=limt=1G", code=1)


def test_children_and_exit_handlers_see_the_script_and_its_options(python, driver, tmp_path):
    (tmp_path / "cupy.py").write_text(CUPY)
    source = """
        import atexit, multiprocessing, pickle, cistern
        import cupy

        class Limit(int): pass
        def limit(): return Limit(cistern.shared_pool().stats().limit_bytes)

        if __name__ == "__main__":
            atexit.register(lambda: print(pickle.loads(pickle.dumps(Limit(7)))))
            workers = multiprocessing.get_context("spawn").Pool(1)
            print(workers.apply(limit))
            workers.close()
            workers.join()
    """
    printed = python(source, *RUN, f"--options=limit=4MiB,{driver}")
    assert sorted(printed.split()) == ["4194304", "7", "installed", "installed"]


def test_a_scope_with_no_library_under_it_is_an_error(python, driver):
    source = f"""
        import cistern
        cistern.use(cistern.Pool("cuda:0,{driver}")).__enter__()
    """
    assert "install first" in python(source, code=1)


def test_cupys_blocks_come_from_the_pool_of_its_device(python, driver, tmp_path):
    (tmp_path / "cupy.py").write_text(CUPY)
    source = """
        import cistern, cupy
        pool = cistern.shared_pool(1)
        cycle = [cupy.cuda.alloc(6 << 20)]
        cycle.append(cycle)
        del cycle
        memory = cupy.cuda.alloc(5 << 20)
        print(memory.size, pool.stats().live_bytes)
        try:
            cupy.cuda.alloc(5 << 20)
        except MemoryError as error:
            print("limit" in str(error.__cause__))
        del memory
        print(pool.stats().live_bytes)
    """
    printed = python(source, *RUN, f"--options=limit=8MiB,{driver}")
    assert printed.split() == ["installed", "5242880", "5242880", "True", "0"]


@pytest.mark.parametrize(
    "program",
    [["-m", "job"], ["job.py"], ["./tool"], ["tool"], ["sh", "-c", 'exec ./tool "$@"', "sh"]],
)
def test_runs_modules_and_commands_and_their_children(program, driver, tmp_path, monkeypatch):
    (tmp_path / "cupy.py").write_text(CUPY)
    (tmp_path / "child.py").write_text(
        "import cistern, cupy; print(cistern.shared_pool().stats().limit_bytes)"
    )
    job = "import subprocess, sys; subprocess.run([sys.executable, 'child.py'])\n"
    job += "sys.exit(str(sys.argv[1:]))"
    (tmp_path / "job.py").write_text(job)
    (tmp_path / "tool").write_text(f"#!{sys.executable}\n{job}")
    (tmp_path / "tool").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    outcome = command("run", f"--options=limit=4MiB,{driver}", *program, "-m", "--options")
    assert (outcome.returncode, outcome.stdout) == (1, "installed\n4194304\n")
    assert outcome.stderr == "['-m', '--options']\n"


def test_a_program_with_no_such_library_is_left_alone(python, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("word = 'theirs'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    source = """
        import sys, sitecustomize
        print(sitecustomize.word, "cistern" in sys.modules, "_startup" in str(sys.path), __debug__)
    """
    assert python(source, "-O", *RUN) == "theirs False False False\n"
    assert "-E, -I and -S" in python("", "-E", *RUN, code=1)
    assert "no such script or command" in command("run", "no such thing").stderr
    assert command("run", "sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


@pytest.mark.parametrize(
    ("version", "build", "cause"),
    [
        ("2.4.1", "cuda = '12.4'", "this is 2.4.1"),
        ("2.11.0+cpu", "pass", "without CUDA"),
        ("2.12.0+rocm7.2", "hip = '7.2'", "a build for ROCm"),
        ("2.12.0+xpu", "xpu = '2025'", "a build for XPU"),
        ("3.0.0", "cuda = '13.0'", "does not compile"),
    ],
)
def test_says_why_it_cannot_go_under_pytorch_once_a_gpu_is_used(
    python, tmp_path, monkeypatch, version, build, cause
):
    (tmp_path / "torch.py").write_text(
        f"__version__ = {version!r}\n"
        f"class version: git_version = cuda = None; {build}\n"
        "class cuda: calls = []; _lazy_call = calls.append; is_initialized = bool\n"
        "xpu = cuda\n"
    )
    (tmp_path / "include/crt").mkdir(parents=True)
    for header in "cuda_runtime_api.h", "crt/host_defines.h":
        (tmp_path / "include" / header).touch()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert python("import torch", *RUN) == ""
    assert cause in python("import torch; torch.cuda.calls[0]()", *RUN, code=1)
    assert cause in python("import cistern; cistern.torch.install()", code=1)


def test_it_cannot_go_under_a_pytorch_that_has_started(python, tmp_path):
    (tmp_path / "torch.py").write_text(
        "__version__ = '2.11.0'\n"
        "class version: cuda = '13.0'\n"
        "class cuda: is_initialized = lambda: True\n"
    )
    assert "before its first use" in python("import cistern; cistern.torch.install()", code=1)
