#include "providers/os/mapped_file.hpp"

#include <fcntl.h>
#include <io.h>

#include <mutex>

#include "providers/os/windows/error_text.hpp"
#include "src/support/try.hpp"

namespace cistern::os {
namespace {

constexpr int longest_path = 4096;
using WidePath = std::array<wchar_t, longest_path>;

HANDLE handle_of(int descriptor) {
    return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor));
}

int last_error() {
    return static_cast<int>(GetLastError());
}

// A lock would keep readers out, so it is on a byte that no file has.
OVERLAPPED owners_byte() {
    OVERLAPPED place{};
    place.OffsetHigh = INT32_MAX;
    return place;
}

// -1 on failure, with GetLastError set. In a folder, it is a new file that goes when it is closed.
int open_file(const char *path, bool may_create) {
    WidePath name{};
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, name.data(), longest_path))
        return -1;
    const DWORD attributes = GetFileAttributesW(name.data());
    const bool is_folder =
        attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
    if (is_folder && GetTempFileNameW(WidePath{name}.data(), L"cis", 0, name.data()) == 0)
        return -1;
    HANDLE handle = CreateFileW(name.data(), GENERIC_READ | GENERIC_WRITE,
                                FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                                may_create ? OPEN_ALWAYS : OPEN_EXISTING,
                                is_folder ? FILE_FLAG_DELETE_ON_CLOSE : 0, nullptr);
    if (handle == INVALID_HANDLE_VALUE) return -1;
    const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(handle), _O_NOINHERIT);
    if (descriptor < 0) {
        CloseHandle(handle);
        SetLastError(ERROR_TOO_MANY_OPEN_FILES);
    }
    return descriptor;
}

}  // namespace

void MappedFile::close() {
    if (extents_.base() != nullptr) UnmapViewOfFile(extents_.base());
    // Closing the file would unlock it, but not at once.
    OVERLAPPED place = owners_byte();
    if (is_owned_) UnlockFileEx(handle_of(descriptor_), 0, 1, 0, &place);
    _close(descriptor_);
}

cistern_status MappedFile::open_chosen() {
    if (is_shared_memory_)
        return services_.fail(CISTERN_UNSUPPORTED,
                              "Cistern has no shm_name on Windows; use file,path=FILE");
    descriptor_ = open_file(name_, size_ != 0);
    if (is_open()) return map(name_, size_);
    const int error = last_error();
    return error == ERROR_FILE_NOT_FOUND && size_ == 0 ? refuse_absent(name_)
                                                       : refuse("open", name_, error);
}

// A mapping that is longer than its file extends it, and takes the room on the disk.
cistern_status MappedFile::map(const char *name, size_t size) {
    HANDLE file = handle_of(descriptor_);
    LARGE_INTEGER old_size{};
    const bool is_regular = GetFileType(file) == FILE_TYPE_DISK && GetFileSizeEx(file, &old_size);
    CISTERN_TRY(choose_size(name, is_regular, static_cast<size_t>(old_size.QuadPart), size));
    HANDLE mapping =
        CreateFileMappingW(file, nullptr, PAGE_READWRITE, static_cast<DWORD>(size >> 32),
                           static_cast<DWORD>(size), nullptr);
    if (mapping == nullptr) return refuse("extend", name, last_error());
    void *base = MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, size);
    const int error = last_error();
    CloseHandle(mapping);
    return base == nullptr ? refuse("map", name, error) : extents_.open(base, size);
}

// Two providers would hand out the same bytes. Not earlier, since opening a named pool again makes
// a second one for a moment.
cistern_status MappedFile::take_part(size_t size, void **ptr) {
    const std::lock_guard lock{owner_lock_};
    OVERLAPPED place = owners_byte();
    is_owned_ = is_owned_ ||
                LockFileEx(handle_of(descriptor_),
                           LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place);
    if (!is_owned_ && GetLastError() == ERROR_LOCK_VIOLATION) return refuse_taken();
    return extents_.take(size, ptr);
}

cistern_status MappedFile::refuse(const char *action, const char *name, int error) const {
    return services_.fail(
        error == ERROR_NOT_ENOUGH_MEMORY ? CISTERN_OUT_OF_MEMORY : CISTERN_IO_ERROR,
        "cannot %s \"%s\": %s", action, name, ErrorText{static_cast<DWORD>(error)}.c_str());
}

}  // namespace cistern::os
