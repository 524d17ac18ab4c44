#include "src/core/alloc/brackets.hpp"

#include <utility>

#include "src/core/base/locks.hpp"
#include "src/core/pool/pool.hpp"
#include "src/support/list.hpp"

namespace cistern::core {
namespace {

// Both are guarded by locks::tables.
constinit support::List<StreamEntry> bracketed_streams;
constinit support::List<StreamEntry> borrowed_streams;

constinit thread_local void *stream_in_hand = nullptr;  // the null stream never has a bracket

bool is_listed(const support::List<StreamEntry> &list, const void *stream) {
    const StreamEntry *entry = list.first();
    while (entry != nullptr && entry->stream != stream) entry = entry->next;
    return entry != nullptr;
}

// Any bracketed stream may be one that synchronises with the default stream.
bool is_off_limits(const void *stream) {
    if (stream == nullptr) return !bracketed_streams.empty();
    return stream != stream_in_hand && is_listed(bracketed_streams, stream);
}

}  // namespace

void start_bracket(StreamEntry &bracket) {
    {
        const std::lock_guard lock{locks::tables};
        bracketed_streams.push(&bracket);
    }
    kit::wait_until([&] {
        const std::lock_guard lock{locks::tables};
        return !is_listed(borrowed_streams, bracket.stream) &&
               !is_listed(borrowed_streams, nullptr);
    });
}

void finish_bracket(StreamEntry &bracket) {
    const std::lock_guard lock{locks::tables};
    bracketed_streams.remove(&bracket);
}

StreamInHand::StreamInHand(void *stream) : before_{std::exchange(stream_in_hand, stream)} {}

StreamInHand::~StreamInHand() {
    stream_in_hand = before_;
}

cistern_status borrow_stream(const cistern_pool *owner, void *stream,
                             cistern_status (*use)(void *data), void *data) {
    StreamEntry loan{stream};
    std::unique_lock lock{locks::tables};
    if (is_off_limits(stream)) {
        lock.unlock();
        return fail(CISTERN_UNSUPPORTED,
                    "%s: a capture keeps the pool from the stream %p; end it first",
                    owner->provider->name.c_str(), stream);
    }
    borrowed_streams.push(&loan);
    lock.unlock();
    const cistern_status status = use(data);
    lock.lock();
    borrowed_streams.remove(&loan);
    return status;
}

void forget_borrowers() {
    borrowed_streams = {};
}

}  // namespace cistern::core
