#include "src/cli/check/trial.hpp"

#include <random>
#include <utility>

namespace cistern::cli {
namespace {

constexpr size_t ample_bytes = 256 * mib;
// In less room than this a sound pool may run out, by its rounding or its caches.
constexpr size_t scarce_bytes = 32 * mib;

}  // namespace

Trial::Trial(const Subject &tried) : subject{tried}, room_bytes_{tried.room_bytes} {
    if (subject.witness == nullptr) reopen();
    if (room_bytes_ == 0) find_room();
    reaches_contents_ =
        subject.kind != CISTERN_MEMORY_DEVICE ||
        cistern_provider_supports(provider(), CISTERN_FEATURE_TRANSFERS) == CISTERN_OK;
}

void Trial::find_room() {
    cistern_provider *const gauge = subject.witness == nullptr ? provider() : subject.witness;
    const size_t unit = describe(gauge).granularity_bytes;
    const std::optional<size_t> available = available_bytes(gauge);
    // Half of what is free is left to the machine's other users.
    const size_t spare = available ? *available / 2 : std::max(scarce_bytes, 4 * unit);
    const size_t most = std::min(spare, subject.limit_bytes) / unit * unit;
    if (most == 0) skip("only " + size_text(available.value_or(0)) + " of memory is free");
    // A driver may promise managed or pinned memory that does not exist, so it is never asked.
    if (subject.witness != nullptr) reopen(limit_ = most);
    room_bytes_ = std::min(most, std::max(ample_bytes, 8 * unit));
    if (available) return;
    // A provider that cannot tell what is free may still have little, such as one fixed buffer.
    void *block = nullptr;
    while (room_bytes_ > 4 * kib &&
           cistern_alloc(pool_, room_bytes_, 0, &block) == CISTERN_OUT_OF_MEMORY)
        room_bytes_ /= 2;
    release(block);
    reopen();
}

void Trial::run(void (*check)(Trial &)) {
    Verdict verdict = attempt([&] { check(*this); });
    if (verdict.result != Result::failed) close();
    if (verdict.result == Result::passed) verdict.detail = remark_;
    throw Verdict{verdict};
}

void Trial::remark_unless(bool holds, const std::string &remark) {
    if (!holds && remark_.empty()) remark_ = "but " + remark;
}

void Trial::under_limit(size_t limit, const Steps &steps) {
    if (limit > std::min(room_bytes_, scarce_bytes) || limit < info().granularity_bytes) return;
    reopen(limit);
    const Verdict verdict = attempt(steps);
    if (verdict.result == Result::failed) fail(verdict.detail);
    remark_unless(verdict.result == Result::passed, "it had " + verdict.detail);
}

void Trial::close() {
    for (const auto &[number, made] : streams_) synchronize(made);
    for (const auto &[number, made] : std::exchange(streams_, {})) {
        if (made != subject.default_stream)
            must(cistern_stream_destroy(pool_, made), "destroy a stream");
    }
    while (!blocks_.empty()) release(*blocks_.begin());
    must(cistern_pool_close(std::exchange(neighbour_, nullptr)), "close a second pool");
    must(cistern_pool_close(std::exchange(pool_, nullptr)), "close the pool");
}

void Trial::reopen(std::optional<size_t> limit) {
    close();
    if (!limit) limit = limit_;
    must(cistern_pool_open(fresh_spec(subject.spec, limit).c_str(), &pool_), "open another pool");
    expect(stats().limit_bytes == limit.value_or(subject.limit_bytes), "the limit is misreported");
}

cistern_pool *Trial::open_neighbour(const std::string &spec) {
    must(cistern_pool_close(std::exchange(neighbour_, nullptr)), "close a second pool");
    must(cistern_pool_open(fresh_spec(spec).c_str(), &neighbour_), "open a second pool");
    return neighbour_;
}

void Trial::needs(cistern_feature feature) const {
    must_or_skip(cistern_provider_supports(provider(), feature), "ask for a feature");
}

void Trial::needs_room(size_t bytes) const {
    if (bytes > room_bytes_) skip("too little room: it needs " + size_text(bytes));
}

void Trial::needs_contents() const {
    if (!reaches_contents_) needs(CISTERN_FEATURE_TRANSFERS);
}

void Trial::must_allocate(cistern_status status, size_t size) const {
    if (status == CISTERN_OK) return;
    const std::string message = cistern_last_error();
    // Someone else may have taken the memory since the check began.
    if (status == CISTERN_OUT_OF_MEMORY &&
        (room_bytes_ < scarce_bytes || stats().limit_bytes <= scarce_bytes ||
         available_bytes(provider()).value_or(SIZE_MAX) < room_bytes_)) {
        skip("too little room: " + message);
    }
    fail(formatted("cannot allocate %zu bytes: %s (%s)", size, message.c_str(),
                   cistern_status_name(status)));
}

char *Trial::adopt(void *block) {
    expect(block != nullptr, "an allocation succeeded with a null pointer");
    expect(blocks_.insert(block).second, "two live blocks overlap at %p", block);
    return static_cast<char *>(block);
}

Blocks Trial::adopt(Blocks blocks) {
    for (char *block : blocks) adopt(block);
    return blocks;
}

char *Trial::alloc_in(cistern_pool *pool, size_t size, size_t alignment) {
    void *block = nullptr;
    must_allocate(cistern_alloc(pool, size, alignment, &block), size);
    return adopt(block);
}

char *Trial::alloc_on(void *stream, size_t size) {
    void *block = nullptr;
    must_allocate(cistern_alloc_async(pool_, size, 0, stream, &block), size);
    return adopt(block);
}

char *Trial::alloc_painted(size_t size, uint64_t seed, cistern_pool *pool) {
    char *block = alloc_in(pool == nullptr ? pool_ : pool, size);
    paint(block, size, seed);
    return block;
}

Blocks Trial::alloc_many(size_t count, size_t size) {
    Blocks blocks(count);
    for (char *&block : blocks) block = alloc(size);
    return blocks;
}

Blocks Trial::exhaust(size_t size) const {
    const size_t limit = stats().limit_bytes;
    Blocks blocks;
    for (void *block = nullptr;; blocks.push_back(static_cast<char *>(block))) {
        expect(blocks.size() <= limit / size,
               "the pool gave %zu blocks of %zu bytes under a limit of %zu", blocks.size(), size,
               limit);
        const cistern_status status = cistern_alloc(pool_, size, 0, &block);
        if (status == CISTERN_OUT_OF_MEMORY) return blocks;
        must_allocate(status, size);
    }
}

void Trial::release(void *block) {
    must(cistern_free(block), "free a block");
    forget(block);
}

void Trial::release(const Blocks &blocks) {
    for (char *block : blocks) release(block);
}

void Trial::release_on(void *stream, void *block) {
    must(cistern_free_async(block, stream), "free a block on a stream");
    forget(block);
}

void Trial::expect_live(size_t blocks, size_t bytes) const {
    const cistern_stats now = stats();
    expect(now.live_blocks == blocks && now.live_bytes == bytes,
           "the pool counts %zu bytes in %zu blocks, but %zu in %zu are live", now.live_bytes,
           now.live_blocks, bytes, blocks);
    expect(now.held_bytes >= bytes,
           "%zu bytes are live but only %zu held; a pool must take its memory through the services",
           bytes, now.held_bytes);
}

size_t Trial::trim(size_t keep_bytes) const {
    must(cistern_pool_trim(pool_, keep_bytes), "trim the pool");
    return stats().held_bytes;
}

void Trial::trim_all() {
    expect_live(0, 0);
    const size_t held_bytes = trim();
    remark_unless(held_bytes == 0, "a trim left " + size_text(held_bytes) + " in an empty pool");
}

void *Trial::stream(size_t number) {
    if (streams_.contains(number)) return streams_[number];
    void *made = subject.default_stream;
    if (number != 0 || cistern_stream_synchronize(pool_, made) != CISTERN_OK)
        must(cistern_stream_create(pool_, &made), "create a stream");
    return streams_[number] = made;
}

void Trial::synchronize(void *stream) const {
    must(cistern_stream_synchronize(pool_, stream), "wait for a stream");
}

void Trial::paint(void *block, size_t size, uint64_t seed) const {
    if (!reaches_contents_) return;
    must(cistern_copy(block, pattern(size, seed).data(), size), "write to a block");
}

void Trial::expect_paint(const void *block, size_t size, uint64_t seed, const char *when) const {
    if (!reaches_contents_) return;
    expect_bytes(block, pattern(size, seed), std::string{"a block lost its data "} + when);
}

cistern_block_info block_at(const void *ptr) {
    cistern_block_info block{sizeof block};
    const cistern_status status = cistern_query(ptr, &block);
    if (status == CISTERN_UNKNOWN_POINTER) return {};
    must(status, "query an address");
    return block;
}

size_t usable_size(const void *block) {
    const size_t size = block_at(block).size;
    expect(size != 0, "a query does not know the live block at %p", block);
    return size;
}

// Noise is slow to make, so it repeats. Its period is a prime, so a page that is mapped twice
// shows.
std::string pattern(size_t size, uint64_t seed) {
    static const std::string period = [] {
        std::minstd_rand random{1};
        std::string bytes(65'521, '\0');
        for (char &byte : bytes) byte = static_cast<char>(random() % 255 + 1);
        return bytes;
    }();
    std::string bytes = period.substr(seed * 40'503 % period.size(), size);
    bytes.reserve(size);
    while (bytes.size() < size) bytes.append(period, 0, size - bytes.size());
    return bytes;
}

void expect_bytes(const void *ptr, const std::string &expected, const std::string &cause) {
    std::string found(expected.size(), '?');
    must(cistern_copy(found.data(), ptr, found.size()), "read a block");
    if (found == expected) return;
    const auto [wrong, right] = std::mismatch(found.begin(), found.end(), expected.begin());
    fail(formatted("%s: byte %td of %zu at %p is 0x%02x, not 0x%02x", cause.c_str(),
                   wrong - found.begin(), found.size(), ptr, *wrong & 0xff, *right & 0xff));
}

}  // namespace cistern::cli
