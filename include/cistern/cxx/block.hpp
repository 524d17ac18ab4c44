// What can be done with any live block, given an address in it.
#ifndef CISTERN_CXX_BLOCK_HPP
#define CISTERN_CXX_BLOCK_HPP

#include <cistern/cistern.h>

#include <array>
#include <cistern/cxx/error.hpp>
#include <string>

namespace CISTERN_MODULES_OWN cistern {

// Plain bytes, to send in any way.
using IpcHandle = cistern_ipc_handle;

inline void set_label(const void *block, const std::string &label) {
    throw_on_error(cistern_block_set_label(block, label.c_str()));
}

[[nodiscard]] inline std::string label_of(const void *block) {
    std::array<char, CISTERN_LABEL_BYTES> label{};
    throw_on_error(cistern_block_get_label(block, label.data()));
    return label.data();
}

// Its pool must be shareable.
[[nodiscard]] inline IpcHandle ipc_handle_of(const void *block) {
    IpcHandle handle{};
    throw_on_error(cistern_ipc_export(block, &handle));
    return handle;
}

}  // namespace cistern

#endif
