#include "providers/os/mapped_file.hpp"

#include <cstring>

#include "providers/os/paging.hpp"
#include "src/support/try.hpp"

namespace cistern::os {

MappedFile::~MappedFile() {
    if (is_open()) close();
    if (is_chosen()) services_.bookkeeping_free(name_, std::strlen(name_) + 1);
}

cistern_status MappedFile::choose(const char *name, bool is_shared_memory, size_t size) {
    const size_t name_bytes = std::strlen(name) + 1;
    name_ = static_cast<char *>(services_.bookkeeping_alloc(name_bytes));
    if (name_ == nullptr) return CISTERN_OUT_OF_MEMORY;
    std::memcpy(name_, name, name_bytes);
    is_shared_memory_ = is_shared_memory;
    size_ = size;
    return size == 0 ? commit() : choose_size(name, true, 0, size_);
}

cistern_status MappedFile::commit() {
    if (!is_chosen() || extents_.size() != 0) return CISTERN_OK;
    CISTERN_TRY(open_chosen());
    size_ = extents_.size();
    return CISTERN_OK;
}

cistern_status MappedFile::take(size_t size, void **ptr) {
    CISTERN_TRY(commit());
    return take_part(size, ptr);
}

cistern_status MappedFile::choose_size(const char *name, bool is_regular, size_t old_size,
                                       size_t &size) const {
    if (!is_regular)
        return services_.fail(CISTERN_INVALID_ARGUMENT, "\"%s\" is not a regular file", name);
    size = kit::align_down(size == 0 ? old_size : size, system_page_bytes());
    if (size != 0) return CISTERN_OK;
    return services_.fail(CISTERN_INVALID_ARGUMENT,
                          "\"%s\" needs a size of at least one page, as in size=1GiB", name);
}

cistern_status MappedFile::refuse_absent(const char *name) const {
    return services_.fail(CISTERN_INVALID_ARGUMENT,
                          "\"%s\" does not exist; to create it, give a size, as in size=1GiB",
                          name);
}

cistern_status MappedFile::refuse_taken() const {
    return services_.fail(CISTERN_BUSY,
                          "another pool has the file; share its blocks with cistern_ipc_export");
}

}  // namespace cistern::os
