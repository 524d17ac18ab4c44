// Wording the kernel's refusals.
#pragma once

#include <array>
#include <cistern/plugin/kit.hpp>
#include <cstring>

#include "src/support/immovable.hpp"

namespace cistern::os {

class ErrorText : support::Immovable {
public:
    explicit ErrorText(int error) : text_{strerror_r(error, buffer_.data(), buffer_.size())} {}

    [[nodiscard]] const char *c_str() const { return text_; }

private:
    std::array<char, 128> buffer_{};
    const char *text_;
};

// A file that grew to this size would raise a signal.
bool is_over_file_limit(size_t size);

// CISTERN_OK, or a failure worded from errno.
cistern_status outcome(const cistern_services &services, bool succeeded, const char *action,
                       size_t size);

}  // namespace cistern::os
