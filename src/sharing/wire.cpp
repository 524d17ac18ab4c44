#include "src/sharing/wire.hpp"

#include <cerrno>
#include <cinttypes>
#include <system_error>

#include "src/platform/identity.hpp"

namespace cistern::sharing {

std::string socket_name(const Token &endpoint) {
    std::array<char, 48> name{};
    (void)std::snprintf(name.data(), name.size(), "cistern-%016" PRIx64 "%016" PRIx64, endpoint[0],
                        endpoint[1]);
    return name.data();
}

void check_system(int error, const char *what) {
    if (error == 0) return;
    const bool lacks_descriptors = error == EMFILE || error == ENFILE || error == ETOOMANYREFS;
    const char *remedy = error == EFBIG ? "; raise ulimit -f" : "";
    throw core::Error{
        lacks_descriptors || error == ENOMEM ? CISTERN_OUT_OF_MEMORY : CISTERN_IO_ERROR,
        std::string{"cannot "} + what + ": " + std::generic_category().message(error) +
            (lacks_descriptors ? "; raise ulimit -n" : remedy)};
}

Token random_token() {
    Token token{};
    check_system(platform::fill_randomly(token.data(), sizeof token), "get random bytes");
    return token;
}

void refuse_freed_block() {
    throw core::Error{CISTERN_STALE, "the handle's block has been freed"};
}

void refuse_gone_exporter() {
    throw core::Error{CISTERN_STALE, "the handle's process has ended, or has closed its pool"};
}

}  // namespace cistern::sharing
