// Opening, closing, trimming and describing pools and providers.
#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

void trim(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    INSIST(cistern_pool_trim, pool.handle, one_in(2) ? 0 : below(8 * mib));
}

void measure(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    const size_t limit_bytes = stats_of(pool).limit_bytes;
    if (one_in(8)) INSIST(cistern_pool_reset_peaks, pool.handle);
    // Other threads count on its limit, and one that is the same trims nothing.
    if (one_in(8)) INSIST(cistern_pool_set_limit, pool.handle, limit_bytes);
}

// Other threads' blocks come and go meanwhile, and this one's must all be there.
void walk(Worker &worker) {
    struct Tally {
        const std::vector<Block> &own;
        void *last = nullptr;
        std::ptrdiff_t found = 0;
    } tally{worker.blocks};
    const auto visit = [](const cistern_live_block *live, void *data) {
        auto &[own, last, found] = *static_cast<Tally *>(data);
        REQUIRE(std::exchange(last, live->base) < live->base);
        for (const Block &block : own) found += block.ptr == live->base && block.size == live->size;
    };
    const Pool &pool = any_of(worker.world.pools);
    if (CALL(cistern_pool_walk, pool.handle, visit, &tally).worked())
        REQUIRE(tally.found == std::ranges::count(worker.blocks, &pool, &Block::pool));
}

void list_pools(Worker &worker) {
    std::pair wanted{any_of(worker.world.pools).handle, 0};
    const auto visit = [](cistern_pool *pool, void *data) {
        auto &[handle, count] = *static_cast<std::pair<cistern_pool *, int> *>(data);
        count += int{pool == handle};
    };
    if (CALL(cistern_pool_list, visit, &wanted).worked()) REQUIRE(wanted.second == 1);
}

void describe_in_json(Worker &worker) {
    bool is_whole = false;
    const auto receive = [](const char *json, void *whole) {
        *static_cast<bool *>(whole) = std::strstr(json, "\"live_blocks\"") != nullptr;
    };
    const Pool &pool = any_of(worker.world.pools);
    INSIST(cistern_pool_json, pool.handle, receive, &is_whole);
    REQUIRE(is_whole);
}

void read_spec(Worker &worker) {
    const auto look = [](const cistern_setting *setting, void *found) {
        *static_cast<bool *>(found) |= std::strcmp(setting->key, "name") == 0;
    };
    const Pool &pool = any_of(worker.world.pools);
    bool is_named = false;
    INSIST(cistern_spec_visit, pool.spec.c_str(), look, &is_named);
    REQUIRE(is_named == pool.has("name="));
    size_t bytes = 0;
    INSIST(cistern_size_parse, "3KiB", &bytes);
    REQUIRE(bytes == 3 * kib);
}

void verify(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    CALL(cistern_pool_verify, pool.handle)
        .expect(pool.has("debug=on") ? CISTERN_OK : CISTERN_UNSUPPORTED);
}

void share_reference(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    cistern_pool *again = pool.handle;
    if (pool.has("name=")) {
        INSIST(cistern_pool_open, pool.spec.c_str(), &again);
    } else {
        INSIST(cistern_pool_retain, again);
    }
    REQUIRE(again == pool.handle);
    INSIST(cistern_pool_close, again);
}

// Whoever closes it last has freed its own block, and so has everyone else.
void share_short_lived_pool(Worker &worker) {
    Pool pool{any_of(worker.world.recipes)};
    pool.spec += ",name=passing" + std::to_string(std::hash<std::string>{}(pool.spec));
    INSIST(cistern_pool_open, pool.spec.c_str(), &pool.handle);
    if (const std::optional<Block> block = worker.allocate(pool, any_size())) {
        std::this_thread::yield();
        check_contents(*block);
        free_block(*block);
    }
    INSIST(cistern_pool_close, pool.handle);
}

void reset(Worker &worker) {
    OwnPool pool{worker, any_of(worker.world.recipes)};
    pool.fill();
    pool.check();
    if (!pool.blocks.empty()) CALL(cistern_pool_close, pool.handle).expect(CISTERN_BUSY);
    INSIST(cistern_pool_reset, pool.handle);
    pool.blocks.clear();
    pool.fill();
    pool.check();
}

// Its memory must stay until the work has run.
void close_behind_work(Worker &worker) {
    const OwnPool pool{worker, any_of(worker.world.recipes)};
    void *stream = worker.any_stream();
    if (const std::optional<Block> block = worker.allocate(pool, any_size(), stream))
        INSIST(cistern_free_async, block->ptr, stream);
}

void nest(Worker &worker) {
    const Pool &outer = worker.world.any_pool(std::mem_fn(&Pool::is_plain_host));
    std::optional<Block> buffer = worker.allocate(outer, 256 * kib);
    if (!buffer) return;
    {
        const auto address = reinterpret_cast<uintptr_t>(buffer->ptr);
        OwnPool inner{worker,
                      {"fixed,size=256KiB,limit=192KiB,address=" + std::to_string(address),
                       CISTERN_MEMORY_HOST}};
        inner.fill();
        inner.check();
    }
    paint(*buffer);
    worker.keep(*buffer);
}

void embed(Worker &worker) {
    World &world = worker.world;
    auto setup = sized<cistern_provider_setup>();
    const bool is_host = one_in(3);
    if (!is_host && one_in(2)) setup.context = world.gpu.primary_context();
    // Made once: it frees strings that the C++ library allocated, which were never counted.
    static const std::string device_spec = world.gpu.spec();
    const std::string spec = is_host ? "os" : device_spec;
    cistern_provider *provider = nullptr;
    INSIST(cistern_provider_create, spec.c_str(), &setup, &provider);
    Pool pool{{spec + ",limit=8MiB", is_host ? CISTERN_MEMORY_HOST : CISTERN_MEMORY_DEVICE}};
    INSIST(cistern_pool_create, provider, "limit=8MiB", &pool.handle);
    CALL(cistern_provider_release, provider);
    REQUIRE(CALL(cistern_pool_provider, pool.handle) == provider);
    if (const std::optional<Block> block = worker.allocate(pool, any_size())) {
        check_contents(*block);
        free_block(*block);
    }
    INSIST(cistern_pool_close, pool.handle);
}

void describe(Worker &worker) {
    const Pool &pool = any_of(worker.world.pools);
    cistern_provider *provider = CALL(cistern_pool_provider, pool.handle);
    auto info = sized<cistern_provider_info>();
    INSIST(cistern_provider_describe, provider, &info);
    REQUIRE(info.kind == pool.kind);
    CALL(cistern_provider_supports, provider, CISTERN_FEATURE_STREAMS)
        .expect(pool.is_plain_host() ? CISTERN_UNSUPPORTED : CISTERN_OK);
    size_t available_bytes = 0;
    INSIST(cistern_provider_available, provider, &available_bytes);
    REQUIRE(available_bytes <= info.total_bytes);
    if (pool.is_plain_host()) return;
    const bool has_path = worker.world.gpu.simulation() != nullptr;
    INSIST(cistern_pool_allow_peer, pool.handle, has_path ? 1 : 0);
}

void list_providers(Worker &) {
    bool has_os = false;
    const auto visit = [](const char *name, void *found) {
        *static_cast<bool *>(found) |= name == std::string_view{"os"};
    };
    INSIST(cistern_provider_list, visit, &has_os);
    REQUIRE(has_os);
}

void classify_foreign_memory(Worker &) {
    auto info = sized<cistern_pointer_info>();
    const Outcome outcome = CALL(cistern_classify, &info, &info);
    if (outcome.worked() && !outcome.met_fault()) REQUIRE(info.kind == CISTERN_MEMORY_HOST);
}

}  // namespace

std::span<const Step> pool_steps() {
    static constexpr Step steps[]{
        {"read a spec", read_spec, 2},

        {"trim", trim, 10},
        {"measure", measure, 15},
        {"walk", walk, 5},
        {"list the pools", list_pools, 2},
        {"describe in JSON", describe_in_json, 3},
        {"verify", verify, 10},
        {"share a reference", share_reference, 8},
        {"share a short-lived pool", share_short_lived_pool, 6},
        {"reset", reset, 4},
        {"close behind work", close_behind_work, 4, true},
        {"nest", nest, 2},
        {"embed", embed, 3},
        {"describe", describe, 5},
        {"list the providers", list_providers, 1},
        {"classify foreign memory", classify_foreign_memory, 4},
    };
    return steps;
}

}  // namespace cistern::stress
