// The layer that writes what happens in a pool to the process's trace.
#include <map>
#include <span>

#include "src/core/base/assembly.hpp"
#include "src/core/block/call_sites.hpp"
#include "src/core/block/lookup.hpp"
#include "src/core/pool/layer.hpp"
#include "src/support/try.hpp"
#include "src/trace/extension.hpp"
#include "src/trace/trace_file.hpp"

namespace cistern::trace {
namespace {

using core::Order;
using Label = std::basic_string<char, std::char_traits<char>, core::BookkeepingAllocator<char>>;

constexpr const char *variable = "CISTERN_TRACE";

constinit kit::Lock trace_lock;

uintptr_t number_of(const void *ptr) {
    return reinterpret_cast<uintptr_t>(ptr);
}

// A forked child makes a file of its own, once it has something to write. The caller holds
// trace_lock.
TraceFile &file() {
    alignas(TraceFile) static constinit std::array<std::byte, sizeof(TraceFile)> storage{};
    static constinit uint64_t generation = 0;
    if (std::exchange(generation, core::fork_generation) != core::fork_generation) {
        const char *pattern = platform::environment(variable);
        new (&storage) TraceFile{pattern == nullptr ? "" : pattern};
    }
    return *std::launder(reinterpret_cast<TraceFile *>(&storage));
}

// Its members are guarded by trace_lock.
class Recorder final : public core::Layer {
public:
    static constexpr core::ExtensionType &type = extension;

    Recorder(cistern_pool &pool, std::string spec) : Layer{pool}, spec_{std::move(spec)} {
        const std::lock_guard lock{trace_lock};
        introduce();
    }

    void destroy() override {
        Layer::destroy();
        const std::lock_guard lock{trace_lock};
        // A fork may have lost the threads that were freeing them.
        while (!blocks_.empty()) note_free(blocks_.begin(), std::nullopt);
        write({"close"});
    }

    cistern_status alloc(void *thread, size_t size, size_t alignment, Order order,
                         void **ptr) override {
        CISTERN_TRY(Layer::alloc(thread, size, alignment, order, ptr));
        note_alloc(*ptr, size, alignment, order);
        return CISTERN_OK;
    }

    cistern_status alloc_in_partition(void *partition, size_t size, size_t alignment,
                                      const cistern_range *range, void **ptr) override {
        CISTERN_TRY(Layer::alloc_in_partition(partition, size, alignment, range, ptr));
        note_alloc(*ptr, size, alignment, std::nullopt);
        return CISTERN_OK;
    }

    cistern_status free(void *thread, const cistern_range *range, void *ptr, Order order) override {
        const uint64_t serial = note_leaving(ptr, order);
        CISTERN_TRY(Layer::free(thread, range, ptr, order));
        note_gone(ptr, serial, order);
        return CISTERN_OK;
    }

    cistern_status resize(void *thread, const cistern_range *range, void **ptr,
                          const cistern_resize *request) override {
        const void *old = *ptr;
        const uint64_t serial = note_leaving(old, std::nullopt);
        CISTERN_TRY(Layer::resize(thread, range, ptr, request));
        note_gone(old, serial, std::nullopt);
        note_alloc(*ptr, request->size, request->alignment, std::nullopt);
        return CISTERN_OK;
    }

    // One that fails halfway leaves some blocks live.
    cistern_status reset() override {
        const cistern_status status = Layer::reset();
        const std::lock_guard lock{trace_lock};
        for (auto next = blocks_.begin(); next != blocks_.end();) {
            const auto block = next++;
            cistern_block_info info{};
            if (core::locate(block->first, info) != core::Ownership::live || info.pool != &pool_ ||
                info.base != block->first)
                note_free(block, std::nullopt);
        }
        return status;
    }

    cistern_status trim(size_t keep_bytes) override {
        const cistern_status status = Layer::trim(keep_bytes);
        note_holding();
        return status;
    }

    cistern_status place(const cistern_block_record *const *blocks, size_t count) override {
        CISTERN_TRY(Layer::place(blocks, count));
        note_placed({blocks, count}, 0);
        return CISTERN_OK;
    }

    cistern_status place_together(const cistern_block_record *const *blocks, size_t count,
                                  uintptr_t *shift) override {
        CISTERN_TRY(Layer::place_together(blocks, count, shift));
        note_placed({blocks, count}, *shift);
        return CISTERN_OK;
    }

    void labelled(const void *base, std::string_view label) override {
        const std::lock_guard lock{trace_lock};
        const auto found = blocks_.find(base);
        if (found == blocks_.end()) return;
        write({.action = "label", .pointer = number_of(base), .label = label});
        remember([&] { found->second.label = label; });
    }

    void refused(size_t size, size_t alignment, Order order) override {
        Row row{"allocate failure", 0, size, number_of(order.value_or(nullptr)), alignment};
        row.stack = core::current_stack();
        const std::lock_guard lock{trace_lock};
        write(row);
    }

    void suspended() override { note_holding(); }
    void resumed() override { note_holding(); }

private:
    struct Block {
        size_t size;
        size_t alignment;
        uint64_t serial;
        const core::Stack *stack;
        Order leaves_on{};  // of a free that is under way
        Label label{};
    };
    using Blocks = std::map<const void *, Block, std::less<>,
                            core::BookkeepingAllocator<std::pair<const void *const, Block>>>;

    [[nodiscard]] size_t held_bytes() const { return core::held_stats(pool_).held_bytes; }

    // With the blocks that came through a fork.
    void introduce() {
        generation_ = core::fork_generation;
        number_ = file().next_pool();
        write({.action = "open", .label = spec_});
        for (const auto &[base, block] : blocks_) {
            write_alloc(base, block, std::nullopt);
            if (!block.label.empty())
                write({.action = "label", .pointer = number_of(base), .label = block.label});
        }
    }

    void write(Row row) {
        if (generation_ != core::fork_generation) introduce();
        row.pool = number_;
        row.held_bytes = written_held_bytes_ = held_bytes();
        file().write(row);
    }

    void write_alloc(const void *ptr, const Block &block, Order order) {
        write({.action = "allocate",
               .pointer = number_of(ptr),
               .size = block.size,
               .stream = number_of(order.value_or(nullptr)),
               .alignment = block.alignment,
               .stack = block.stack});
    }

    template <typename Step>
    void remember(Step step) {
        if (core::guarded(step) != CISTERN_OK) file().stop("the host has no memory left");
    }

    void note_alloc(const void *ptr, size_t size, size_t alignment, Order order) {
        const std::lock_guard lock{trace_lock};
        // Another thread has freed the address, and is yet to say so.
        if (const auto old = blocks_.find(ptr); old != blocks_.end())
            note_free(old, old->second.leaves_on);
        const Block block{size, alignment, ++last_serial_, core::CallSites::in_hand()};
        write_alloc(ptr, block, order);
        if (file().is_recording()) remember([&] { blocks_.emplace(ptr, block); });
    }

    void note_placed(std::span<const cistern_block_record *const> blocks, uintptr_t shift) {
        for (const cistern_block_record *block : blocks)
            note_alloc(reinterpret_cast<void *>(number_of(block->base) + shift), block->size,
                       block->alignment, std::nullopt);
    }

    // 0 if it is no block's start.
    uint64_t note_leaving(const void *ptr, Order order) {
        const std::lock_guard lock{trace_lock};
        const auto found = blocks_.find(ptr);
        if (found == blocks_.end()) return 0;
        found->second.leaves_on = order;
        return found->second.serial;
    }

    void note_gone(const void *ptr, uint64_t serial, Order order) {
        const std::lock_guard lock{trace_lock};
        if (const auto found = blocks_.find(ptr);
            found != blocks_.end() && found->second.serial == serial)
            note_free(found, order);
    }

    void note_free(Blocks::iterator block, Order order) {
        write({"free", number_of(block->first), block->second.size,
               number_of(order.value_or(nullptr))});
        blocks_.erase(block);
    }

    void note_holding() {
        const std::lock_guard lock{trace_lock};
        if (held_bytes() != written_held_bytes_) write({"hold"});
    }

    const std::string spec_;
    uint64_t generation_ = 0;  // of the process whose file knows the pool
    size_t number_ = 0;        // in that file
    size_t written_held_bytes_ = 0;
    uint64_t last_serial_ = 0;
    Blocks blocks_;
};

void open(cistern_pool &pool) {
    const char *path = platform::environment(variable);
    if (path == nullptr) return;
    // Its siblings are booleans.
    if (int is_on = 0; core::boolean_variable(variable, &is_on) == CISTERN_OK) {
        if (is_on == 0) return;
        throw core::Error{CISTERN_INVALID_ARGUMENT, "CISTERN_TRACE=" + core::in_quotes(path) +
                                                        " must name a file, such as job.csv"};
    }
    const bool is_debugged = core::option_number(&pool.settings.options, "debug") != 0;
    pool.settings.needs_call_sites = true;
    pool.extensions.ensure<Recorder>(
        pool, pool.settings.canonical_spec + (is_debugged ? ",debug=on" : ""));
}

}  // namespace

constinit core::ExtensionType extension{
    .open = open, .lock = &trace_lock, .lock_rank = core::LockRank::logging};

}  // namespace cistern::trace
