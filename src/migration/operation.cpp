#include "src/migration/operation.hpp"

#include "src/core/alloc/recorded_streams.hpp"
#include "src/core/map/address_map.hpp"
#include "src/core/provider/resets.hpp"
#include "src/migration/blocks.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::migration {

using core::check;
using core::Error;

Options::Options(const char *text, core::Keys keys) {
    keys.push_back({sizeof(cistern_option), "threads", CISTERN_OPTION_INTEGER, nullptr, nullptr});
    const core::Settings settings = core::parse_settings(text == nullptr ? "" : text);
    core::refuse_unknown_keys(settings, keys);
    options_ = core::resolve_options(settings, keys, 0);
    if (threads() == 0) throw Error{CISTERN_INVALID_ARGUMENT, "threads must be at least 1"};
}

size_t Options::threads() const {
    constexpr size_t usual_most = 16;
    constexpr size_t most = 256;
    return text("threads") == nullptr ? std::min(platform::processor_count(), usual_most)
                                      : std::min<size_t>(number("threads"), most);
}

Operation::Operation(cistern_pool &pool, core::Callers callers) : pool_{pool} {
    if (!pool.access.take(callers))
        throw Error{CISTERN_BUSY,
                    "the pool is in another suspend, resume, migration, save or load"};
    core::refresh_mode(pool);
}

Operation::~Operation() {
    if (has_claim_) pool_.extensions.tell(&core::Extension::settle_pages, false);
    pool_.access.give_back();
    core::refresh_mode(pool_);
}

void Operation::require_running() const {
    check(core::check_reset(*pool_.provider));
    if (pool_.access.is_suspended())
        throw Error{CISTERN_BUSY, "the pool is suspended; resume it first"};
    if (pool_.brackets.open != 0)
        throw Error{CISTERN_BUSY, "a capture is open on the pool; end it first"};
}

void Operation::claim_pages() {
    if (pool_.mappings.regions.has_pins())
        throw Error{CISTERN_BUSY, "some of the pool's memory is pinned; unpin it first"};
    for (const cistern_block_record block : Blocks::of(pool_)) {
        void *base = block.base;
        if (core::holds_other_range(pool_, base, block.size))
            core::raise(core::fail(
                CISTERN_BUSY,
                "another pool draws on the block at %p; migrate or close that pool first", base));
        if (const auto [registrar, bytes] = core::find_registered(base, block.size);
            registrar != nullptr)
            core::raise(core::fail(
                CISTERN_BUSY,
                "the block at %p is registered with %s; call cistern_host_unregister first", base,
                registrar->name.c_str()));
    }
    has_claim_ = true;
    check(pool_.extensions.ask(&core::Extension::claim_pages));
}

void Operation::give_up_pages() {
    has_claim_ = false;
    pool_.extensions.tell(&core::Extension::settle_pages, true);
}

// With nothing held there is nothing to wait for, and no reason to create a context.
void Operation::wait_for_work() const {
    if (pool_.accounting.held_bytes() == 0) return;
    core::wait_for_context(*pool_.provider);
    // Copies of registered blocks are on the registrar's streams.
    const cistern_provider *awaited = nullptr;
    for (const core::RegisteredRange &range : core::registrations_in(&pool_, nullptr, SIZE_MAX)) {
        const cistern_provider &registrar = *range.registrar;
        if (std::exchange(awaited, &registrar) != &registrar && !registrar.inherited &&
            !core::was_reset(registrar))
            core::wait_for_context(registrar);
    }
    if (auto *recorded = pool_.extensions.find<core::RecordedBlocks>())
        check(recorded->streams.wait_for_all());
}

void Operation::trim() const {
    if (pool_.ops.trim != nullptr) check(pool_.ops.trim(pool_.state, 0));
}

}  // namespace cistern::migration
