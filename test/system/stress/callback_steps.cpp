// The log, pressure and region callbacks, which come and go while other threads are in them.
#include "test/system/stress/worker.hpp"

namespace cistern::stress {
namespace {

constinit std::atomic<size_t> announced{0};

// Its callbacks use it, so one that runs after its removal is a use after free, and a race.
struct Listener {
    World *world;
    bool is_added = true;
};

void hear_log(cistern_log_level level, const char *message, void *) {
    constexpr std::array harmless{"fall", "a suspend gave back", "address space is short",
                                  "no guards", "free of the middle"};
    const auto is_in_message = [&](const char *words) { return std::strstr(message, words); };
    if (level <= CISTERN_LOG_WARNING && std::ranges::none_of(harmless, is_in_message))
        fail("the log has: %s", message);
}

void count_regions(cistern_region_event event, const cistern_region_info *region, void *) {
    REQUIRE(region->id != 0 && region->size != 0);
    announced.fetch_add(event == CISTERN_REGION_MAPPED ? region->size : 0 - region->size,
                        std::memory_order_relaxed);
}

void query_region(cistern_region_event, const cistern_region_info *region, void *listener) {
    const FaultScope calm{false};
    REQUIRE(static_cast<Listener *>(listener)->is_added);
    auto info = sized<cistern_block_info>();
    CALL(cistern_query, region->base, &info).allow({CISTERN_UNKNOWN_POINTER});
}

void spare_a_block(cistern_pool *, size_t, void *data) {
    const FaultScope calm{false};
    const Listener &listener = *static_cast<Listener *>(data);
    REQUIRE(listener.is_added);
    if (one_in(4)) free_block(listener.world->blocks.exchange({}));
}

void listen_for_a_while(Worker &worker) {
    const auto listener = std::make_unique<Listener>(Listener{&worker.world});
    INSIST(cistern_pressure_add_callback, spare_a_block, listener.get());
    INSIST(cistern_region_add_callback, query_region, listener.get());
    const Pool &pool = worker.world.any_pool([](const Pool &each) { return each.has(",limit="); });
    if (const auto block = worker.allocate(pool, 4 + below(6 * mib))) worker.keep(*block);
    std::this_thread::yield();
    CALL(cistern_pressure_remove_callback, spare_a_block, listener.get());
    CALL(cistern_region_remove_callback, query_region, listener.get());
    listener->is_added = false;
}

void change_log(Worker &) {
    CALL(cistern_log_set_callback, hear_log, nullptr);
    CALL(cistern_log_set_level, one_in(2) ? CISTERN_LOG_DEBUG : CISTERN_LOG_WARNING);
}

}  // namespace

void start_listening() {
    CALL(cistern_log_set_callback, hear_log, nullptr);
    INSIST(cistern_region_add_callback, count_regions, nullptr);
}

void stop_listening() {
    CALL(cistern_region_remove_callback, count_regions, nullptr);
}

size_t announced_bytes() {
    return announced;
}

std::span<const Step> callback_steps() {
    static constexpr Step steps[]{
        {"listen for a while", listen_for_a_while, 12},
        {"change the log", change_log, 3},
    };
    return steps;
}

}  // namespace cistern::stress
