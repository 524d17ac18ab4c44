#include "src/core/base/error.hpp"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>

namespace cistern::core {
namespace {

using Message = std::array<char, 1024>;

constinit thread_local Message formatted{};
constinit thread_local const char *last_error = "no error";

}  // namespace

cistern_status fail(cistern_status status, const char *format, ...) {
    Message message{};
    va_list arguments;
    va_start(arguments, format);
    (void)std::vsnprintf(message.data(), message.size(), format, arguments);
    va_end(arguments);
    formatted = message;
    return fail_with(status, formatted.data());
}

cistern_status fail_with(cistern_status status, const char *literal) {
    last_error = literal;
    return status;
}

cistern_status fail_null(const char *function, const char *argument) {
    return fail(CISTERN_INVALID_ARGUMENT, "%s: %s is NULL", function, argument);
}

// NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): it is written as far as it is read.
KeptMessage::KeptMessage() {
    text_[std::string_view{cistern_last_error()}.copy(text_.data(), text_.size() - 1)] = '\0';
}

KeptMessage::~KeptMessage() {
    if (std::strcmp(text_.data(), cistern_last_error()) != 0) fail(CISTERN_OK, "%s", text_.data());
}

void raise(cistern_status status) {
    throw Error{status, cistern_last_error()};
}

}  // namespace cistern::core

const char *cistern_last_error() {
    return cistern::core::last_error;
}

const char *cistern_status_name(cistern_status status) {
    static constexpr std::array names{"CISTERN_OK",
                                      "CISTERN_INVALID_ARGUMENT",
                                      "CISTERN_OUT_OF_MEMORY",
                                      "CISTERN_UNKNOWN_POINTER",
                                      "CISTERN_UNSUPPORTED",
                                      "CISTERN_UNAVAILABLE",
                                      "CISTERN_BUSY",
                                      "CISTERN_STALE",
                                      "CISTERN_VERSION_MISMATCH",
                                      "CISTERN_DRIVER_ERROR",
                                      "CISTERN_IO_ERROR",
                                      "CISTERN_CORRUPTED"};
    const auto index = static_cast<size_t>(status);
    return index < names.size() ? names[index] : "unknown status";
}
