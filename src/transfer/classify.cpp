#include "src/transfer/classify.hpp"

#include <cistern/foreign.h>

#include "src/core/base/abi.hpp"
#include "src/core/base/assembly.hpp"
#include "src/core/base/locks.hpp"
#include "src/core/base/log.hpp"
#include "src/core/provider/plugin_registry.hpp"
#include "src/core/provider/provider_factory.hpp"
#include "src/core/provider/resets.hpp"
#include "src/platform/library.hpp"
#include "src/platform/memory.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::core {
namespace {

// What is known of a vendor's driver, as of loads_seen. An observer is kept for good.
struct Watch {
    std::atomic<bool> is_loaded{false};
    std::atomic<cistern_provider *> observer{nullptr};
};

constinit std::array<Watch, assembly::vendors.size()> watches{};
constinit std::atomic<uint64_t> loads_seen{0};

// The loader's own lock would stay held in a child that is forked meanwhile, so ours covers it.
template <typename Ask>
auto ask_loader(Ask ask) {
    const std::lock_guard lock{locks::loader};
    return ask();
}

void observe(const Vendor &vendor, Watch &watch) {
    watch.is_loaded = ask_loader([&] { return platform::has_library(vendor.library); }) ||
                      platform::has_symbol(vendor.symbol);
    if (!watch.is_loaded) return;
    try {
        ProviderReference observer = create_observer(vendor.provider);
        cistern_provider *none = nullptr;
        if (watch.observer.compare_exchange_strong(none, observer.get())) (void)observer.release();
    } catch (const Error &error) {
        if (error.status == CISTERN_OUT_OF_MEMORY) throw;
        log(CISTERN_LOG_INFO, "cannot ask the %s driver about pointers: %s", vendor.provider,
            error.message.c_str());
    }
}

void observe_new_drivers() {
    // The fork hooks must be in place before the lock is first taken.
    if (loads_seen == 0) assembly::start_runtime();
    // A new plugin may be for a driver that was loaded before.
    const uint64_t loads = ask_loader(platform::loads_stamp) + registered_plugin_count;
    if (loads == loads_seen) return;
    for (size_t index = 0; index < assembly::vendors.size(); ++index) {
        if (watches[index].observer == nullptr) observe(assembly::vendors[index], watches[index]);
    }
    loads_seen = loads;
}

// One look-up. It asks each scope once.
class Inquiry {
public:
    explicit Inquiry(const void *ptr) : ptr_{ptr} {}

    // Whether a driver claims the address.
    bool ask_all(bool observers) {
        const QueryScope scope;
        for (const cistern_provider *next = first_provider(); next != nullptr; next = next->next) {
            if (next->is_observer == observers && is_new(*next) && ask(*next)) return true;
        }
        return false;
    }

    [[nodiscard]] Classification answer() const {
        if (found_.scope != nullptr) return found_;
        if (has_gap_) return {CISTERN_MEMORY_UNKNOWN};
        for (size_t index = 0; index < assembly::vendors.size(); ++index) {
            if (watches[index].is_loaded && !has_answered_[index]) return {CISTERN_MEMORY_UNKNOWN};
        }
        return {};
    }

private:
    bool is_new(const cistern_provider &provider) {
        if (provider.scope == nullptr) return false;
        if (std::find(asked_.begin(), asked_.end(), provider.scope) != asked_.end()) return false;
        asked_[asked_count_++ % asked_.size()] = provider.scope;
        return true;
    }

    bool ask(const cistern_provider &provider) {
        Classification said{CISTERN_MEMORY_UNKNOWN, -1, lowest(provider).plugin_name,
                            provider.scope};
        const auto &ops = provider.classification;
        const cistern_status status = provider.inherited
                                          ? CISTERN_UNSUPPORTED
                                          : ops.classify(ops.state, ptr_, &said.kind, &said.device);
        // Its driver stayed behind in a fork, or has shut down. Host memory must go on working.
        if (status == CISTERN_UNSUPPORTED || status == CISTERN_UNAVAILABLE) {
            has_gap_ = true;
            return false;
        }
        check(status);
        for (size_t index = 0; index < assembly::vendors.size(); ++index) {
            if (std::strcmp(said.plugin_name, assembly::vendors[index].provider) == 0)
                has_answered_[index] = true;
        }
        if (said.kind == CISTERN_MEMORY_UNKNOWN || said.kind == CISTERN_MEMORY_HOST) return false;
        found_ = said;
        return true;
    }

    const void *ptr_;
    Classification found_;
    std::array<const void *, 8> asked_{};
    size_t asked_count_ = 0;
    std::array<bool, assembly::vendors.size()> has_answered_{};
    bool has_gap_ = false;
};

cistern_pointer_info describe(const void *ptr, const char *function) {
    cistern_block_info block{};
    const Ownership ownership = locate_since_reset(ptr, block, Resets::known);
    if (ownership == Ownership::idle) check(refuse_pointer(ptr, function));
    if (ownership == Ownership::foreign || block.kind == CISTERN_MEMORY_HOST) {
        if (const ProviderReference registrar = find_registered(ptr, 1).registrar)
            return {0, CISTERN_MEMORY_PINNED, -1, lowest(*registrar).plugin_name, block.pool};
    }
    if (block.pool != nullptr)
        return {0, block.kind, block.device, lowest(*block.pool->provider).plugin_name, block.pool};
    const Classification found = classify_foreign(ptr);
    return {0, found.kind, found.device, found.plugin_name, nullptr};
}

}  // namespace

Classification classify_foreign(const void *ptr) {
    Inquiry inquiry{ptr};
    if (!inquiry.ask_all(false) && !inquiry.ask_all(true)) {
        observe_new_drivers();
        // Another thread may have made an observer just now, even if this one did not.
        inquiry.ask_all(true);
    }
    return inquiry.answer();
}

Ownership locate_since_reset(const void *ptr, cistern_block_info &block, Resets resets) {
    const Ownership ownership = locate(ptr, block);
    const cistern_pool *pool = ownership == Ownership::idle ? cistern_pool_of(ptr) : block.pool;
    if (pool == nullptr || (resets == Resets::known && !lowest(*pool->provider).is_known_reset))
        return ownership;
    const cistern_status status = check_memory(*pool);
    if (status == CISTERN_UNAVAILABLE && !pool->settings.is_paged) {
        const KeptMessage kept;
        // Under a block that is still held, the host's memory may be private to the driver.
        const bool is_hosts = ownership == Ownership::idle && platform::is_readable(ptr);
        if (is_hosts || classify_foreign(ptr).scope != nullptr) {
            block = {};
            return Ownership::foreign;
        }
    }
    check(status);
    return ownership;
}

}  // namespace cistern::core

using namespace cistern::core;

cistern_status cistern_classify(const void *ptr, cistern_pointer_info *info) {
    if (info == nullptr) return fail_null(__func__, "info");
    return guarded(
        [&] { check(write_struct(info, describe(ptr, "cistern_classify"), "cistern_classify")); });
}
