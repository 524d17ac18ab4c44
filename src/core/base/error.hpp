#pragma once

#include <cistern/status.h>

#include <array>
#include <exception>
#include <new>
#include <string>

#include "src/support/immovable.hpp"
#include "src/support/try.hpp"

namespace cistern::core {

// Sets this thread's message and returns status. The arguments may include the old message.
[[gnu::cold, gnu::format(printf, 2, 3)]] cistern_status fail(cistern_status status,
                                                             const char *format, ...);

// The same with nothing to format. literal must last for ever.
cistern_status fail_with(cistern_status status, const char *literal);

[[gnu::cold]] cistern_status fail_null(const char *function, const char *argument);

// Puts this thread's message back at the end of a scope whose calls may overwrite it.
class KeptMessage : support::Immovable {
public:
    KeptMessage();
    ~KeptMessage();

private:
    std::array<char, 1024> text_;
};

// Slow paths report failure by throwing this. It never crosses the ABI: see guarded.
struct Error {
    cistern_status status;
    std::string message;
};

// Throws this thread's message.
[[noreturn]] void raise(cistern_status status);

inline void check(cistern_status status) {
    if (status != CISTERN_OK) [[unlikely]]
        raise(status);
}

template <typename Body>
cistern_status guarded(Body &&body) {
    try {
        body();
        return CISTERN_OK;
    } catch (const Error &error) {
        return fail(error.status, "%s", error.message.c_str());
    } catch (const std::bad_alloc &) {
        return fail_with(CISTERN_OUT_OF_MEMORY, "the host has no memory left for bookkeeping");
    } catch (const std::exception &error) {
        return fail(CISTERN_DRIVER_ERROR, "unexpected exception: %s", error.what());
    }
}

// For a body whose messages word only the cause.
template <typename Body>
cistern_status guarded_as(const char *function, Body &&body) {
    const cistern_status status = guarded(body);
    return status == CISTERN_OK ? status : fail(status, "%s: %s", function, cistern_last_error());
}

}  // namespace cistern::core
