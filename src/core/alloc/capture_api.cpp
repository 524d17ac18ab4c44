#include <cistern/capture.h>

#include <utility>

#include "src/core/alloc/brackets.hpp"
#include "src/core/pool/pool.hpp"

struct cistern_capture {
    cistern_pool &pool;
    void *state;  // null if the pool has no captures
    bool is_open;
    cistern::core::StreamEntry bracket;  // its stream is null if the pool has no captures
};

using namespace cistern::core;

namespace {

template <typename TellPool>
cistern_status open_bracket(cistern_capture &capture, void *stream, TellPool tell_pool) {
    if (is_present(capture.pool.captures)) {
        const StreamInHand in_hand{stream};
        CISTERN_TRY(tell_pool());
        capture.bracket.stream = stream;
    }
    if (capture.bracket.stream != nullptr) start_bracket(capture.bracket);
    capture.is_open = true;
    ++capture.pool.brackets.open;
    return CISTERN_OK;
}

}  // namespace

cistern_status cistern_capture_begin(cistern_pool *pool, void *stream, cistern_capture **capture) {
    if (capture == nullptr) return fail_null(__func__, "capture");
    *capture = nullptr;
    CISTERN_TRY(check_usable(pool, __func__));
    CISTERN_TRY(pool->access.admit_alloc(__func__));
    if (!is_present(pool->captures) && is_present(pool->provider->streams)) {
        return fail(CISTERN_UNSUPPORTED,
                    "%s: this pool cannot keep memory for a graph; use pool=%s, or allocate "
                    "before the capture and free after it",
                    pool->provider->name.c_str(), cistern::assembly::default_pool.name);
    }
    return guarded([&] {
        auto made = std::make_unique<cistern_capture>(cistern_capture{*pool, nullptr, false, {}});
        check(open_bracket(*made, stream, [&] {
            return pool->captures.begin(pool->state, stream, &made->state);
        }));
        ++pool->brackets.unreleased;
        *capture = made.release();
    });
}

cistern_status cistern_capture_resume(cistern_capture *capture, void *stream) {
    if (capture == nullptr) return fail_null(__func__, "capture");
    cistern_pool &pool = capture->pool;
    CISTERN_TRY(check_usable(&pool, __func__));
    CISTERN_TRY(pool.access.admit_alloc(__func__));
    if (capture->is_open)
        return fail(CISTERN_INVALID_ARGUMENT, "%s: the capture is open; end it first", __func__);
    if (is_present(pool.captures) && pool.captures.resume == nullptr) {
        return fail(CISTERN_UNSUPPORTED,
                    "%s: this kind of pool keeps each graph's memory apart; use pool=%s", __func__,
                    cistern::assembly::default_pool.name);
    }
    return open_bracket(*capture, stream,
                        [&] { return pool.captures.resume(pool.state, capture->state, stream); });
}

cistern_status cistern_capture_end(cistern_capture *capture) {
    if (capture == nullptr) return fail_null(__func__, "capture");
    cistern_pool &pool = capture->pool;
    if (!std::exchange(capture->is_open, false))
        return fail(CISTERN_INVALID_ARGUMENT, "%s: the capture has ended already", __func__);
    --pool.brackets.open;
    if (capture->bracket.stream != nullptr) finish_bracket(capture->bracket);
    if (capture->state != nullptr && pool.mode != PoolMode::inherited &&
        pool.mode != PoolMode::closed)
        pool.captures.end(pool.state, capture->state);
    return CISTERN_OK;
}

void cistern_capture_release(cistern_capture *capture) {
    if (capture == nullptr) return;
    if (capture->is_open) cistern_capture_end(capture);
    cistern_pool &pool = capture->pool;
    // Only a pool that came through a fork can have closed.
    if (capture->state != nullptr && pool.mode != PoolMode::inherited &&
        pool.mode != PoolMode::closed)
        pool.captures.release(pool.state, capture->state);
    --pool.brackets.unreleased;
    delete capture;
}
