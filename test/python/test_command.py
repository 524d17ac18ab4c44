"""The command, the shared pool's settings, and PyTorch's layer as far as it needs no GPU."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from cistern._torch_build import compile_layer

RUN = ("-m", "cistern", "run")


def command(*arguments):
    program = [sys.executable, "-m", "cistern", *map(str, arguments)]
    return subprocess.run(program, capture_output=True, text=True, check=False)


def entry(action, address, size):
    return {"action": action, "addr": address, "size": size, "stream": 0, "frames": []}


def snapshot():
    history = [
        entry("segment_alloc", 0x1000, 1 << 21),
        entry("free_requested", 0x1000, 3000),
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


def test_the_native_command_and_its_plugins_are_inside():
    listing = command("info").stdout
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
    assert (tmp_path / "out").read_text().splitlines()[1:4] == [
        "allocate,0x1000,3000,0",
        "allocate,0x2000,96,0",
        "free,0x1000,3000,0",
    ]
    assert "3.0 KiB" in command("replay", tmp_path / "out", "--pool", "os").stdout


def test_a_history_with_only_the_completed_frees_has_them(tmp_path):
    history = [entry("alloc", 0x1000, 700), entry("free_completed", 0x1000, 700)]
    (tmp_path / "in").write_bytes(pickle.dumps({"device_traces": [history], "segments": []}))
    command("trace", tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out").read_text().endswith("free,0x1000,700,0\n")


def test_a_bad_snapshot_runs_nothing_and_writes_nothing(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for contents, cause in [
        (pickle.dumps(MakesAFolder()), "only data"),
        (pickle.dumps(snapshot())[:-20], "damaged"),
        (b"", "damaged"),
        (pickle.dumps([1]), "_dump_snapshot"),
        (pickle.dumps({"device_traces": [[entry("alloc", "x", 1)]]}), "number"),
        (pickle.dumps({"device_traces": [[]]}), "no history"),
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
    (tmp_path / "cupy.py").write_text("class cuda: set_allocator = lambda _: print('installed')")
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


@pytest.mark.parametrize(
    ("version", "cuda", "started", "cause"),
    [
        ("2.4.1", "12.4", False, "this is 2.4.1"),
        ("2.11.0+cpu", None, False, "without CUDA"),
        ("2.11.0", "13.0", True, "before its first use"),
    ],
)
def test_says_why_it_cannot_go_under_pytorch(python, tmp_path, version, cuda, started, cause):
    (tmp_path / "torch.py").write_text(
        f"__version__ = {version!r}\n"
        f"class version: cuda = {cuda!r}\n"
        f"class cuda: is_initialized = lambda: {started}\n"
    )
    assert cause in python("import torch", *RUN, code=1)


def test_the_layer_compiles(tmp_path):
    if "CISTERN_TEST_TORCH" not in os.environ:
        pytest.skip("no folder of PyTorch's is named")
    compile_layer(Path(os.environ["CISTERN_TEST_TORCH"]), tmp_path / "layer.so")
    assert b"cistern_torch_install" in (tmp_path / "layer.so").read_bytes()
