// What the calls on a whole pool have in common. All of it throws Error.
#pragma once

#include "src/core/pool/pool.hpp"
#include "src/support/immovable.hpp"

namespace cistern::migration {

// A call's own keys, and threads.
class Options {
public:
    Options(const char *text, core::Keys keys);

    [[nodiscard]] const char *text(const char *key) const {
        return core::option_text(&options_, key);
    }
    [[nodiscard]] uint64_t number(const char *key) const {
        return core::option_number(&options_, key);
    }
    [[nodiscard]] size_t threads() const;

private:
    cistern_options options_;
};

// For as long as it lasts, this thread has the pool to itself.
class Operation : support::Immovable {
public:
    explicit Operation(cistern_pool &pool, core::Callers callers = core::Callers::fail);
    ~Operation();

    void require_running() const;
    // Refuses if the program or another process needs the pages to stay. If not, none can come to.
    void claim_pages();
    // Once nothing can fail any more. Exported handles go stale.
    void give_up_pages();
    void wait_for_work() const;
    // List the blocks after it: a free that set out earlier may still land, and its pages then go.
    void trim() const;

private:
    cistern_pool &pool_;
    bool has_claim_ = false;
};

}  // namespace cistern::migration
