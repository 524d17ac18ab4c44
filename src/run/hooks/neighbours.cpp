#include "src/run/hooks/neighbours.hpp"

#include <cistern/cistern.h>

#include <atomic>
#include <random>

#include "src/run/hooks/provider_info.hpp"

namespace cistern::run {

ProgramId program_id() {
    static constinit std::atomic<ProgramId> id{0};
    if (ProgramId none = 0; id == 0) {
        std::random_device source;
        id.compare_exchange_strong(none, std::uniform_int_distribution<ProgramId>{1}(source));
    }
    return id;
}

bool trim_own_pools() {
    bool has_given = false;
    const auto trim = [](cistern_pool *pool, void *given) {
        const cistern_provider_info info = info_of(cistern_pool_provider(pool));
        const size_t held_bytes = cistern_pool_held_bytes(pool);
        if (info.kind == CISTERN_MEMORY_HOST || held_bytes == 0) return;
        cistern_pool_trim(pool, 0);
        *static_cast<bool *>(given) |= cistern_pool_held_bytes(pool) < held_bytes;
    };
    cistern_pool_list(trim, &has_given);
    return has_given;
}

bool trim_other_programs() {
    bool has_given = false;
    for (const ProgramId id : list_programs()) {
        if (id == program_id()) continue;
        const std::optional<Reply> reply =
            Socket::connect_to(id).ask("trim", std::chrono::seconds{2});
        has_given |= reply && reply->is_granted;
    }
    return has_given;
}

}  // namespace cistern::run
