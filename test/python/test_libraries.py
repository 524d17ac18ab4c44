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


def test_statistics_and_empty_cache():
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    tensor = empty(GIB)
    assert torch.cuda.memory_allocated() == torch.accelerator.memory_allocated() == allocated + GIB
    assert live_bytes() >= GIB
    del tensor
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= reserved + 16 * MIB
    assert torch.cuda.max_memory_reserved() >= GIB
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_out_of_memory_is_each_librarys_own_error_and_a_retry_works():
    with pytest.raises(torch.OutOfMemoryError, match="limit"):
        empty(13 * GIB)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        cupy.empty(13 * GIB, "uint8")
    torch.cuda.set_per_process_memory_fraction(0.01)
    with pytest.raises(torch.OutOfMemoryError, match="fraction"):
        empty(4 * GIB)
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert empty(4 * GIB).fill_(1)[-1] == 1


@pytest.mark.parametrize("size", [4096, 64 * MIB])
def test_record_stream_keeps_a_block_for_the_side_stream(size):
    side = torch.cuda.Stream()
    tensor = empty(size).fill_(1)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        result = empty(size)
        torch.cuda._sleep(200_000_000)
        result.copy_(tensor)
    tensor.record_stream(side)
    del tensor
    others = [empty(size).fill_(2) for _ in range(4)]
    torch.cuda.synchronize()
    assert (result == 1).all()
    assert (others[0] == 2).all()


def test_cudnn_benchmark():
    layer = torch.nn.Conv2d(32, 32, 3).cuda()
    images = torch.randn(16, 32, 64, 64, device="cuda")
    expected = layer(images)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        found = layer(images[:8])
        found.sum().backward()
    assert torch.allclose(found, expected[:8], atol=1e-2)


def test_graphs_keep_their_memory_share_it_and_give_it_back():
    before = live_bytes()
    source = torch.ones(16 * MIB, device="cuda")
    first, second = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(first):
        one = ((source + 1) * 2).sum()
    held = live_bytes()
    with torch.cuda.graph(second, pool=first.pool()):
        two = ((source + 2) * 2).sum()
    assert live_bytes() <= held + 4 * MIB
    torch.cuda.empty_cache()
    others = [torch.zeros(16 * MIB, device="cuda") for _ in range(4)]
    source.fill_(3)
    first.replay()
    second.replay()
    assert (one.item(), two.item()) == (8 * 16 * MIB, 10 * 16 * MIB)
    assert not any(other.any() for other in others)
    del first, second, one, two, source, others
    torch.cuda.empty_cache()
    assert live_bytes() <= before + 4 * MIB


def test_a_mempool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        tensor = empty(64 * MIB).fill_(3)
    assert (pool.use_count(), tensor[-1]) == (1, 3)
    assert trees.get_block_addrs(pool.id) == [tensor.data_ptr()]


def test_a_closed_pool_goes_with_its_last_tensor():
    free = torch.cuda.mem_get_info()[0]
    with cistern.Pool("cuda:0") as pool, cistern.use(pool):
        tensor = empty(GIB)
    assert tensor.fill_(4)[-1] == 4
    del tensor
    assert torch.cuda.mem_get_info()[0] > free - GIB // 2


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


def test_what_it_lacks_is_an_error():
    with pytest.raises(NotImplementedError, match="history"):
        torch.cuda.memory._record_memory_history()
    with pytest.raises(ValueError, match="already"):
        cistern.cupy.install("limit=1GiB")


def test_an_unchanged_script_sends_tensors_between_processes(python):
    source = """
        import torch, torch.multiprocessing as mp

        def work(argument, inbox, outbox):
            torch.ones(1, device="cuda")
            argument += inbox.get()
            torch.cuda.synchronize()
            outbox.put(made := torch.full((1 << 27,), 7, device="cuda"))
            inbox.get()

        if __name__ == "__main__":
            context = mp.get_context("spawn")
            inbox, outbox = context.Queue(), context.Queue()
            tensor = torch.ones(1 << 24, device="cuda")
            child = context.Process(target=work, args=(tensor[5:], inbox, outbox))
            child.start()
            inbox.put(torch.tensor(2.0, device="cuda"))
            theirs = outbox.get(timeout=60)
            theirs[-9:].sum().item()
            torch.cuda._sleep(400_000_000)
            total = theirs[-9:].sum()
            del theirs
            print(torch.cuda.get_allocator_backend(), tensor[[4, -1]].tolist(), total.item())
            inbox.put(None)
            child.join()
    """
    assert "cistern [1.0, 3.0] 63" in python(source, "-m", "cistern", "run")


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
