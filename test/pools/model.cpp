#include "test/pools/model.hpp"

#include <algorithm>

#include "test/support/invariants.hpp"
#include "test/support/threads.hpp"

namespace cistern::test {

Model::Model(Gpu *gpu, const std::string &keys, uint64_t seed)
    : gpu_(gpu),
      keys_(keys),
      random_(seed),
      pool_(gpu == nullptr ? "os," + keys : gpu->spec(keys)),
      sample_pool_(gpu == nullptr ? "os" : gpu->spec("memory=pinned,pool=direct")),
      samples_(sample_pool_.alloc(sample_capacity)) {
    while (gpu_ != nullptr && streams_.size() < 5) streams_.push_back(gpu_->create_stream());
}

Model::~Model() {
    for (size_t index = 1; index < streams_.size(); ++index) {
        retire_stream(*gpu_, streams_[index], pool_, keys_);
    }
}

void Model::step() {
    static constexpr std::pair<void (Model::*)(), size_t> weights[]{{&Model::allocate, 340},
                                                                    {&Model::free_any, 300},
                                                                    {&Model::use, 100},
                                                                    {&Model::record, 30},
                                                                    {&Model::reallocate, 15},
                                                                    {&Model::misuse, 40},
                                                                    {&Model::query, 80},
                                                                    {&Model::run_stream, 60},
                                                                    {&Model::replace_stream, 10},
                                                                    {&Model::release_stream, 10},
                                                                    {&Model::trim, 8},
                                                                    {&Model::check_data, 6},
                                                                    {&Model::reset, 1}};
    size_t draw = below(1000);
    const auto *choice = weights;
    for (; draw >= choice->second; ++choice) draw -= choice->second;
    auto action = blocks_.empty() ? &Model::allocate : choice->first;
    if (blocks_.size() >= most_blocks) action = &Model::free_any;
    if (below(40) == 0) {
        on_another_thread([&] { (this->*action)(); });
    } else {
        (this->*action)();
    }
    check_stats();
    EXPECT_STREQ(broken_invariant_of(pool_.get()), nullptr);
}

void Model::finish() {
    while (!blocks_.empty()) free_any();
    check_data();
    const size_t limit_bytes = pool_.stats().limit_bytes;
    if (limit_bytes != SIZE_MAX) require(cistern_free(pool_.alloc(limit_bytes)));
    EXPECT_EQ(pool_.held_after_trim(), 0U);
}

void Model::allocate() {
    const size_t size = any_size();
    const size_t alignment = below(8) == 0 ? size_t{1} << below(21) : 0;
    const size_t form = below(10);
    void *stream = any_stream();
    void *ptr = nullptr;
    if (!granted(size, form == 0 ? cistern_alloc_zeroed(pool_.get(), size, alignment, &ptr)
                       : form < 4
                           ? cistern_alloc(pool_.get(), size, alignment, &ptr)
                           : cistern_alloc_async(pool_.get(), size, alignment, stream, &ptr))) {
        return;
    }
    Block &block = admit(ptr, size, alignment);
    if (form == 0) block.tag = 0;
    if (form >= 4) block.user = stream;
    if (form == 0 || below(6) == 0) return;
    if (!block.user) block.user = stream;
    write(*blocks_.find(static_cast<char *>(ptr)), static_cast<uint8_t>(1 + below(254)));
}

void Model::reallocate() {
    auto &[old_ptr, old_block] = any_block();
    if (old_block.spent) return;
    wait_for(old_block);
    const Block before = old_block;
    const size_t size = any_size();
    void *ptr = old_ptr;
    if (!granted(size, cistern_realloc(pool_.get(), size, 0, &ptr))) return;
    forget(old_ptr);
    admit(ptr, size, 0);
    if (before.tag) {
        EXPECT_TRUE(holds(ptr, std::min(size, before.size), *before.tag));
    }
}

void Model::use() {
    Entry &entry = any_block();
    if (entry.second.spent) return;
    if (!entry.second.user) entry.second.user = any_stream();
    sample(entry);
    write(entry, static_cast<uint8_t>(1 + below(254)));
}

// Sometimes the stream that matters, ahead of work still to come; otherwise one that does not.
void Model::record() {
    auto &[ptr, block] = any_block();
    void *stream = any_stream();
    EXPECT_OK(cistern_record_stream(ptr + below(block.size), stream));
    if (block.user == stream) block.recorded = true;
}

void Model::free_any() {
    free_block(any_block());
}

void Model::misuse() {
    char *address = any_address();
    if (blocks_.contains(address) || address == samples_) return;
    EXPECT_FAILS(below(2) == 0 ? cistern_free(address) : cistern_free_async(address, any_stream()),
                 CISTERN_UNKNOWN_POINTER);
}

void Model::query() {
    const char *address = any_address();
    if (address >= samples_ && address < samples_ + sample_capacity) return;
    const Entry *expected = block_around(address);
    ASSERT_EQ(is_live(address), expected != nullptr);
    if (expected == nullptr) return;
    const cistern_block_info info = block_at(address);
    EXPECT_EQ(info.base, expected->first);
    EXPECT_EQ(info.size, expected->second.size);
    EXPECT_EQ(info.pool, pool_.get());
}

void Model::replace_stream() {
    if (gpu_ == nullptr) return;
    void *&stream = streams_[1 + below(streams_.size() - 1)];
    for (auto next = blocks_.begin(); next != blocks_.end();) {
        Entry &entry = *next++;
        if (entry.second.user != stream) continue;
        entry.second.has_work &&below(4) == 0 ? hand_to_pool(entry) : free_block(entry);
    }
    retire_stream(*gpu_, stream, pool_, keys_);
    stream = gpu_->create_stream();
}

// After a release the pool may know nothing of the stream, so later work is recorded anew.
void Model::release_stream() {
    void *stream = any_stream();
    EXPECT_OK(cistern_stream_release(pool_.get(), stream));
    for (auto &[ptr, block] : blocks_) block.recorded = block.recorded && block.user != stream;
}

void Model::run_stream() {
    if (gpu_ != nullptr) gpu_->synchronize(any_stream());
}

void Model::trim() {
    const size_t held_bytes = pool_.stats().held_bytes;
    EXPECT_LE(pool_.held_after_trim(below(2) * below(held_bytes + 1)), held_bytes);
}

void Model::reset() {
    for (Entry &entry : blocks_) hand_to_pool(entry);
    EXPECT_OK(cistern_pool_reset(pool_.get()));
    while (!blocks_.empty()) forget(blocks_.begin()->first);
}

void Model::check_data() {
    if (gpu_ != nullptr) {
        for (size_t count = 0; count < streams_.size(); ++count) run_stream();
        gpu_->synchronize_device();
        ASSERT_EQ(gpu_->violations(), std::vector<std::string>{});
        const size_t other_bytes = sample_pool_.stats().held_bytes;
        EXPECT_EQ(gpu_->simulation()->resources().bytes, pool_.stats().held_bytes + other_bytes);
    }
    ASSERT_TRUE(expected_samples_ == std::string_view(samples_, expected_samples_.size()))
        << "an owner read what another one wrote";
    expected_samples_.clear();
    for (const auto &[ptr, block] : blocks_) {
        if (!block.tag) continue;
        ASSERT_TRUE(holds(ptr, block.size, *block.tag));
    }
}

void Model::check_stats() {
    const cistern_stats stats = pool_.stats();
    EXPECT_EQ(stats.live_blocks, blocks_.size());
    EXPECT_EQ(stats.live_bytes, live_bytes_);
    EXPECT_GE(stats.held_bytes, live_bytes_);
    EXPECT_GE(stats.peak_held_bytes, std::max(stats.held_bytes, peak_held_bytes_));
    EXPECT_LE(stats.peak_held_bytes, stats.limit_bytes);
    peak_held_bytes_ = stats.peak_held_bytes;
}

bool Model::granted(size_t size, cistern_status status) {
    const size_t limit_bytes = pool_.stats().limit_bytes;
    const bool may_refuse = size > limit_bytes || (limit_bytes != SIZE_MAX && !blocks_.empty());
    if (status == CISTERN_OUT_OF_MEMORY && may_refuse) return false;
    require(status);
    return true;
}

Model::Block &Model::admit(void *ptr, size_t size, size_t alignment) {
    auto *start = static_cast<char *>(ptr);
    const size_t usable = block_at(ptr).size;
    const auto next = blocks_.lower_bound(start);
    EXPECT_GE(usable, size);
    EXPECT_EQ(address_of(ptr) % std::max<size_t>(alignment, gpu_ == nullptr ? 16 : 256), 0U);
    if (block_around(start) != nullptr || (next != blocks_.end() && next->first < start + usable)) {
        throw std::runtime_error("a new block overlaps a live one");
    }
    live_bytes_ += usable;
    Block &block = blocks_[start];
    block.size = usable;
    return block;
}

void Model::forget(char *ptr) {
    live_bytes_ -= blocks_.at(ptr).size;
    blocks_.erase(ptr);
    freed_.push_back(ptr);
}

// Programs repeat sizes, and reuse is what is under test, so many draws come from a few.
size_t Model::any_size() {
    static constexpr size_t favourites[]{48, 1024, 20 * kib, 64 * kib, 96 * kib, 512 * kib};
    if (below(2) == 0) return favourites[below(std::size(favourites))];
    return 1 + below(below(100) == 0 ? 5 * mib : size_t{2} << below(19));
}

Model::Entry &Model::any_block() {
    return *std::next(blocks_.begin(), static_cast<ptrdiff_t>(below(blocks_.size())));
}

// In, or just outside, a live block or one that was freed lately.
char *Model::any_address() {
    if (!freed_.empty() && below(2) == 0) {
        return freed_[freed_.size() - 1 - below(std::min<size_t>(freed_.size(), 20))];
    }
    const auto &[ptr, block] = any_block();
    char *const choices[]{ptr - 1, ptr + 16, ptr + below(block.size), ptr + block.size};
    return choices[below(std::size(choices))];
}

const Model::Entry *Model::block_around(const char *address) const {
    auto next = blocks_.upper_bound(const_cast<char *>(address));
    if (next == blocks_.begin()) return nullptr;
    --next;
    return address < next->first + next->second.size ? &*next : nullptr;
}

}  // namespace cistern::test
