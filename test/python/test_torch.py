"""PyTorch's allocator interface. It needs no kernel, and so runs on the simulated GPU too."""

import contextlib
import ctypes
import gc
import os
import pickle
import random
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import cistern

torch = pytest.importorskip("torch")
trees = pytest.importorskip("torch._inductor.cudagraph_trees")
viewer = pytest.importorskip("torch.cuda._memory_viz")
if not torch.cuda.is_available():
    pytest.skip("no NVIDIA GPU here", allow_module_level=True)

cistern.torch.install("limit=12GiB")
MIB, GIB = 1 << 20, 1 << 30
PROCESS = ctypes.CDLL(None)
IS_SIMULATED = hasattr(PROCESS, "count_violations")
RUN = ("-m", "cistern", "run")
two_gpus = pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it takes two GPUs")


def empty(size, device="cuda"):
    return torch.empty(size, dtype=torch.uint8, device=device)


def paint(tensor, value):
    """Both ends."""
    for end in tensor[:64], tensor[-64:]:
        end.copy_(torch.full(end.shape, value, dtype=torch.uint8))
    return tensor


def paint_of(tensor):
    return {*tensor[:64].tolist(), *tensor[-64:].tolist()}


def held_bytes():
    return cistern.shared_pool().stats().held_bytes


def stall():
    """The simulated GPU runs nothing until it is waited for."""
    torch.cuda._sleep(200_000_000)


def release_all():
    gc.collect()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


@pytest.fixture(autouse=True)
def start_empty():
    release_all()
    torch.cuda.reset_peak_memory_stats()
    yield
    torch.cuda.memory._record_memory_history(None)
    assert not IS_SIMULATED or PROCESS.count_violations() == 0


class Segments:
    """An allocator for a MemPool, which is another pool's buffers."""

    def __init__(self):
        self.pool, self.live = cistern.Pool("cuda:0,backing=native,pool=direct"), {}
        size, pointer, number = ctypes.c_size_t, ctypes.c_void_p, ctypes.c_int
        self.functions = (
            ctypes.CFUNCTYPE(pointer, size, number, pointer)(self.take),
            ctypes.CFUNCTYPE(None, pointer, size, number, pointer)(self.give_back),
        )
        addresses = (ctypes.cast(one, pointer).value for one in self.functions)
        self.allocator = torch._C._cuda_customAllocator(*addresses)

    def take(self, size, *_):
        if size > GIB:
            return None
        buffer = self.pool.buffer(size)
        self.live[buffer.address] = buffer
        return buffer.address

    def give_back(self, address, *_):
        del self.live[address]

    def sizes(self):
        return {address: buffer.nbytes for address, buffer in self.live.items()}


def test_statistics_and_empty_cache():
    torch.cuda.reset_accumulated_memory_stats()
    allocated, reserved = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    tensors = empty(GIB), empty(100)
    assert torch.accelerator.memory_allocated() == allocated + GIB + 512
    del tensors
    torch.cuda.empty_cache()
    stats = torch.cuda.memory_stats()
    assert stats["reserved_bytes.all.current"] <= reserved + 16 * MIB
    assert stats["reserved_bytes.all.peak"] > GIB
    assert stats["allocated_bytes.all.peak"] == allocated + GIB + 512
    assert stats["requested_bytes.small_pool.freed"] == 100
    assert (stats["allocation.all.allocated"], stats["allocation.large_pool.freed"]) == (2, 1)
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_threads_count_each_block_once():
    def work(seed):
        chance, kept = random.Random(seed), {}
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(500):
                kept[chance.randrange(20)] = empty(1 << chance.randrange(23))

    allocated = torch.cuda.memory_allocated()
    torch.cuda.reset_accumulated_memory_stats()
    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(8)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert torch.cuda.memory_allocated() == allocated
    assert torch.cuda.memory_stats()["allocation.all.freed"] == 4000


def test_peaks_are_exact_when_threads_take_turns():
    chance, kept = random.Random(1), {}
    workers = [ThreadPoolExecutor(1) for _ in range(3)]
    for turn in range(900):
        if turn % 100 == 0:
            torch.cuda.reset_peak_memory_stats()
            peak = torch.cuda.memory_allocated()
        slot, size = chance.randrange(30), 1 << chance.randrange(23)
        chance.choice(workers).submit(lambda at=slot: kept.pop(at, None) is None).result()
        if chance.random() < 0.7:
            chance.choice(workers).submit(
                lambda n=size, at=slot: kept.update({at: empty(n)})
            ).result()
        peak = max(peak, torch.cuda.memory_allocated())
        assert torch.cuda.max_memory_allocated() == peak


def test_out_of_memory_has_pytorchs_words_and_a_retry_works():
    with pytest.raises(torch.OutOfMemoryError, match=r"^CUDA out .* Tried to allocate 13.*limit"):
        empty(13 * GIB)
    with pytest.raises(torch.OutOfMemoryError, match="Tried to allocate more than 1EB memory"):
        empty(1 << 62)
    torch.cuda.set_per_process_memory_fraction(0.01)
    with pytest.raises(torch.OutOfMemoryError, match=r"Tried to allocate 4.00 GiB.*fraction"):
        empty(4 * GIB)
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert paint_of(paint(empty(4 * GIB), 1)) == {1}


def test_blocks_are_the_drivers_while_the_cache_is_off():
    allocated = torch.cuda.memory_allocated()
    cached = torch.cuda.caching_allocator_alloc(MIB)
    torch.cuda.caching_allocator_enable(False)
    try:
        tensor, raw = empty(MIB), torch.cuda.caching_allocator_alloc(MIB)
        torch.cuda.caching_allocator_delete(cached)
    finally:
        torch.cuda.caching_allocator_enable(True)
    torch.cuda.caching_allocator_delete(raw)
    assert (torch.cuda.memory_allocated(), paint_of(paint(tensor, 2))) == (allocated, {2})


@pytest.mark.parametrize("is_private", [False, True])
@pytest.mark.parametrize("size", [4096, 8 * MIB])
def test_record_stream_keeps_a_block_for_the_side_stream(size, is_private):
    side, pool = torch.cuda.Stream(), torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool) if is_private else contextlib.nullcontext():
        tensor = paint(empty(size), 1)
        with torch.cuda.stream(side):
            result = empty(size)
            stall()
            result.copy_(tensor)
        tensor.record_stream(side)
        del tensor
        others = [paint(empty(size), 2) for _ in range(4)]
    torch.cuda.synchronize()
    assert (paint_of(result), paint_of(others[0])) == ({1}, {2})


@pytest.mark.parametrize("size", [4096, 8 * MIB])
def test_a_tensor_that_is_dropped_on_a_side_stream_waits_for_it(size):
    side, third = torch.cuda.Stream(), torch.cuda.Stream()
    kept, result = [paint(empty(size), 1)], empty(size)
    torch.cuda.synchronize()

    def consume():
        with torch.cuda.stream(side):
            stall()
            result.copy_(kept.pop())

    ThreadPoolExecutor(1).submit(consume).result()
    for stream in third, torch.cuda.default_stream():
        with torch.cuda.stream(stream):
            others = [paint(empty(size), 2) for _ in range(4)]
    torch.cuda.synchronize()
    assert (paint_of(result), paint_of(others[0])) == ({1}, {2})


def test_a_tensor_that_is_dropped_on_an_idle_stream_serves_again():
    side, before = torch.cuda.Stream(), held_bytes()
    for _ in range(200):
        tensor = empty(100 * MIB)
        with torch.cuda.stream(side):
            del tensor
    assert held_bytes() - before < 150 * MIB


@two_gpus
def test_each_gpu_has_its_pool_and_its_counts():
    before = torch.cuda.memory_allocated(0)
    there = paint(empty(8 * MIB, "cuda:1"), 5)
    assert (torch.cuda.memory_allocated(0), torch.cuda.memory_allocated(1)) == (before, 8 * MIB)
    assert cistern.shared_pool(1).stats().live_bytes == 8 * MIB
    assert paint_of(there.to("cuda:0")) == {5}
    del there
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved(1) == 0


@pytest.mark.parametrize("device", [0, pytest.param(1, marks=two_gpus)])
@pytest.mark.parametrize("has_side_stream", [False, True])
def test_pinned_memory_outlasts_its_copy(device, has_side_stream):
    def pinned(value):
        return paint(torch.empty(MIB, dtype=torch.uint8, pin_memory=True), value)

    source = pinned(1)
    assert source.is_pinned()
    with (
        torch.cuda.device(device),
        torch.cuda.stream(torch.cuda.Stream() if has_side_stream else None),
    ):
        stall()
        result = source.to("cuda", non_blocking=True)
    del source
    others = [pinned(2) for _ in range(4)]
    torch.cuda.synchronize(device)
    assert (paint_of(result), paint_of(others[0])) == ({1}, {2})


def test_pinned_memory_is_not_rounded_to_a_power_of_two():
    torch._C._host_emptyCache()
    before = torch.cuda.host_memory_stats()["allocated_bytes.current"]
    tensor = torch.empty(1100 * MIB, dtype=torch.uint8, pin_memory=True)
    assert (
        1100 * MIB
        <= torch.cuda.host_memory_stats()["allocated_bytes.current"] - before
        < 1110 * MIB
    )
    del tensor
    torch._C._host_emptyCache()
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] == before


def test_pinned_memory_of_rising_size_waits_for_nothing_and_stays_in_bounds():
    torch._C._host_emptyCache()
    side, source = torch.cuda.Stream(), empty(64)
    with torch.cuda.stream(side):
        torch.cuda._sleep(4_000_000_000)
        source.clone()
    for size in range(1, 41):
        torch.empty(size * MIB, dtype=torch.uint8, pin_memory=True)
    assert not side.query()
    assert torch.cuda.host_memory_stats()["allocated_bytes.current"] <= 4 * 40 * MIB


def relay(source, scratch_bytes):
    """A copy, by way of both ends of a temporary."""
    scratch = empty(scratch_bytes)
    scratch[:64].copy_(source)
    scratch[-64:].copy_(scratch[:64])
    return scratch[-64:].clone()


@pytest.mark.parametrize(
    "keys", [None, "backing=native", "pool=direct", "fallback=managed", "debug=on"]
)
def test_graphs_keep_their_memory_share_it_and_give_it_back(keys):
    pool = cistern.shared_pool() if keys is None else cistern.Pool(f"cuda:0,{keys}")
    source = empty(64)
    before = pool.stats().live_bytes
    first, second = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
    with cistern.use(pool):
        with torch.cuda.graph(first):
            one = relay(source, 16 * MIB)
        held = pool.stats().held_bytes
        with torch.cuda.graph(second, pool=first.pool()):
            two = relay(source, 16 * MIB)
        # PyTorch 2.12 takes 1 KiB more for the second graph.
        assert pool.stats().held_bytes <= held + 1024
        torch.cuda.empty_cache()
        others = [paint(empty(16 * MIB), 9) for _ in range(4)]
    for graph, value in (first, 3), (second, 4):
        paint(source, value)
        graph.replay()
    assert [paint_of(each) for each in (one, two, *others)] == [{3}, {4}, *[{9}] * 4]
    del first, second, graph, others
    release_all()
    assert pool.stats().held_bytes < held
    assert paint_of(two) == {4}
    del one, two
    release_all()
    assert pool.stats().live_bytes <= before + 2 * MIB


def test_graphs_of_ascending_size_hold_little_more_than_the_largest():
    before, handle, source = held_bytes(), torch.cuda.graph_pool_handle(), empty(64)
    graphs = {torch.cuda.CUDAGraph(): batch for batch in range(1, 33)}
    results = []
    for graph, batch in graphs.items():
        with torch.cuda.graph(graph, pool=handle):
            kept = empty(batch * 3 * MIB)
            results.append(relay(source, batch * 12 * MIB))
            del kept
    torch.cuda.empty_cache()
    assert held_bytes() - before <= 1.03 * 32 * 15 * MIB
    for (graph, batch), result in zip(graphs.items(), results, strict=True):
        paint(source, batch)
        graph.replay()
        assert paint_of(result) == {batch}


def test_a_tree_of_graphs_rewinds_its_pool():
    def compiled(size):
        def model(inputs):
            result = empty(size)
            result[:64].copy_(relay(inputs.pop()[:64], 2 * size))
            result[-64:].copy_(result[:64])
            return [result]

        # The input is static, since PyTorch would copy any other with a kernel.
        kinds = {"is_backward": False, "is_inference": True, "stack_traces": [None]}
        return trees.cudagraphify_impl(model, [source], [0], device_index=0, **kinds)

    source = empty(64)
    root, wide = compiled(4096), compiled(9 * MIB)
    branches = [compiled(size) for size in (4096, 30 * MIB, 3 * MIB, 50 * MIB)]
    for step in range(24):
        torch.compiler.cudagraph_mark_step_begin()
        [small] = root([paint(source, step)])
        [large] = wide([source])
        [last] = branches[step // 3 % 4]([source])
        assert [paint_of(one) for one in (small, large, last)] == [{step}] * 3
        del small, large, last
    assert trees.get_container(0).tree_manager.debug_checkpointing_counter > 0
    torch.compiler.reset()


def test_a_mempool_reuses_its_own_blocks():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        address = empty(64 * MIB).data_ptr()
    other = empty(64 * MIB)
    with torch.cuda.use_mem_pool(pool):
        tensor = empty(64 * MIB)
    assert (pool.use_count(), tensor.data_ptr()) == (1, address) != (1, other.data_ptr())
    assert trees.get_block_addrs(pool.id) == [address]


@pytest.mark.skipif(not hasattr(torch.UntypedStorage, "_resize_with_addr_"), reason="too old")
def test_a_storage_comes_back_at_its_address():
    with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
        storage = empty(3 * MIB).untyped_storage()
        address = storage.data_ptr()
        storage.resize_(0)
        storage._resize_with_addr_(3 * MIB, address)
    assert trees.get_block_addrs(pool.id) == [storage.data_ptr()] == [address]


@pytest.mark.parametrize("no_split", [False, True])
def test_a_mempool_takes_segments_from_its_allocator(no_split):
    segments, before = Segments(), torch.cuda.memory_reserved()
    pool = torch.cuda.MemPool(segments.allocator, no_split=no_split)
    with torch.cuda.use_mem_pool(pool):
        empty(40 * MIB)
        tensors = [paint(empty(size), 7) for size in (100, 100, 5 * MIB, 5 * MIB)]
        with pytest.raises(torch.OutOfMemoryError, match="allocator has no room"):
            empty(2 * GIB)
    assert {one["address"]: one["total_size"] for one in pool.snapshot()} == segments.sizes()
    assert all(size % (2 * MIB) == 0 for size in segments.sizes().values())
    assert all(one.data_ptr() in segments.live for one in tensors) == no_split
    assert torch.cuda.memory_reserved() - before == sum(segments.sizes().values())
    del pool
    assert paint_of(tensors[-1]) == {7}
    del tensors
    release_all()
    assert (segments.live, torch.cuda.memory_reserved()) == ({}, before)


@pytest.mark.parametrize("use_on_oom", [False, True])
def test_a_mempool_may_lend_what_is_idle(use_on_oom):
    pool = torch.cuda.MemPool(use_on_oom=use_on_oom)
    with torch.cuda.use_mem_pool(pool):
        empty(8 * GIB)
    with contextlib.nullcontext() if use_on_oom else pytest.raises(torch.OutOfMemoryError):
        for _ in range(2):
            tensor = empty(6 * GIB)
            assert trees.get_block_addrs(pool.id) == [tensor.data_ptr()]
            tensor.record_stream(torch.cuda.Stream())
            del tensor


def test_a_closed_pool_goes_with_its_last_tensor():
    free = torch.cuda.mem_get_info()[0]
    with cistern.Pool("cuda:0") as pool, cistern.use(pool):
        tensor = empty(GIB)
    assert paint_of(paint(tensor, 4)) == {4}
    del tensor
    assert torch.cuda.mem_get_info()[0] > free - GIB // 2


def undo(snapshot):
    """Goes back through the history, as PyTorch's viewer does, and checks each state."""
    segments = {one["address"]: one["total_size"] for one in snapshot["segments"]}

    def around(start, size):
        [base] = (
            at for at, length in segments.items() if at <= start and start + size <= at + length
        )
        return base

    for entry in reversed(snapshot["device_traces"][0]):
        action, start, size = entry["action"], entry.get("addr"), entry["size"]
        if action in ("alloc", "free_completed"):
            around(start, size)
        elif action == "segment_map":
            base = around(start, size)
            end = base + segments.pop(base)
            parts = {base: start - base, start + size: end - start - size}
            segments.update({at: length for at, length in parts.items() if length})
        elif action == "segment_unmap":
            base = next((at for at, length in segments.items() if at + length == start), start)
            segments[base] = start - base + size + segments.pop(start + size, 0)
    return sum(segments.values())


def test_a_snapshot_adds_up_and_its_history_leads_back_to_the_start():
    chance, kept, pool = random.Random(3), {}, torch.cuda.MemPool()
    reserved, moved = torch.cuda.memory_reserved(), cistern.shared_pool().stats().moved_pages
    torch.cuda.memory._record_memory_history(stacks="python")
    for step in range(300):
        with torch.cuda.use_mem_pool(pool) if step % 7 == 1 else contextlib.nullcontext():
            kept[chance.randrange(30)] = empty(int(2 ** chance.uniform(0, 22 + step / 50)))
        if step % 100 == 50:
            torch.cuda.empty_cache()
    with pytest.raises(torch.OutOfMemoryError):
        empty(13 * GIB)
    snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot()))

    assert cistern.shared_pool().stats().moved_pages > moved
    segments = snapshot["segments"]
    assert sum(one["total_size"] for one in segments) == torch.cuda.memory_reserved()
    assert sum(one["allocated_size"] for one in segments) == torch.cuda.memory_allocated()
    assert all(sum(b["size"] for b in one["blocks"]) == one["total_size"] for one in segments)
    live = {b["address"]: b for one in segments for b in one["blocks"] if b["state"] != "inactive"}
    for tensor in kept.values():
        block = live[tensor.data_ptr()]
        assert (block["requested_size"], block["frames"][0]["name"]) == (len(tensor), "empty")
    actions = [entry["action"] for entry in snapshot["device_traces"][0]]
    assert (actions.count("alloc"), actions.count("oom")) == (300, 1)
    assert undo(snapshot) == reserved
    assert actions[0] == "segment_map"
    assert snapshot["device_traces"][0][0]["frames"][0]["name"] == "empty"
    assert "total_allocated" in viewer.segsum(snapshot)
    assert "<html" in viewer.trace_plot(snapshot)


def test_the_history_keeps_its_last_entries_and_can_skip_some():
    torch.cuda.memory._record_memory_history(max_entries=4, skip_actions=["free_requested"])
    torch.cuda.memory._set_memory_metadata("step 1")
    for size in range(1, 20):
        empty(size)
    torch.cuda.memory._set_memory_metadata("")
    entries = torch.cuda.memory._snapshot()["device_traces"][0]
    assert [(one["action"], one["size"], one["user_metadata"]) for one in entries] == [
        (action, size, "step 1") for size in (18, 19) for action in ("alloc", "free_completed")
    ]


def test_a_tracker_sees_each_segment_come_and_go(python, tmp_path, monkeypatch):
    (tmp_path / "tracker.cpp").write_text("""
        #include <c10/cuda/CUDACachingAllocator.h>
        #include <cstdio>
        extern "C" [[gnu::visibility("default")]] void attach() {
            using Entry = c10::CachingDeviceAllocator::TraceEntry;
            c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker([](const Entry &entry) {
                if (entry.action_ == Entry::SEGMENT_ALLOC)
                    printf("+ %zu %zu\\n", entry.addr_, entry.size_);
                if (entry.action_ == Entry::SEGMENT_FREE)
                    printf("- %zu %zu\\n", entry.addr_, entry.size_);
                fflush(stdout);
            });
        }
    """)
    source = """
        import ctypes, pathlib, sys, torch
        from cistern._torch_build import compile_against
        folder, theirs = pathlib.Path(sys.argv[1]), pathlib.Path(torch.__file__).parent
        compile_against(theirs, folder / "tracker.cpp", folder / "t.so")
        tensors = [torch.empty(1 << 20, device="cuda")]
        ctypes.CDLL(folder / "t.so").attach()
        for one in torch.cuda.memory_snapshot():
            print("+", one["address"], one["total_size"], flush=True)
        with torch.cuda.use_mem_pool(pool := torch.cuda.MemPool()):
            tensors += [torch.empty(size << 22, device="cuda") for size in range(1, 6)]
        print(sum(one["allocated_size"] for one in pool.snapshot()) >> 24)
        del tensors, pool
        torch.cuda.empty_cache()
    """
    monkeypatch.setenv("TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK", "1")
    lines = python(source, *RUN, arguments=[tmp_path]).splitlines()
    came, went = (sorted(line[1:] for line in lines if line[:2] == sign) for sign in ("+ ", "- "))
    assert "15" in lines
    assert came == went
    assert len(came) >= 6
    assert "needs backing=native" in python("", *RUN, "--options=backing=moving", code=1)


def test_an_unchanged_script_sends_tensors_between_processes(python):
    source = """
        import torch, torch.multiprocessing as mp

        def work(argument, inbox, outbox):
            argument[-1:].copy_(inbox.get())
            torch.cuda.synchronize()
            argument.set_()
            outbox.put(torch.arange(1 << 20).cuda())
            inbox.get()
            torch.cuda.ipc_collect()

        if __name__ == "__main__":
            context = mp.get_context("spawn")
            inbox, outbox = context.Queue(), context.Queue()
            tensor = torch.ones(1 << 20).cuda()
            child = context.Process(target=work, args=(tensor[5:], inbox, outbox))
            child.start()
            inbox.put(torch.tensor([3.0]).cuda())
            theirs = outbox.get(timeout=120)
            torch.cuda._sleep(400_000_000)
            last = theirs[-1:].clone()
            del theirs
            print(torch.cuda.get_allocator_backend(), tensor[-2:].tolist(), last.item())
            inbox.put(None)
            child.join()
            del tensor, child
            torch.cuda.ipc_collect()
    """
    assert "cistern [1.0, 3.0] 1048575" in python(source, *RUN)


def test_a_snapshot_of_pytorchs_own_allocator_is_reported(python, tmp_path, monkeypatch):
    source = """
        import torch

        def step(size):
            return torch.empty(size, dtype=torch.uint8, device="cuda")

        torch.cuda.memory._record_memory_history(stacks="python")
        kept = step(30 << 20)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step(30 << 20).copy_(kept)
        try:
            step(1 << 40)
        except torch.OutOfMemoryError:
            torch.cuda.memory._dump_snapshot("job.pickle")
    """
    monkeypatch.chdir(tmp_path)
    python(source)
    for words in ["trace", "job.pickle", "job.csv"], ["report", "job.pickle"]:
        subprocess.run([sys.executable, "-m", "cistern", *words], check=True)
    rows = [row.split(",") for row in (tmp_path / "job.csv").read_text().splitlines()[2:]]
    large = [(row[1], row[-1]) for row in rows if "allocate" in row[1] and int(row[3]) > MIB]
    assert large == [
        ("allocate", ""),
        ("allocate", "1"),
        ("allocate failure", ""),
        ("allocate", ""),
    ]
    page = (tmp_path / "job.html").read_text()
    assert "step (script.py:5), called from &lt;module&gt; (script.py:13)" in page


def test_a_running_job_is_suspended_from_outside(python):
    source = """
        import os, subprocess, sys, threading, torch, cistern

        def ask(verb):
            subprocess.run([sys.executable, "-m", "cistern", verb, str(os.getpid())], check=True)

        def work():
            while not done:
                assert torch.empty(1 << 20, device="cuda").copy_(kept)[5].cpu() == 5

        kept, done = torch.arange(1 << 20, dtype=torch.float32).cuda(), False
        worker = threading.Thread(target=work)
        worker.start()
        ask("suspend")
        print("held", cistern.shared_pool().stats().held_bytes)
        ask("resume")
        done = worker.is_alive()
        worker.join()
        print(done, kept[7].cpu().item())
    """
    printed = python(source, *RUN)
    assert "held 0\n" in printed
    assert "True 7.0\n" in printed


def test_the_guide_holds(tmp_path):
    tests = Path(__file__).parents[1]
    subprocess.run(
        [sys.executable, tests / "guide/follow.py", tests.parent / "docs/guide/train.md"],
        cwd=tmp_path,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        check=True,
    )
