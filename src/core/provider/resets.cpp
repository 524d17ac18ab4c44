#include "src/core/provider/resets.hpp"
#include "src/core/base/threads.hpp"

namespace cistern::core {

bool was_reset(const cistern_provider &provider) {
    if (lowest(provider).ops.check_reset == nullptr) return false;
    const KeptMessage kept;
    return check_reset(provider) == CISTERN_UNAVAILABLE;
}

void notice_all_resets() {
    const QueryScope scope;
    for (const cistern_provider *next = first_provider(); next != nullptr; next = next->next)
        was_reset(*next);
}

}  // namespace cistern::core
