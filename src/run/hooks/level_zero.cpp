// Level Zero's allocations.
#include "src/run/hooks/level_zero.hpp"

#include <shared_mutex>

#include "src/run/hooks/blocks.hpp"

namespace cistern::run::level_zero {
namespace {

// What a pool has given back, for this thread to free once it holds no lock.
constinit thread_local std::vector<void *> *given_back = nullptr;

// Held alone while a block is between its free and its pool's trim.
struct Reuse : std::shared_mutex {};

Status free_or_note(Context context, void *ptr) {
    if (given_back == nullptr) return the<Driver>().zeMemFree(context, ptr);
    given_back->push_back(ptr);
    return Status::success;
}

Status status_of(Outcome outcome, Status full = Status::out_of_device_memory) {
    switch (outcome) {
        case Outcome::done:
            return Status::success;
        case Outcome::not_ours:
            return static_cast<Status>(pass_on_with_room());
        case Outcome::no_room:
            return full;
        case Outcome::invalid:
            return Status::invalid_argument;
        default:
            return Status::unknown;
    }
}

// The driver's allocations are aligned to far more than this, but promise nothing.
constexpr size_t most_alignment_bytes = 512;

template <typename Descriptor>
Outcome allocate(const Site &site, const Descriptor *descriptor, size_t size, size_t alignment,
                 void **ptr) {
    if (site.context == nullptr || descriptor == nullptr || descriptor->next != nullptr ||
        descriptor->flags != 0 || ptr == nullptr || size == 0 || alignment > most_alignment_bytes ||
        (alignment & (alignment - 1)) != 0)
        return Outcome::not_ours;
    Driver &driver = the<Driver>();
    const auto recipe = [&] {
        return Recipe{"level_zero", driver.table, site.context, site.device,
                      "Level Zero's virtual memory is not safe for any program"};
    };
    const std::shared_lock lock{the<Reuse>()};
    return the<Blocks>().allocate(site, recipe, size, 0, *ptr);
}

Status allocate_on_device(Context context, const DeviceDescriptor *descriptor, size_t size,
                          size_t alignment, Device device, void **ptr) {
    if (device == nullptr || (descriptor != nullptr && descriptor->ordinal != 0))
        return status_of(Outcome::not_ours);
    return status_of(
        allocate({Vendor::level_zero, context, device, false}, descriptor, size, alignment, ptr));
}

Status allocate_on_host(Context context, const HostDescriptor *descriptor, size_t size,
                        size_t alignment, void **ptr) {
    return status_of(
        allocate({Vendor::level_zero, context, nullptr, true}, descriptor, size, alignment, ptr),
        Status::out_of_host_memory);
}

// Only the driver knows what work uses a block, and Intel's waits for that work under any policy.
// So while some may be pending, the block goes back to it.
Status free_with_policy(Context /*context*/, const FreeDescriptor *policy, void *ptr) {
    std::optional<Block> block;
    Outcome outcome = the<Blocks>().to_free(ptr, block);
    if (outcome != Outcome::done) return status_of(outcome);
    auto *context = static_cast<Context>(block->place->site().context);
    const bool has_policy = policy != nullptr && policy->flags != 0;
    if (!has_policy && the<Queues>().wait(context, {}) == Status::success)
        return status_of(the<Blocks>().free(*block));
    std::vector<void *> allocations;
    {
        const std::lock_guard lock{the<Reuse>()};
        given_back = &allocations;
        outcome = the<Blocks>().free(*block);
        cistern_pool_trim(block->place->pool(), 0);
        given_back = nullptr;
    }
    const Driver &driver = the<Driver>();
    Status status = status_of(outcome);
    for (void *each : allocations) {
        const Status freed = has_policy ? driver.zeMemFreeExt(context, policy, each)
                                        : driver.zeMemFree(context, each);
        if (status == Status::success) status = freed;
    }
    return status;
}

Status free_at_once(Context context, void *ptr) {
    return free_with_policy(context, nullptr, ptr);
}

Status get_range(Context /*context*/, void *ptr, void **base, size_t *size) {
    return status_of(find_range(ptr, base, size));
}

Status get_handle(Context /*context*/, void *ptr) {
    return is_unfit_for_drivers_ipc(ptr) ? Status::unsupported_feature : driver_says<Status>();
}

Status note_queue(Context context, Device /*device*/, const void * /*descriptor*/, List *queue) {
    const auto status = static_cast<Status>(pass_on_with_room());
    const Driver &driver = the<Driver>();
    if (status == Status::success)
        the<Queues>().add(*queue, context,
                          symbol_in_hand() == Symbol::zeCommandQueueCreate
                              ? driver.zeCommandQueueSynchronize
                              : driver.zeCommandListHostSynchronize);
    return status;
}

Status destroy_queue(List queue) {
    the<Queues>().remove(queue);
    return driver_says<Status>();
}

Status destroy_context(Context context) {
    the<Queues>().remove_all_of(context);
    the<Blocks>().end_context(Vendor::level_zero, context);
    return driver_says<Status>();
}

// A program with the static loader takes the shared one's functions from such tables.
Status fill_table(void **table, std::initializer_list<std::pair<size_t, Symbol>> entries) {
    const auto status = driver_says<Status>();
    if (status != Status::success) return status;
    // The hooks call the shared loader's own functions, which that program has not started.
    (void)the<Driver>().zeInit(0);
    for (const auto &[index, symbol] : entries) {
        if (table[index] != nullptr) table[index] = cistern_run_hook(symbol);
    }
    return status;
}

Status fill_memory_table(uint32_t /*version*/, void **table) {
    using enum Symbol;
    return fill_table(table, {{0, zeMemAllocShared},
                              {1, zeMemAllocDevice},
                              {2, zeMemAllocHost},
                              {3, zeMemFree},
                              {5, zeMemGetAddressRange},
                              {6, zeMemGetIpcHandle},
                              {9, zeMemFreeExt}});
}

Status fill_context_table(uint32_t /*version*/, void **table) {
    return fill_table(table, {{1, Symbol::zeContextDestroy}});
}

Status fill_list_table(uint32_t /*version*/, void **table) {
    return fill_table(
        table, {{1, Symbol::zeCommandListCreateImmediate}, {2, Symbol::zeCommandListDestroy}});
}

Status fill_queue_table(uint32_t /*version*/, void **table) {
    return fill_table(table,
                      {{0, Symbol::zeCommandQueueCreate}, {1, Symbol::zeCommandQueueDestroy}});
}

}  // namespace

Driver::Driver() {
    substitute("zeMemFree", free_or_note);
}

}  // namespace cistern::run::level_zero

void cistern::run::add_level_zero_hooks(Hooks &hooks) {
    using enum Symbol;
    hooks.set({zeMemAllocDevice}, level_zero::allocate_on_device);
    hooks.set({zeMemAllocHost}, level_zero::allocate_on_host);
    hooks.set({zeMemFree}, level_zero::free_at_once);
    hooks.set({zeMemFreeExt}, level_zero::free_with_policy);
    hooks.set({zeMemGetAddressRange}, level_zero::get_range);
    hooks.set({zeMemGetIpcHandle}, level_zero::get_handle);
    hooks.set({zeContextDestroy}, level_zero::destroy_context);
    hooks.set({zeCommandListCreateImmediate, zeCommandQueueCreate}, level_zero::note_queue);
    hooks.set({zeCommandListDestroy, zeCommandQueueDestroy}, level_zero::destroy_queue);
    hooks.set({zeGetCommandListProcAddrTable}, level_zero::fill_list_table);
    hooks.set({zeGetCommandQueueProcAddrTable}, level_zero::fill_queue_table);
    hooks.set({zeGetMemProcAddrTable}, level_zero::fill_memory_table);
    hooks.set({zeGetContextProcAddrTable}, level_zero::fill_context_table);
}
