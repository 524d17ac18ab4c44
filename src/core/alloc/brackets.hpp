// The streams with a bracket open, on any pool. Asking the driver whether a stream is being
// captured protects nobody from a capture that another thread is about to begin, so pools ask here
// too.
#pragma once

#include <cistern/pool.h>

#include "src/support/immovable.hpp"

namespace cistern::core {

struct StreamEntry {
    void *stream = nullptr;
    StreamEntry *previous = nullptr;
    StreamEntry *next = nullptr;
};

// Returns once no pool is borrowing the stream or the default one, and none can until the bracket
// ends.
void start_bracket(StreamEntry &bracket);
void finish_bracket(StreamEntry &bracket);

// While it lives, this thread may borrow the stream whatever brackets it has. A pool that opens a
// second one must still learn which of its memory the stream is done with.
class StreamInHand : support::Immovable {
public:
    explicit StreamInHand(void *stream);
    ~StreamInHand();

private:
    void *before_;
};

// See cistern_services.
cistern_status borrow_stream(const cistern_pool *owner, void *stream,
                             cistern_status (*use)(void *data), void *data);

// In a forked child.
void forget_borrowers();

}  // namespace cistern::core
