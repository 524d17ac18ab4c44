#include "pools/jemalloc/pool.hpp"

#include <mutex>
#include <string_view>

#include "src/support/immovable.hpp"
#include "src/support/try.hpp"

namespace cistern::jemalloc {
namespace {

// Under this size jemalloc cuts blocks from slabs, whatever its page size. There a size that is a
// multiple of an alignment of up to a page is all that an aligned block needs.
constexpr size_t large_bytes = size_t{16} << 10;
constexpr size_t least_page_bytes = 4096;

cistern_status check_settings(const cistern_services &services, const Library &library,
                              const cistern_provider_info &info) {
    const auto refuse = [&](const char *option, const char *harm) {
        return services.fail(CISTERN_UNSUPPORTED,
                             "jemalloc runs with the option %s, which would %s; take it out of "
                             "MALLOC_CONF",
                             option, harm);
    };
    bool is_on = false;
    if (library.read("opt.xmalloc", is_on) == 0 && is_on)
        return refuse("xmalloc", "end the process when the pool is full");
    if (library.read("opt.zero", is_on) == 0 && is_on)
        return refuse("zero", "need zeroed memory from the provider");
    const char *junk = "false";
    library.read("opt.junk", junk);
    if (info.kind == CISTERN_MEMORY_DEVICE && std::string_view{junk} != "false")
        return refuse("junk", "have the host write to device memory");
    return CISTERN_OK;
}

}  // namespace

// The holder of the lock has jemalloc's arenas, every cache and all marks to itself.
class Pool::Stopped : support::Immovable {
public:
    explicit Stopped(Pool &pool) : pool_{pool} {
        Thread::stop(pool.services_, pool.threads_, nullptr);
    }
    ~Stopped() { Thread::restart(pool_.threads_); }

private:
    Pool &pool_;
};

Pool::Pool(const cistern_pool_args &args, const Library &library, size_t page_bytes)
    : services_{*args.services},
      owner_{args.owner},
      info_{*args.provider_info},
      library_{library},
      segments_{args, page_bytes} {}

cistern_status Pool::create(const cistern_pool_args *args, void **pool) {
    const cistern_services &services = *args->services;
    Library library;
    CISTERN_TRY(library.find(services, args->options));
    size_t page_bytes = 0;
    if (library.read("arenas.page", page_bytes) != 0)
        return services.fail(CISTERN_UNAVAILABLE, "jemalloc could not start; check MALLOC_CONF");
    CISTERN_TRY(check_settings(services, library, *args->provider_info));
    CISTERN_TRY(services.precede_fork_handlers(reinterpret_cast<void *>(library.mallctl)));
    Pool *made = kit::create<Pool>(services, *args, library, page_bytes);
    if (made == nullptr) return CISTERN_OUT_OF_MEMORY;
    const cistern_status status = made->arenas_.assign(made->locked_.arena);
    if (status == CISTERN_OK) *pool = made;
    if (status != CISTERN_OK) made->destroy();
    return status;
}

void Pool::destroy() {
    kit::destroy(services_, this);
}

inline Pool::Request Pool::request_for(size_t size, size_t alignment) {
    size = kit::align_up(size, std::min(alignment, least_page_bytes));
    if (alignment > least_page_bytes) size = std::max(size, large_bytes);
    const SizeClass size_class = pools::class_of(size);
    size = Marks::size_of(size_class);
    // A large block starts anywhere in its first page, unless it is told otherwise.
    const bool is_anywhere = size < large_bytes || (alignment <= 16 && size < Marks::coarse_bytes);
    return {size_class, size,
            is_anywhere ? 0 : align_flag(std::max(alignment, Marks::coarse_alignment))};
}

inline void *Pool::take(Thread &thread, Request request) {
    void *block =
        library_.mallocx(request.size, arena_flag(thread.arena) | thread.flags | request.flags);
    if (block == nullptr) [[unlikely]]
        return nullptr;
    Segment *segment = thread.segment;
    if (segment == nullptr || segment->offset_of(block) >= segment->size) [[unlikely]]
        thread.segment = segment = &segments_.around(block);
    segment->marks.set(segment->offset_of(block), request.size_class);
    thread.count(1, request.size);
    return block;
}

// An alignment may have had jemalloc round a large block up further.
inline void Pool::release(const Thread &thread, void *ptr, size_t size) const {
    size < large_bytes ? library_.sdallocx(ptr, size, thread.flags)
                       : library_.dallocx(ptr, thread.flags);
}

void Pool::flush_recent(Thread &thread) const {
    thread.recent.flush([&](void *ptr, size_t size) { release(thread, ptr, size); });
}

inline bool Pool::put_back(Thread &thread, Segment &segment, void *ptr) const {
    const Marks::Entry entry = segment.marks.entry_at(segment.offset_of(ptr));
    if (entry.mark == nullptr) [[unlikely]]
        return false;
    entry.mark->store(0, std::memory_order_release);
    const size_t size = Marks::size_of(entry.size_class);
    thread.count(-size_t{1}, -size);
    if (!thread.recent.keep(ptr, entry)) release(thread, ptr, size);
    return true;
}

cistern_status Pool::alloc(void *thread, size_t size, size_t alignment, void **ptr) {
    auto *own = static_cast<Thread *>(thread);
    const size_t rounded = kit::align_up(size, alignment);
    if (own != nullptr && rounded <= RecentBlocks::largest_bytes &&
        alignment <= largest_alignment_.load(std::memory_order_relaxed) && own->enter_quickly()) {
        const SizeClass size_class = pools::class_of(rounded);
        void *block = *ptr = own->recent.take(size_class, alignment);
        if (block != nullptr) own->count(1, Marks::size_of(size_class));
        own->leave();
        if (block != nullptr) return CISTERN_OK;
    }
    return alloc_in_jemalloc(own, size, alignment, ptr);
}

[[gnu::noinline]] cistern_status Pool::alloc_in_jemalloc(Thread *own, size_t size, size_t alignment,
                                                         void **ptr) {
    if (own != nullptr && std::max(size, alignment) <= segments_.largest_shared_bytes() &&
        alignment <= largest_alignment_.load(std::memory_order_relaxed) && own->enter())
        [[likely]] {
        *ptr = take(*own, request_for(size, alignment));
        own->leave();
        if (*ptr != nullptr) [[likely]]
            return CISTERN_OK;
    }
    return alloc_slowly(own, size, alignment, ptr);
}

cistern_status Pool::free(void *thread, const cistern_range *range, void *ptr) {
    auto *own = static_cast<Thread *>(thread);
    auto &segment = *static_cast<Segment *>(range->cookie);
    if (own != nullptr && own->enter()) [[likely]] {
        const bool is_done =
            segment.range == range && !segment.is_lone && put_back(*own, segment, ptr);
        own->leave();
        if (is_done) [[likely]]
            return CISTERN_OK;
    }
    return free_slowly(range, ptr);
}

[[gnu::noinline]] cistern_status Pool::free_slowly(const cistern_range *range, void *ptr) {
    auto *segment = static_cast<Segment *>(range->cookie);
    const std::lock_guard lock{lock_};
    if (segment->range != range) return CISTERN_UNKNOWN_POINTER;
    if (segment->is_lone) return ptr == range->base ? free_lone(segment) : CISTERN_UNKNOWN_POINTER;
    return put_back(locked_, *segment, ptr) ? CISTERN_OK : CISTERN_UNKNOWN_POINTER;
}

[[gnu::noinline]] cistern_status Pool::alloc_slowly(Thread *thread, size_t size, size_t alignment,
                                                    void **ptr) {
    const std::lock_guard lock{lock_};
    Thread &own = thread == nullptr ? locked_ : *thread;
    cistern_status status = try_alloc(own, size, alignment, *ptr);
    if (status == CISTERN_OUT_OF_MEMORY) {
        CISTERN_TRY(give_back(0));
        status = try_alloc(own, size, alignment, *ptr);
    }
    if (status == CISTERN_OUT_OF_MEMORY) status = alloc_anyhow(size, alignment, *ptr);
    if (status == CISTERN_OK) {
        largest_alignment_ = std::max(largest_alignment_.load(), alignment);
        return status;
    }
    size_t blocks = 0;
    size_t bytes = 0;
    add_up(blocks, bytes);
    return services_.fail(
        status, "%s: cannot allocate %s: %s live in %zu block%s, which keep %s in use; %s",
        info_.name, kit::SizeText{size}.c_str(), kit::SizeText{bytes}.c_str(), blocks,
        blocks == 1 ? "" : "s", kit::SizeText{services_.held_bytes(owner_)}.c_str(),
        services_.last_error());
}

cistern_status Pool::try_alloc(Thread &thread, size_t size, size_t alignment, void *&ptr) {
    if (std::max(size, alignment) > segments_.largest_shared_bytes())
        return alloc_lone(size, alignment, ptr);
    const Request request = request_for(size, alignment);
    if ((ptr = take(thread, request)) != nullptr) return CISTERN_OK;
    flush_recent(thread);
    arenas_.purge();
    // Other threads may use up a new segment first.
    constexpr int most_segments = 3;
    for (int added = 0; (ptr = take(thread, request)) == nullptr; ++added) {
        if (added == most_segments) return alloc_lone(size, alignment, ptr);
        CISTERN_TRY(segments_.grow(request.size, alignment, thread.arena));
    }
    return CISTERN_OK;
}

// With no room for a segment to share, there may be some in another arena, or for the block itself.
cistern_status Pool::alloc_anyhow(size_t size, size_t alignment, void *&ptr) {
    if (std::max(size, alignment) <= segments_.largest_shared_bytes()) {
        for (const unsigned arena : arenas_.all()) {
            locked_.arena = arena;
            if ((ptr = take(locked_, request_for(size, alignment))) != nullptr) return CISTERN_OK;
        }
    }
    return alloc_lone(size, alignment, ptr);
}

cistern_status Pool::alloc_lone(size_t size, size_t alignment, void *&ptr) {
    Segment *segment = nullptr;
    CISTERN_TRY(segments_.add_lone(size, alignment, segment));
    locked_.count(1, segment->size);
    ptr = reinterpret_cast<void *>(segment->base);
    return CISTERN_OK;
}

cistern_status Pool::free_lone(Segment *segment) {
    const size_t size = segment->size;
    const cistern_status status = segments_.remove(segment);
    if (segment->range == nullptr) locked_.count(-size_t{1}, -size);
    return status;
}

cistern_status Pool::query(void *, const cistern_range *range, const void *ptr, void **base,
                           size_t *size) {
    const auto &segment = *static_cast<const Segment *>(range->cookie);
    const Marks::Block block = segment.is_lone ? Marks::Block{0, segment.size}
                                               : segment.marks.around(segment.offset_of(ptr));
    *base = reinterpret_cast<void *>(segment.base + block.start);
    *size = block.size;
    return block.size == 0 ? CISTERN_UNKNOWN_POINTER : CISTERN_OK;
}

// While other threads run, a free may be counted and its allocation not.
void Pool::add_up(size_t &blocks, size_t &bytes) const {
    blocks = locked_.blocks;
    bytes = locked_.bytes;
    for (const Thread *thread : threads_) {
        blocks += thread->blocks;
        bytes += thread->bytes;
    }
    if (std::max(blocks, bytes) > SIZE_MAX / 2) blocks = bytes = 0;
}

void Pool::count(size_t *live_blocks, size_t *live_bytes) {
    const std::lock_guard lock{lock_};
    add_up(*live_blocks, *live_bytes);
}

cistern_status Pool::reset() {
    const std::lock_guard lock{lock_};
    const Stopped stopped{*this};
    for (Segment *segment : segments_.shared()) {
        segment->marks.visit([&](Marks::Block block) {
            put_back(locked_, *segment, reinterpret_cast<void *>(segment->base + block.start));
        });
    }
    for (Segment *segment : segments_.lone()) CISTERN_TRY(free_lone(segment));
    return CISTERN_OK;
}

cistern_status Pool::give_back(size_t keep_bytes) {
    if (services_.held_bytes(owner_) <= keep_bytes) return CISTERN_OK;
    const Stopped stopped{*this};
    locked_.segment = nullptr;
    for (Thread *thread : threads_) {
        thread->segment = nullptr;
        flush_recent(*thread);
        if (thread->cache) library_.write("tcache.flush", *thread->cache);
    }
    arenas_.purge();
    return segments_.shrink(keep_bytes);
}

cistern_status Pool::trim(size_t keep_bytes) {
    const std::lock_guard lock{lock_};
    return give_back(keep_bytes);
}

// jemalloc's own cache for a thread would mix the blocks of all arenas, so each gets another.
void *Pool::attach() {
    const std::lock_guard lock{lock_};
    auto *thread = kit::create<Thread>(
        services_, services_,
        std::min(segments_.largest_shared_bytes(), 2 * RecentBlocks::largest_bytes));
    if (thread == nullptr) return nullptr;
    if (unsigned cache = 0; library_.read("tcache.create", cache) == 0) {
        thread->cache = cache;
        thread->flags = cache_flag(cache);
    }
    arenas_.assign(thread->arena);
    threads_.push(thread);
    return thread;
}

void Pool::detach(void *thread) {
    auto *gone = static_cast<Thread *>(thread);
    const std::lock_guard lock{lock_};
    flush_recent(*gone);
    if (gone->cache) library_.write("tcache.destroy", *gone->cache);
    locked_.count(gone->blocks, gone->bytes);
    threads_.remove(gone);
    kit::destroy(services_, gone);
}

void Pool::pause() {
    lock_.lock();
    Thread::stop(services_, threads_, nullptr);
}

void Pool::resume() {
    Thread::restart(threads_);
    lock_.unlock();
}

// Each block is given as much of the largest alignment as its address has.
void Pool::walk(void (*visit)(const cistern_block_record *, void *), void *data) {
    const std::lock_guard lock{lock_};
    const auto report = [&](uintptr_t base, size_t size) {
        const size_t alignment = size_t{1} << std::countr_zero(base | largest_alignment_);
        const cistern_block_record record{
            sizeof record, reinterpret_cast<void *>(base), size, alignment, 0, 0, 0};
        visit(&record, data);
    };
    for (const Segment *segment : segments_.lone()) report(segment->base, segment->size);
    for (const Segment *segment : segments_.shared()) {
        segment->marks.visit(
            [&](Marks::Block block) { report(segment->base + block.start, block.size); });
    }
}

int32_t Pool::keep_alignment(const cistern_range *, void *, size_t alignment) {
    const std::lock_guard lock{lock_};
    largest_alignment_ = std::max(largest_alignment_.load(), alignment);
    return 1;
}

}  // namespace cistern::jemalloc
