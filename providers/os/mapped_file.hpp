// A file that is mapped whole, and handed out in parts. It is never shortened or wiped.
#pragma once

#include "providers/os/extents.hpp"
#include "src/support/immovable.hpp"

namespace cistern::os {

class MappedFile : support::Immovable {
public:
    explicit MappedFile(const cistern_services &services)
        : services_{services}, extents_{services} {}
    ~MappedFile();

    // A folder gets a file with no name. Size 0 stands for the file's own. With any other the file
    // may have to be created or extended, which waits for commit.
    cistern_status choose(const char *name, bool is_shared_memory, size_t size);
    cistern_status commit();

    [[nodiscard]] bool is_chosen() const { return name_ != nullptr; }
    [[nodiscard]] size_t size() const { return size_; }
    [[nodiscard]] int descriptor() const { return descriptor_; }
    [[nodiscard]] Extents &extents() { return extents_; }

    // The disk has room for what it gives, so no write to it raises a signal.
    cistern_status take(size_t size, void **ptr);

private:
    // Each system has its own of these.
    cistern_status open_chosen();
    cistern_status take_part(size_t size, void **ptr);
    void close();
    cistern_status open_with(const char *path, int flags);  // on Linux alone
    cistern_status map(const char *name, size_t size);
    cistern_status refuse(const char *action, const char *name, int error) const;

    // The same on every system.
    [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
    cistern_status choose_size(const char *name, bool is_regular, size_t old_size,
                               size_t &size) const;
    cistern_status refuse_absent(const char *name) const;
    [[nodiscard]] cistern_status refuse_taken() const;

    const cistern_services &services_;
    char *name_ = nullptr;
    bool is_shared_memory_ = false;
    size_t size_ = 0;
    int descriptor_ = -1;
    Extents extents_;
    // Windows refuses a lock that the same opening holds already.
    [[maybe_unused]] kit::Lock owner_lock_;
    [[maybe_unused]] bool is_owned_ = false;
};

}  // namespace cistern::os
