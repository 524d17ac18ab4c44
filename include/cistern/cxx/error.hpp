// Statuses as exceptions.
#ifndef CISTERN_CXX_ERROR_HPP
#define CISTERN_CXX_ERROR_HPP

#include <cistern/status.h>

#include <new>
#include <stdexcept>

namespace CISTERN_MODULES_OWN cistern {

// Every exception of Cistern's is this, and also one of the standard ones.
class Error {
public:
    Error(cistern_status status, const char *message) : status_{status}, message_{message} {}
    virtual ~Error() = default;

    [[nodiscard]] cistern_status status() const noexcept { return status_; }
    [[nodiscard]] const char *message() const noexcept { return message_.what(); }

private:
    cistern_status status_;
    std::runtime_error message_;  // it can be copied without throwing
};

class OutOfMemory : public std::bad_alloc, public Error {
public:
    explicit OutOfMemory(const char *text) : Error{CISTERN_OUT_OF_MEMORY, text} {}
    [[nodiscard]] const char *what() const noexcept override { return message(); }
};

// CISTERN_INVALID_ARGUMENT or CISTERN_UNKNOWN_POINTER.
class InvalidArgument : public std::invalid_argument, public Error {
public:
    explicit InvalidArgument(const char *text, cistern_status code = CISTERN_INVALID_ARGUMENT)
        : invalid_argument{text}, Error{code, text} {}
};

// Any other status.
class RuntimeError : public std::runtime_error, public Error {
public:
    RuntimeError(const char *text, cistern_status code) : runtime_error{text}, Error{code, text} {}
};

// Throws unless a call of the C API has succeeded.
inline void throw_on_error(cistern_status status) {
    if (status == CISTERN_OK) return;
    if (status == CISTERN_OUT_OF_MEMORY) throw OutOfMemory{cistern_last_error()};
    if (status == CISTERN_INVALID_ARGUMENT || status == CISTERN_UNKNOWN_POINTER)
        throw InvalidArgument{cistern_last_error(), status};
    throw RuntimeError{cistern_last_error(), status};
}

}  // namespace cistern

#endif
