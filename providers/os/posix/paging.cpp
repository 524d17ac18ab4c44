#include "providers/os/paging.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "providers/os/posix/errors.hpp"

namespace cistern::os {
namespace {

constexpr int populate_write = 23;  // from Linux 5.14

// The start of one of the kernel's files; empty if it is absent. It does not call malloc.
class KernelText {
public:
    explicit KernelText(const char *path) {
        const int file = open(path, O_RDONLY | O_CLOEXEC);
        if (file < 0) return;
        if (::read(file, text_.data(), text_.size() - 1) < 0) text_[0] = '\0';
        close(file);
    }

    [[nodiscard]] bool is_absent() const { return text_[0] == '\0'; }
    [[nodiscard]] bool has(const char *word) const {
        return std::strstr(text_.data(), word) != nullptr;
    }
    [[nodiscard]] size_t number_after(const char *word) const {
        const char *found = std::strstr(text_.data(), word);
        return found == nullptr ? 0 : std::strtoull(found + std::strlen(word), nullptr, 10);
    }

private:
    std::array<char, 4096> text_{};
};

cistern_status find_transparent(const cistern_services &services, size_t &page_bytes) {
    const KernelText mode{"/sys/kernel/mm/transparent_hugepage/enabled"};
    page_bytes = KernelText{"/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"}.number_after("");
    if (!mode.is_absent() && !mode.has("[never]") && std::has_single_bit(page_bytes))
        return CISTERN_OK;
    return services.fail(CISTERN_UNSUPPORTED,
                         "this kernel gives no transparent huge pages; see "
                         "/sys/kernel/mm/transparent_hugepage/enabled");
}

cistern_status find_reserved(const cistern_services &services, size_t &page_bytes) {
    if (page_bytes == 0)
        page_bytes = KernelText{"/proc/meminfo"}.number_after("Hugepagesize:") << 10;
    std::array<char, 96> path{};
    (void)std::snprintf(path.data(), path.size(), "/sys/kernel/mm/hugepages/hugepages-%zukB",
                        page_bytes >> 10);
    if (std::has_single_bit(page_bytes) && access(path.data(), F_OK) == 0) return CISTERN_OK;
    return services.fail(
        CISTERN_UNSUPPORTED,
        "this kernel has no huge pages of %s; /sys/kernel/mm/hugepages lists its sizes",
        kit::SizeText{page_bytes}.c_str());
}

// An old kernel's pages are touched instead.
bool populate(void *address, size_t size) {
    if (madvise(address, size, populate_write) == 0) return true;
    if (errno != EINVAL) return false;
    Paging::touch(address, size);
    return true;
}

}  // namespace

cistern_status Paging::find_huge_pages(const cistern_services &services) {
    return huge == Huge::transparent ? find_transparent(services, page_bytes)
                                     : find_reserved(services, page_bytes);
}

cistern_status Paging::apply(const cistern_services &services, void *address, size_t size) const {
    // A kernel that refuses the first has no huge pages to keep away.
    if (huge == Huge::never) madvise(address, size, MADV_NOHUGEPAGE);
    if (huge == Huge::transparent && madvise(address, size, MADV_HUGEPAGE) != 0)
        return outcome(services, false, "give huge pages to", size);
    if (locks && mlock(address, size) != 0) {
        const ErrorText cause{errno};
        munlock(address, size);
        return services.fail(CISTERN_OUT_OF_MEMORY,
                             "the kernel refused to lock %s: %s; raise ulimit -l",
                             kit::SizeText{size}.c_str(), cause.c_str());
    }
    return outcome(services, !prefaults || populate(address, size), "fault in", size);
}

void Paging::undo(void *address, size_t size) const {
    if (locks) munlock(address, size);
}

}  // namespace cistern::os
