#include "test/conformance/fixture.hpp"

#include <sys/mman.h>

#include <filesystem>
#include <iomanip>
#include <map>
#include <sstream>

#include "test/support/optional_parts.hpp"

namespace cistern::test {
namespace {

void *stand_in_stream = nullptr;

// A real context is slow to make, so one serves all tests. A simulated GPU is new each time.
std::shared_ptr<Gpu> gpu_for(Backend backend, const simulated::Profile &profile) {
    static auto &hardware = *new std::map<Backend, std::shared_ptr<Gpu>>;
    if (hardware.contains(backend)) return hardware[backend];
    std::shared_ptr<Gpu> gpu = open_gpu(backend, profile);
    if (gpu != nullptr && gpu->simulation() != nullptr) return gpu;
    if (gpu != nullptr) (void)gpu->primary_context();
    return hardware[backend] = gpu;
}

cistern_memory_kind kind_asked_for(const Pair &pair) {
    if (pair.keys.find("memory=pinned") != std::string::npos) return CISTERN_MEMORY_PINNED;
    if (pair.keys.find("memory=managed") != std::string::npos) return CISTERN_MEMORY_MANAGED;
    return pair.backend ? CISTERN_MEMORY_DEVICE : CISTERN_MEMORY_HOST;
}

}  // namespace

void *default_stream() {
    return stand_in_stream;
}

void PrintTo(const Pair &pair, std::ostream *out) {
    *out << pair.keys;
}

void EveryPool::SetUp() {
    if (const std::optional<Backend> backend = GetParam().backend) {
        gpu = gpu_for(*backend, GetParam().profile);
        if (gpu == nullptr) GTEST_SKIP() << "this machine has no such GPU";
        if (!gpu->traits().default_stream) stand_in_stream = gpu->create_stream();
    }
    kind = kind_asked_for(GetParam());
    if (GetParam().source == Source::numa && !has_numa()) GTEST_SKIP() << cistern_last_error();
    if (GetParam().keys.starts_with("pool=jemalloc") && !has_jemalloc())
        GTEST_SKIP() << cistern_last_error();
    pool.emplace(spec());
}

void EveryPool::TearDown() {
    pool.reset();
    buffers_.clear();
    if (stand_in_stream != nullptr) gpu->destroy_stream(std::exchange(stand_in_stream, nullptr));
    if (gpu != nullptr) expect_driver_left_clean(*gpu);
}

std::string EveryPool::spec(const std::string &more_keys) const {
    // A test's own backing replaces the pair's, which is its last key.
    const bool replaces = more_keys.find("backing=") != std::string::npos;
    const std::string own = GetParam().keys;
    const std::string keys = (replaces ? own.substr(0, own.find(",backing=")) : own) +
                             (more_keys.empty() ? "" : ",") + more_keys;
    constexpr size_t room_bytes = 512 * mib;
    const std::string size = ",size=" + std::to_string(room_bytes) + ",";
    if (GetParam().source == Source::file)
        return "file,path=" + std::filesystem::temp_directory_path().string() + size + keys;
    if (GetParam().source == Source::numa) return "numa," + keys;
    if (GetParam().source == Source::fixed) {
        std::ostringstream text;
        text << "fixed,address=" << new_buffer(room_bytes) << size << keys;
        if (gpu != nullptr) text << ",upstream=" << std::quoted(gpu->spec(), '"', '"');
        return text.str();
    }
    return gpu == nullptr ? "os," + keys : gpu->spec(keys);
}

void *EveryPool::new_buffer(size_t size) const {
    if (gpu != nullptr) {
        buffers_.emplace_back(gpu->driver_alloc(kind, size),
                              [this](void *ptr) { gpu->driver_free(kind, ptr); });
    } else {
        buffers_.emplace_back(mmap(nullptr, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
                              [size](void *ptr) { munmap(ptr, size); });
    }
    return buffers_.back().get();
}

void EveryPool::limit_to(size_t bytes) {
    pool.emplace(spec("limit=" + std::to_string(bytes)));
}

void EveryGpuPool::TearDown() {
    if (gpu != nullptr) finish();
    pool.reset();
    for (void *stream : streams_) gpu->destroy_stream(stream);
    EveryPool::TearDown();
}

void *EveryGpuPool::new_stream() {
    return streams_.emplace_back(gpu->create_stream());
}

void EveryGpuPool::destroy(void *stream) {
    std::erase(streams_, stream);
    retire_stream(*gpu, stream, *pool, GetParam().keys);
}

void EveryGpuPool::stall(void *stream) {
    // The simulated GPU runs nothing until it must, so there the length proves nothing.
    const std::chrono::milliseconds length{gpu->simulation() == nullptr ? 25 : 1};
    stalls_.push_back(gpu->stall(stream, length));
}

void EveryGpuPool::with_one_block_to_spare(const std::function<void(char *, size_t)> &scenario) {
    for (const size_t size : {size_t{256}, 32 * kib, mib}) {
        SCOPED_TRACE(testing::Message() << size << " bytes");
        limit_to(limit_bytes);
        char *block = pool->alloc(size);
        for (const size_t filler : {mib, 32 * kib, 4 * kib, size}) (void)pool->exhaust(filler);
        scenario(block, size);
    }
}

void EveryGpuPool::write_late(char *block, size_t size, void *stream) {
    stall(stream);
    gpu->queue_write(block, old_value, size, stream);
}

void EveryGpuPool::expect_next_owner_is_safe(size_t size, void *stream) {
    char *block = pool->alloc_on(stream, size);
    gpu->queue_write(block, new_value, size, stream);
    gpu->synchronize(stream);
    finish();
    EXPECT_TRUE(holds(block, size, new_value));
}

void EveryGpuPool::finish() {
    stalls_.clear();
    gpu->synchronize_device();
}

}  // namespace cistern::test
