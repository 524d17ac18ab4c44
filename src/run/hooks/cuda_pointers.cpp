// Making a block on pages look like one of cuMemAlloc's: its range, its attributes and legacy IPC.
#include <cstring>

#include "src/run/hooks/cuda.hpp"
#include "src/run/hooks/neighbours.hpp"

namespace cistern::run::cuda {
namespace {

enum Attribute : unsigned {
    owning_context = 1,
    peer_tokens = 5,
    syncs_copies = 6,
    buffer_id = 7,
    has_legacy_ipc = 10,
    range_start = 11,
    range_size = 12,
    handle_types = 14,
};

constexpr auto not_found = static_cast<Status>(500);
constexpr unsigned context_syncs_copies = 0x80;
constexpr Address nowhere = 1;

// What travels in place of the driver's handle. The importer asks the exporter for the rest.
struct Ticket {
    std::array<char, 16> sign{"cistern run ipc"};
    ProgramId program = 0;
    uintptr_t base = 0;
    uint64_t id = 0;
};
static_assert(sizeof(Ticket) <= sizeof(IpcHandle));

std::optional<Block> disguised_block_around(const void *ptr) {
    std::optional<Block> block = the<Blocks>().around(ptr);
    return block && !block->is_whole_allocation() ? block : std::nullopt;
}

template <typename Value>
bool put(void *place, Value value) {
    std::memcpy(place, &value, sizeof value);
    return true;
}

// False if the driver's answer stands. The driver's documents give some flags no width, so a flag
// takes its first byte alone, which is right whatever the driver has written.
bool correct(const Block &block, unsigned attribute, void *value) {
    if (value == nullptr) return false;
    if (attribute == range_start) return put(value, block.base);
    if (attribute == range_size) return put(value, block.size);
    if (block.is_whole_allocation()) return false;
    switch (attribute) {
        case owning_context:
            return put(value, block.place->site().context);
        case buffer_id:
            return put(value, block.id);
        case handle_types:
            return put(value, 0U);
        case has_legacy_ipc:
            return put(value, cistern_ipc_can_export(block.base) == CISTERN_OK);
        case syncs_copies:
            return block.place->is_paged() && put(value, block.syncs_copies);
        default:
            return false;
    }
}

void keep_for_network(const Block &block) {
    if (block.place->is_paged() && block.opens == 0)
        block.place->pin_for_good(block.base, block.size);
}

Status get_attribute(void *value, unsigned attribute, void *ptr) {
    const std::optional<Block> block = the<Blocks>().around(ptr);
    if (!block) return the<Blocks>().is_idle(ptr) ? Status::invalid_value : driver_says<Status>();
    if (attribute == peer_tokens) keep_for_network(*block);
    const auto status = driver_says<Status>();
    return correct(*block, attribute, value) ? Status::success : status;
}

Status get_attributes(unsigned count, PointerAttribute *attributes, void **values, void *ptr) {
    const std::optional<Block> block = the<Blocks>().around(ptr);
    if (!block && the<Blocks>().is_idle(ptr))
        return the<Driver>().cuPointerGetAttributes(count, attributes, values, nowhere);
    const auto status = driver_says<Status>();
    for (unsigned index = 0; block && status == Status::success && index < count; ++index)
        correct(*block, static_cast<unsigned>(attributes[index]), values[index]);
    return status;
}

// Whoever gives memory to a network card sets this first. Pages can have it only from their
// context.
Status set_attribute(const bool *value, unsigned attribute, void *ptr) {
    const std::optional<Block> block = the<Blocks>().around(ptr);
    if (!block || !block->place->is_paged() || attribute != syncs_copies || value == nullptr)
        return driver_says<Status>();
    const Driver &driver = the<Driver>();
    const auto set_for_context = [&] {
        unsigned flags = 0;
        if (driver.cuCtxSetFlags == nullptr) return driver_says<Status>();
        const Status status = driver.cuCtxGetFlags(&flags);
        return status == Status::success ? driver.cuCtxSetFlags(flags | context_syncs_copies)
                                         : status;
    };
    keep_for_network(*block);
    const Status status =
        *value ? driver.in_context(block->place->site().context, set_for_context) : Status::success;
    if (status == Status::success) the<Blocks>().set(block->base, &Block::syncs_copies, *value);
    return status;
}

Status export_range(void * /*handle*/, void *ptr) {
    if (const std::optional<Block> block = the<Blocks>().around(ptr)) keep_for_network(*block);
    return driver_says<Status>();
}

// A caller would take the one page that it got for the whole allocation.
Status retain_page(void * /*handle*/, void *ptr) {
    return disguised_block_around(ptr) ? Status::invalid_value : driver_says<Status>();
}

Status get_range(void **base, size_t *size, void *ptr) {
    const Outcome outcome = find_range(ptr, base, size);
    return outcome == Outcome::invalid ? not_found : Shared::status_of(outcome);
}

Status refuse_sharing(const std::string &cause) {
    complain(cause);
    return Status::not_supported;
}

Status get_handle(IpcHandle *handle, void *ptr) {
    const std::optional<Block> block = disguised_block_around(ptr);
    if (!block || handle == nullptr || block->place->site().is_pinned)
        return the<Blocks>().is_idle(ptr) ? Status::invalid_value : driver_says<Status>();
    cistern_ipc_handle exported;
    if (cistern_ipc_export(block->base, &exported) != CISTERN_OK)
        return refuse_sharing(cistern_last_error());
    the<Blocks>().set(block->base, &Block::is_exported, true);
    *handle = {};
    put(handle, Ticket{.program = program_id(), .base = to_address(block->base), .id = block->id});
    return Status::success;
}

Status open_handle(void **ptr, IpcHandle handle) {
    Ticket ticket;
    std::memcpy(static_cast<void *>(&ticket), &handle, sizeof ticket);
    if (ticket.sign != Ticket{}.sign) return driver_says<Status>();
    void *context = the<Driver>().current();
    if (context == nullptr || ticket.program == program_id()) return Status::invalid_context;
    const std::optional<Reply> reply =
        Socket::connect_to(ticket.program)
            .ask("export " + std::to_string(ticket.base) + " " + std::to_string(ticket.id),
                 std::chrono::seconds{30});
    size_t size = 0;
    cistern_ipc_handle exported;
    if (ptr == nullptr || !reply || !reply->is_granted ||
        reply->text.size() != sizeof size + sizeof exported)
        return Status::invalid_value;
    std::memcpy(&size, reply->text.data(), sizeof size);
    std::memcpy(&exported, reply->text.data() + sizeof size, sizeof exported);
    const std::shared_ptr<Place> place = device_place(context);
    if (place == nullptr) return Status::not_supported;
    if (cistern_ipc_open(place->pool(), &exported, ptr) != CISTERN_OK)
        return refuse_sharing(cistern_last_error());
    the<Blocks>().add(place, *ptr, size, 1);
    return Status::success;
}

Status close_handle(void *ptr) {
    const std::optional<Block> block = the<Blocks>().around(ptr);
    if (!block) return driver_says<Status>();
    if (block->opens == 0 || block->base != ptr) return Status::invalid_value;
    const Status waited = Shared::wait_for_users(block->place->site());
    return waited == Status::success ? Shared::status_of(the<Blocks>().close_import(*block))
                                     : waited;
}

}  // namespace

std::optional<std::string> describe_export(uintptr_t base, uint64_t id) {
    const std::optional<Block> block = the<Blocks>().around(to_pointer(base));
    cistern_ipc_handle exported;
    if (!block || block->id != id || cistern_ipc_export(block->base, &exported) != CISTERN_OK)
        return std::nullopt;
    return std::string{reinterpret_cast<const char *>(&block->size), sizeof block->size}.append(
        reinterpret_cast<const char *>(&exported), sizeof exported);
}

}  // namespace cistern::run::cuda

void cistern::run::add_cuda_pointer_hooks(Hooks &hooks) {
    using enum Symbol;
    hooks.set({cuPointerGetAttribute}, cuda::get_attribute);
    hooks.set({cuPointerGetAttributes}, cuda::get_attributes);
    hooks.set({cuPointerSetAttribute}, cuda::set_attribute);
    hooks.set({cuMemGetHandleForAddressRange}, cuda::export_range);
    hooks.set({cuMemRetainAllocationHandle}, cuda::retain_page);
    hooks.set({cuMemGetAddressRange_v2}, cuda::get_range);
    hooks.set({cuIpcGetMemHandle}, cuda::get_handle);
    hooks.set({cuIpcOpenMemHandle, cuIpcOpenMemHandle_v2}, cuda::open_handle);
    hooks.set({cuIpcCloseMemHandle}, cuda::close_handle);
}
