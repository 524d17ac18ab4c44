#include "test/heap/fake_device.hpp"

#include <cstdlib>
#include <cstring>

namespace cistern::heap::test {
namespace {

FakeDevice *current = nullptr;

uintptr_t number_of(const void *ptr) {
    return reinterpret_cast<uintptr_t>(ptr);
}

FakeStream &stream_at(void *handle) {
    auto &stream = *static_cast<FakeStream *>(handle);
    EXPECT_FALSE(stream.is_destroyed) << "a destroyed stream was used";
    return stream;
}

Clock &event_at(void *handle) {
    return *static_cast<Clock *>(handle);
}

}  // namespace

void Clock::join(const Clock &other) {
    steps_.resize(std::max(steps_.size(), other.steps_.size()));
    uint32_t *own = steps_.data();
    const uint32_t *theirs = other.steps_.data();
    for (size_t left = other.steps_.size(); left-- != 0;) {
        if (own[left] < theirs[left]) own[left] = theirs[left];
    }
}

bool Clock::covers(const Clock &other) const {
    const size_t count = steps_.size();
    const uint32_t *own = steps_.data();
    const uint32_t *theirs = other.steps_.data();
    for (size_t left = other.steps_.size(); left-- != 0;) {
        if (theirs[left] > (left < count ? own[left] : 0)) return false;
    }
    return true;
}

void Clock::tick(size_t stream) {
    steps_.resize(std::max(steps_.size(), stream + 1));
    ++steps_[stream];
}

FakeDevice::FakeDevice() {
    current = this;
    info.name = "fake";
    info.kind = CISTERN_MEMORY_DEVICE;
    info.granularity_bytes = info.alignment_bytes = page_bytes;
    info.block_alignment_bytes = unit_bytes;
    info.flags = CISTERN_PROVIDER_ALIASES_PAGES | CISTERN_PROVIDER_GENTLE_FENCE |
                 CISTERN_PROVIDER_EQUAL_PAGES;
}

FakeDevice::~FakeDevice() {
    current = nullptr;
}

cistern_pool_args FakeDevice::args() {
    return {.struct_size = sizeof(cistern_pool_args),
            .services = &services_,
            .limit_bytes = limit_bytes,
            .provider_info = &info,
            .virtual_memory = keys.at("backing") == "native" ? nullptr : &page_ops_,
            .streams = &stream_ops_};
}

FakeStream *FakeDevice::create_stream(uint64_t flags) {
    streams_.push_back({streams_.size(), flags});
    return &streams_.back();
}

const Clock &FakeDevice::queue(FakeStream &stream) {
    stream.queued.tick(stream.number);
    return stream.steps.emplace_back(stream.queued);
}

void FakeDevice::run(FakeStream &stream, size_t steps) {
    for (; steps != 0 && !stream.steps.empty(); stream.steps.pop_front()) {
        if (!done_.covers(stream.steps.front())) --steps;
        finish(stream.steps.front());
    }
}

void FakeDevice::visit_units(uintptr_t base, size_t size,
                             const std::function<void(Mapping &, Unit &)> &visit) {
    for (uintptr_t address = base; address < base + size;) {
        const auto after = mappings_.upper_bound(address);
        ASSERT_NE(after, mappings_.begin()) << "a block has no pages";
        auto &[start, mapping] = *std::prev(after);
        size_t unit = (address - start) / unit_bytes;
        ASSERT_LT(unit, mapping.page->size()) << "a block has no pages";
        for (; unit < mapping.page->size() && address < base + size; address += unit_bytes)
            visit(mapping, (*mapping.page)[unit++]);
    }
}

void FakeDevice::claim(uintptr_t base, size_t size, const Clock &ready) {
    Clock before = ready;
    before.join(done_);
    bool is_shared = false;
    bool is_busy = false;
    visit_units(base, size, [&](Mapping &, Unit &unit) {
        is_shared = std::exchange(unit.is_claimed, true) || is_shared;
        is_busy = is_busy || !before.covers(unit.work);
    });
    EXPECT_FALSE(is_shared) << "two live blocks share a physical byte";
    EXPECT_FALSE(is_busy) << "a block was given out before the work on its memory";
}

void FakeDevice::use(uintptr_t base, size_t size, const Clock &work) {
    const Mapping *last = nullptr;
    visit_units(base, size, [&](Mapping &mapping, Unit &unit) {
        if (std::exchange(last, &mapping) != &mapping) mapping.work.join(work);
        unit.work.join(work);
    });
}

void FakeDevice::unclaim(uintptr_t base, size_t size) {
    visit_units(base, size, [](Mapping &, Unit &unit) { unit.is_claimed = false; });
}

const cistern_range *FakeDevice::range_around(const void *ptr) const {
    return &std::prev(ranges_.upper_bound(number_of(ptr)))->second;
}

cistern_status FakeDevice::create_page(size_t size, cistern_page *page) {
    if (size > limit_bytes - held_bytes) return CISTERN_OUT_OF_MEMORY;
    held_bytes += size;
    *page = number_of(&pages_.emplace_back(size / unit_bytes));
    return CISTERN_OK;
}

void FakeDevice::release_page(cistern_page handle) {
    const auto *page = reinterpret_cast<Page *>(handle);
    EXPECT_TRUE(std::ranges::none_of(*page, [this](const Unit &unit) {
        return unit.is_claimed || !done_.covers(unit.work);
    })) << "a page went back while it was in use";
    EXPECT_TRUE(std::ranges::none_of(mappings_, [page](const auto &entry) {
        return entry.second.page == page;
    })) << "a page went back while it was mapped";
    held_bytes -= page->size() * unit_bytes;
    pages_.remove_if([page](const Page &each) { return &each == page; });
}

void *FakeDevice::reserve(size_t size) {
    return reinterpret_cast<void *>(
        std::exchange(next_address_, kit::align_up(next_address_ + size + 1, 2 * mebibyte)));
}

void FakeDevice::unmap(void *address) {
    EXPECT_TRUE(done_.covers(mappings_.at(number_of(address)).work))
        << "a page was unmapped under pending work";
    mappings_.erase(number_of(address));
}

cistern_services FakeDevice::make_services() {
    cistern_services services{};
    // NOLINTBEGIN(cert-dcl50-cpp,modernize-avoid-variadic-functions): the services' own signatures
    struct Silent {
        static cistern_status fail(cistern_status status, const char *, ...) { return status; }
        static void log(cistern_log_level, const char *, ...) {}
    };
    // NOLINTEND(cert-dcl50-cpp,modernize-avoid-variadic-functions)
    services.fail = Silent::fail;
    services.log = Silent::log;
    services.last_error = [] { return ""; };
    services.option_text = [](const cistern_options *, const char *key) {
        return current->keys.contains(key) ? current->keys.at(key).c_str() : nullptr;
    };
    services.option_number = [](const cistern_options *, const char *key) -> uint64_t {
        return current->keys.contains(key) ? std::stoull(current->keys.at(key)) : 0;
    };
    services.bookkeeping_alloc = [](size_t size) {
        void *ptr = std::aligned_alloc(64, kit::align_up(size, 64));
        current->bookkeeping_.try_emplace(ptr, ptr, std::free);
        return std::memset(ptr, 0, size);
    };
    services.bookkeeping_free = [](void *ptr, size_t) { current->bookkeeping_.erase(ptr); };
    services.segment_alloc = [](cistern_pool *, size_t size, cistern_source source, void **ptr) {
        cistern_page page = 0;
        if (source == CISTERN_SOURCE_FALLBACK) return CISTERN_UNSUPPORTED;
        if (current->create_page(size, &page) != CISTERN_OK) return CISTERN_OUT_OF_MEMORY;
        *ptr = current->reserve(size);
        return current->page_ops_.map(nullptr, *ptr, page, size);
    };
    services.segment_free = [](cistern_pool *, void *ptr, size_t) {
        const Page *page = current->mappings_.at(number_of(ptr)).page;
        current->unmap(ptr);
        current->release_page(number_of(page));
        return CISTERN_OK;
    };
    services.page_create = [](cistern_pool *, size_t size, cistern_page *page) {
        return current->create_page(size, page);
    };
    services.page_release = [](cistern_pool *, cistern_page page, size_t) {
        current->release_page(page);
        return CISTERN_OK;
    };
    services.held_bytes = [](const cistern_pool *) { return current->held_bytes; };
    services.room_bytes = [](const cistern_pool *) { return SIZE_MAX; };
    services.is_pinned = [](const cistern_pool *, const void *, size_t) { return 0; };
    services.count_moved_page = [](cistern_pool *) { ++current->moved_pages; };
    services.range_insert = [](cistern_pool *, void *base, size_t size, void *cookie,
                               const cistern_range **range) {
        *range = &(current->ranges_[number_of(base)] = {sizeof(cistern_range), base, size, cookie});
        return CISTERN_OK;
    };
    services.range_remove = [](const cistern_range *range) {
        current->ranges_.erase(number_of(range->base));
    };
    services.wait_for_queries = services.fence_threads = [] {};
    services.borrow_stream = [](const cistern_pool *, void *, cistern_status (*use)(void *),
                                void *data) {
        return current->forbids_borrowing ? CISTERN_UNSUPPORTED : use(data);
    };
    services.limit_bytes = [](const cistern_pool *) { return current->limit_bytes; };
    services.discard = [](cistern_pool *, void *, size_t) { return 0; };
    services.is_patient = [] { return 0; };
    services.address_limit_bytes = [] { return SIZE_MAX; };
    return services;
}

cistern_stream_ops FakeDevice::make_stream_ops() {
    cistern_stream_ops ops{};
    ops.describe_stream = [](void *, void *stream, cistern_stream_info *facts) {
        facts->id = stream_at(stream).number + 1;
        facts->flags = stream_at(stream).flags;
        return CISTERN_OK;
    };
    ops.query_stream = [](void *, void *stream) {
        return current->done_.covers(stream_at(stream).queued) ? CISTERN_OK : CISTERN_BUSY;
    };
    ops.create_event = [](void *, void *, void **event) {
        *event = &current->events_.emplace_back();
        return CISTERN_OK;
    };
    ops.destroy_event = [](void *, void *) { return CISTERN_OK; };
    ops.record_event = [](void *, void *event, void *stream) {
        if (std::exchange(current->fails_next_record, false)) return CISTERN_DRIVER_ERROR;
        ++current->records;
        event_at(event) = stream_at(stream).queued;
        return CISTERN_OK;
    };
    ops.record_event_everywhere = [](void *, void *event, int32_t) {
        ++current->context_fences;
        for (const FakeStream &stream : current->streams_) event_at(event).join(stream.queued);
        return CISTERN_OK;
    };
    ops.query_event = [](void *, void *event) {
        return current->done_.covers(event_at(event)) ? CISTERN_OK : CISTERN_BUSY;
    };
    ops.synchronize_event = [](void *, void *event) {
        current->finish(event_at(event));
        if (current->during_host_wait) std::exchange(current->during_host_wait, nullptr)();
        return CISTERN_OK;
    };
    ops.wait_event = [](void *, void *stream, void *event) {
        ++current->stream_waits;
        stream_at(stream).queued.join(event_at(event));
        queue(stream_at(stream));
        return CISTERN_OK;
    };
    return ops;
}

cistern_virtual_memory_ops FakeDevice::make_page_ops() {
    cistern_virtual_memory_ops ops{};
    ops.reserve = [](void *, size_t size, void **base) {
        *base = current->reserve(size);
        return CISTERN_OK;
    };
    ops.unreserve = [](void *, void *, size_t) { return CISTERN_OK; };
    ops.map = [](void *, void *address, cistern_page page, size_t) {
        EXPECT_TRUE(
            current->mappings_.emplace(number_of(address), Mapping{reinterpret_cast<Page *>(page)})
                .second);
        return CISTERN_OK;
    };
    ops.unmap = [](void *, void *address, cistern_page, size_t) {
        current->unmap(address);
        return CISTERN_OK;
    };
    return ops;
}

}  // namespace cistern::heap::test
