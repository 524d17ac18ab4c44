"""Pools and buffers."""

import copy
import ctypes
import gc
import hashlib
from pathlib import Path

import numpy as np
import pytest

import cistern

LIBRARY = ctypes.CDLL(Path(cistern.__file__).with_name("lib") / "libcistern.so.0")


def create_stream(pool):
    stream = ctypes.c_void_p()
    assert LIBRARY.cistern_stream_create(ctypes.c_void_p(pool.handle), ctypes.byref(stream)) == 0
    return stream.value


def queue_fill(buffer, byte, stream):
    """The simulated GPU runs it only once something waits for it."""
    sizes = map(ctypes.c_size_t, (1, buffer.nbytes))
    address = ctypes.c_void_p(buffer.address)
    assert LIBRARY.cistern_fill_async(address, byte, *sizes, ctypes.c_void_p(stream)) == 0


def test_counts_limits_and_trims(spec):
    pool = cistern.Pool(spec + ",limit=8MiB")
    buffer = pool.buffer((1024, 1024), "float32")
    assert (pool.stats().live_bytes, pool.stats().limit_bytes) == (4 << 20, 8 << 20)
    with pytest.raises(MemoryError, match="limit"):
        pool.buffer(5 << 20)
    del buffer
    pool.trim()
    assert pool.stats().held_bytes == 0


def test_resets_its_peaks(spec):
    pool = cistern.Pool(spec)
    buffers = [pool.buffer(4 << 20), pool.buffer(8 << 20)]
    buffers.pop()
    assert pool.stats().peak_live_bytes == 12 << 20
    pool.reset_peaks()
    assert pool.stats().peak_live_bytes == 4 << 20


def test_changes_its_limit_unless_it_is_bad_or_it_holds_more(spec):
    pool = cistern.Pool(spec)
    buffer = pool.buffer(8 << 20)
    pool.set_limit(64 << 20)
    with pytest.raises(ValueError, match="cannot be -1"):
        pool.set_limit(-1)
    with pytest.raises(cistern.InvalidArgumentError, match="granularity"):
        pool.set_limit(0)
    with pytest.raises(cistern.Error, match="still holds") as refusal:
        pool.set_limit(buffer.nbytes // 2)
    assert (refusal.value.status, pool.stats().limit_bytes) == ("busy", 64 << 20)
    pool.set_limit(None)
    assert pool.stats().limit_bytes is None


def test_describes_itself_and_finds_an_overrun():
    pool = cistern.Pool("os,debug=on,limit=8MiB")
    buffer = pool.buffer(100)
    buffer.label = 'a "b" \u00e9'
    description = pool.describe()
    assert description["settings"]["limit"] == 8 << 20
    assert description["labels"] == [{"label": buffer.label, "live_blocks": 1, "live_bytes": 100}]
    pool.verify()
    np.lib.stride_tricks.as_strided(np.asarray(buffer), (101,), (1,))[100] = 0
    with pytest.raises(cistern.Error, match="overrun") as caught:
        pool.verify()
    assert caught.value.status == "corrupted"


def test_refuses_bad_input():
    with pytest.raises(ValueError, match='did you mean "limit"'):
        cistern.Pool("os,limt=1G")
    with pytest.raises(ValueError, match="null"):
        cistern.Pool("os\0,limit=1G")
    pool = cistern.Pool("os")
    with pytest.raises(ValueError, match="-1"):
        pool.buffer((2, -1))
    with pytest.raises(cistern.OutOfMemoryError):
        pool.buffer((1 << 32, 1 << 32, 16))
    with pytest.raises(ValueError, match="float32"):
        pool.buffer(1, "real")
    with pytest.raises(ValueError, match="block has"):
        pool.buffer(16).view(1000)
    with pytest.raises(TypeError, match="copied"):
        copy.copy(pool)
    pool.close()
    with pytest.raises(ValueError, match="closed"):
        pool.stats()


def test_a_daemon_thread_in_a_call_lets_the_process_end(python):
    source = """
        import threading, time, cistern
        def work():
            while True:
                pool.buffer(4096)
        pool = cistern.Pool("os")
        for _ in range(8):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
    """
    assert python(source) == ""


def test_a_buffer_outlives_its_pool(spec):
    with cistern.Pool(spec) as pool:
        buffer = pool.buffer(4)
    buffer.write(b"abcd")
    assert buffer.read() == b"abcd"


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float16", "complex128"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)])
@pytest.mark.parametrize("borrow", [np.from_dlpack, lambda one: np.asarray(memoryview(one))])
def test_is_lent_until_the_borrower_is_gone(dtype, shape, borrow):
    pool = cistern.Pool("os")
    buffer = pool.buffer(shape, dtype)
    array = borrow(buffer)
    array[...] = 1
    assert (array.shape, array.dtype, buffer.read()) == (
        shape,
        dtype,
        np.ones(shape, dtype).tobytes(),
    )
    buffer.__dlpack__()
    del buffer
    gc.collect()
    assert pool.stats().live_blocks == 1
    del array
    assert pool.stats().live_blocks == 0


def test_offers_what_its_memory_allows(spec):
    buffer = cistern.Pool(spec).buffer((2, 3), "int32")
    assert buffer.__dlpack_device__()[0] == {"device": 2, "managed": 13}.get(buffer.memory, 1)
    if buffer.memory == "device":
        with pytest.raises(BufferError, match="device memory"):
            memoryview(buffer)
    else:
        assert memoryview(buffer).strides == (12, 4)
        assert hashlib.sha256(buffer).digest() == hashlib.sha256(buffer.read()).digest()
    if spec == "os":
        assert not hasattr(buffer, "__cuda_array_interface__")
    else:
        assert buffer.__cuda_array_interface__["typestr"] == "<i4"
        assert buffer.__cuda_array_interface__["data"] == (buffer.address, False)


def test_suspends_and_resumes(spec):
    pool = cistern.Pool(spec)
    buffer = pool.buffer(4)
    buffer.write(b"kept")
    if pool.memory in ("pinned", "managed"):
        with pytest.raises(cistern.Error) as refusal:
            pool.suspend()
        assert refusal.value.status == "unsupported"
        return
    pool.suspend()
    assert pool.stats().held_bytes == 0 < pool.stats().suspended_bytes
    pool.resume()
    assert buffer.read() == b"kept"


def test_saves_and_loads(spec, tmp_path):
    pool = cistern.Pool(spec)
    buffer = pool.buffer(2, "int32")
    buffer.write(b"12345678")
    buffer.label = "weights \u00e9"
    pool.save(tmp_path / "saved")
    [loaded] = cistern.Pool("os").load(tmp_path / "saved")
    assert (loaded.label, loaded.view(2, "int32").read()) == (buffer.label, b"12345678")
    (tmp_path / "saved").write_bytes(b"no checkpoint" * 100)
    with pytest.raises(ValueError, match="checkpoint"):
        pool.load(tmp_path / "saved")


def test_shares_with_another_process(spec, python):
    if "pinned" in spec or "managed" in spec:
        pytest.skip("that memory cannot be exported")
    buffer = cistern.Pool(spec + ",shareable").buffer(4)
    buffer.write(b"ping")
    source = """
        import sys, cistern
        theirs = cistern.Pool(sys.argv[1]).open_shared(bytes.fromhex(sys.argv[2])).view(4)
        print(theirs.read())
        theirs.write(b"pong")
    """
    assert python(source, arguments=[spec, buffer.export().hex()]) == "b'ping'\n"
    assert buffer.read() == b"pong"


@pytest.mark.parametrize(
    "name", [lambda one, stream: one.__dlpack__(stream=stream), cistern.Buffer.record_stream]
)
def test_a_shared_buffer_stays_mapped_for_the_streams_that_use_it(driver, name):
    buffer = cistern.Pool(f"cuda:0,shareable,{driver}").buffer(4)
    buffer.write(b"ping")
    importer = cistern.Pool(f"cuda:0,ipc_cache_pages=0,{driver}")
    theirs = importer.open_shared(buffer.export()).view(4)
    assert (
        importer.describe()["statistics"]["imported_bytes"] == importer.stats().imported_bytes > 0
    )
    stream = create_stream(importer)
    name(theirs, stream)
    queue_fill(theirs, b"x", stream)
    del theirs
    assert (buffer.read(), importer.stats().imported_bytes) == (b"xxxx", 0)


def test_a_buffer_that_is_shared_in_place_keeps_the_pool_that_opened_it(driver):
    buffer = cistern.Pool(f"cuda:0,shareable,backing=native,{driver}").buffer(4)
    with cistern.Pool(f"cuda:0,name=opener,{driver}") as importer:
        theirs = importer.open_shared(buffer.export())
    assert theirs.address == buffer.address
    del theirs
    assert cistern.Pool("os,name=opener").provider == "os"


@pytest.mark.parametrize("has_stream", [False, True])
def test_a_temporary_in_a_loop_does_not_grow_the_pool(driver, has_stream):
    size = 16 << 20
    pool = cistern.Pool(f"cuda:0,{driver}")
    stream = create_stream(pool) if has_stream else None
    for _ in range(40):
        temporary = pool.buffer(size)
        if has_stream:
            temporary.record_stream(stream)
        queue_fill(temporary, b"x", stream)
    assert pool.stats().peak_held_bytes <= 8 * size


def test_numpy_names_a_dtype_and_cannot_borrow_device_memory(driver):
    buffer = cistern.Pool(f"cuda:0,{driver}").buffer(3, np.dtype("float32"))
    assert (buffer.dtype, buffer.nbytes) == ("float32", 12)
    with pytest.raises(TypeError, match="device memory"):
        np.asarray(buffer)
