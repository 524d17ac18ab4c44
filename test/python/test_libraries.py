"""PyTorch, CuPy and Numba on a real GPU. Cistern goes under them for the whole process."""

import gc
import re
import subprocess
import sys

import numpy as np
import pytest

import cistern

torch = pytest.importorskip("torch")
trees = pytest.importorskip("torch._inductor.cudagraph_trees")
cupy = pytest.importorskip("cupy")
cuda = pytest.importorskip("numba.cuda")
if not torch.cuda.is_available():
    pytest.skip("no NVIDIA GPU here", allow_module_level=True)

cistern.torch.install("limit=12GiB")
cistern.cupy.install()
cistern.numba.install()
MIB, GIB = 1 << 20, 1 << 30


def empty(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def live_bytes():
    return cistern.shared_pool().stats().live_bytes


@pytest.fixture(autouse=True)
def start_empty():
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()


def test_out_of_memory_is_cupys_own_error():
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(13 * GIB, "uint8")


def test_cudnn_benchmark():
    layer = torch.nn.Conv2d(32, 32, 3).cuda()
    images = torch.randn(16, 32, 64, 64, device="cuda")
    expected = layer(images)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        found = layer(images[:8])
        found.sum().backward()
    assert torch.allclose(found, expected[:8], atol=1e-2)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_compile(mode):
    def first(x):
        return (x * 2).sin() + 1

    def second(x):
        return x.cos() * 3

    def third(x):
        return x.tanh() - 1

    torch.compiler.reset()
    compiled = {one: torch.compile(one, mode=mode) for one in (first, second, third)}
    # A second branch after a replay rewinds the graphs' pool.
    for last in [second] * 4 + [third] * 4 + [second, third]:
        torch.compiler.cudagraph_mark_step_begin()
        x = torch.randn(1000, 1000, device="cuda")
        middle = compiled[first](x)
        assert torch.allclose(compiled[last](middle), last(first(x)), atol=1e-5)
        assert torch.allclose(middle, first(x), atol=1e-5)
    manager = trees.get_container(0).tree_manager
    assert mode == "default" or manager.debug_checkpointing_counter > 0


def test_the_options_are_settled_once():
    with pytest.raises(ValueError, match="already"):
        cistern.cupy.install("limit=1GiB")


def test_a_real_snapshot_replays_to_the_same_peak(python, tmp_path):
    source = """
        import sys, torch
        model = torch.nn.Linear(4096, 4096).cuda()
        torch.cuda.memory._record_memory_history(stacks="python")
        model(torch.randn(8192, 4096, device="cuda")).sum().backward()
        torch.cuda.memory._dump_snapshot(sys.argv[1])
        print(torch.cuda.memory_stats()["requested_bytes.all.peak"], "bytes")
    """
    peak = re.search(r"(\d+) bytes", python(source, arguments=[tmp_path / "job"]))[1]
    command = [sys.executable, "-m", "cistern"]
    subprocess.run([*command, "trace", tmp_path / "job", tmp_path / "job.csv"], check=True)
    assert peak in subprocess.check_output(
        [*command, "replay", "--json", tmp_path / "job.csv"], text=True
    )


def test_pytorch_and_cupy_take_turns_where_two_pools_would_not_fit():
    for turn in range(3):
        tensor = empty(8 * GIB).fill_(turn)
        assert tensor[-1] == turn
        del tensor
        with cupy.cuda.Stream(non_blocking=True):
            array = cupy.full(8 * GIB, turn + 1, "uint8")
            assert array[-1] == turn + 1
            del array
    assert cistern.shared_pool().stats().peak_held_bytes <= 12 * GIB


def test_numba(monkeypatch):
    # numba-cuda 0.30 needs this name, which NumPy 2.5 has dropped.
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)

    @cuda.jit
    def double(values):
        values[cuda.grid(1)] *= 2

    before = live_bytes()
    array = cuda.to_device(torch.ones(MIB).numpy())
    assert live_bytes() == before + 4 * MIB
    double[MIB // 256, 256](array)
    assert array[10:].copy_to_host()[-1] == 2
    del array
    for _ in range(3):
        cuda.device_array(8 * GIB, "uint8")
    cuda.current_context().deallocations.clear()
    assert live_bytes() == before


def test_all_three_borrow_a_buffer():
    buffer = cistern.shared_pool().buffer((2, 3), "float32")
    torch.from_dlpack(buffer).fill_(1)
    cupy.asarray(buffer)[1] += 1
    cupy.from_dlpack(buffer)[0, 0] = 5
    assert cuda.as_cuda_array(buffer).copy_to_host().tolist() == [[5, 1, 1], [2, 2, 2]]


def test_weights_are_suspended_and_a_cache_dropped():
    transformers = pytest.importorskip("transformers")
    weights, cache = cistern.Pool("cuda:0"), cistern.Pool("cuda:0")
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=8, num_attention_heads=16
    )
    with cistern.use(weights), torch.device("cuda"):
        model = transformers.LlamaForCausalLM(config).eval()
    with cistern.use(cache):
        scratch = cupy.ones(GIB, "uint8"), empty(GIB)

    def generate():
        prompt = torch.arange(16, device="cuda")[None]
        return model.generate(prompt, max_new_tokens=20, do_sample=False).tolist()

    tokens = generate()
    held = weights.stats().held_bytes + cache.stats().held_bytes
    assert held > 4 * GIB
    free = torch.cuda.mem_get_info()[0]
    weights.suspend()
    cache.suspend("contents=drop")
    assert torch.cuda.mem_get_info()[0] - free >= 0.98 * held
    weights.resume()
    cache.resume()
    scratch[1].fill_(1)
    assert generate() == tokens
