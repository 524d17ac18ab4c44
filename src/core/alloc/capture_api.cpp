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
        auto made = std::make_unique<cistern_capture>(cistern_capture{*pool, nullptr, true, {}});
        if (is_present(pool->captures)) {
            const StreamInHand in_hand{stream};
            check(pool->captures.begin(pool->state, stream, &made->state));
            made->bracket.stream = stream;
        }
        if (made->bracket.stream != nullptr) start_bracket(made->bracket);
        ++pool->brackets.unreleased;
        ++pool->brackets.open;
        *capture = made.release();
    });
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
