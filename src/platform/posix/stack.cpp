#include "src/platform/stack.hpp"

#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "src/platform/descriptor.hpp"

namespace cistern::platform {

// glibc has it from 2.35, which may be later than the build's.
struct FoundObject {
    uint64_t flags;
    void *start;
    void *end;
    const link_map *map;
    std::array<uint64_t, 16> rest;
};
[[gnu::weak, gnu::visibility("default")]] int find_object(
    uintptr_t address, FoundObject *found) __asm__("_dl_find_object");

namespace {

std::span<const unsigned char> build_id_in(const dl_phdr_info &object, const ElfW(Phdr) & notes) {
    const auto padded = [](size_t size) { return (size + 3) & ~size_t{3}; };
    const auto *next = reinterpret_cast<const unsigned char *>(object.dlpi_addr + notes.p_vaddr);
    for (const auto *end = next + notes.p_memsz;
         notes.p_align == 4 && next + sizeof(ElfW(Nhdr)) <= end;) {
        const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(next);
        const unsigned char *contents = next + sizeof *note + padded(note->n_namesz);
        if (note->n_type == NT_GNU_BUILD_ID && std::memcmp(note + 1, "GNU", 4) == 0)
            return {contents, note->n_descsz};
        next = contents + padded(note->n_descsz);
    }
    return {};
}

int describe_if_it_has(dl_phdr_info *object, size_t /*size*/, void *wanted) {
    CodePlace &place = *static_cast<CodePlace *>(wanted);
    const std::span segments{object->dlpi_phdr, object->dlpi_phnum};
    bool has_it = false;
    for (const auto &segment : segments)
        has_it |= segment.p_type == PT_LOAD &&
                  place.address - object->dlpi_addr - segment.p_vaddr < segment.p_memsz;
    if (!has_it) return 0;
    place.address -= object->dlpi_addr;
    if (std::exchange(place.object, object->dlpi_phdr) == object->dlpi_phdr) return 1;
    place.build_id = {};
    for (const auto &segment : segments) {
        if (segment.p_type == PT_NOTE && place.build_id.empty())
            place.build_id = build_id_in(*object, segment);
    }
    const char *name = *object->dlpi_name == '\0' ? "/proc/self/exe" : object->dlpi_name;
    const int before = errno;
    if (realpath(name, place.file.data()) == nullptr)
        (void)std::snprintf(place.file.data(), place.file.size(), "%s", name);
    struct stat file {};
    if (place.build_id.empty()) stat(name, &file);
    place.modified_ns =
        static_cast<uint64_t>(file.st_mtim.tv_sec * 1'000'000'000 + file.st_mtim.tv_nsec);
    errno = before;
    return 1;
}

// A walk takes a lock of the loader's, which a forked child may have inherited locked.
bool describe_with_no_walk(CodePlace &place) {
    FoundObject found{};
    if (find_object(place.address, &found) != 0) return false;
    dl_phdr_info object{found.map->l_addr, found.map->l_name,
                        reinterpret_cast<const ElfW(Phdr) *>(getauxval(AT_PHDR)),
                        static_cast<ElfW(Half)>(getauxval(AT_PHNUM))};
    // The range of a program with gaps between its segments need not start with its header.
    if (*object.dlpi_name != '\0') {
        const auto *header = static_cast<const ElfW(Ehdr) *>(found.start);
        if (std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return false;
        object.dlpi_phdr = reinterpret_cast<const ElfW(Phdr) *>(
            static_cast<const char *>(found.start) + header->e_phoff);
        object.dlpi_phnum = header->e_phnum;
    }
    return describe_if_it_has(&object, sizeof object, &place) != 0;
}

}  // namespace

size_t read_stack(std::span<uintptr_t> calls) {
    std::span<uintptr_t> rest = calls;
    const auto note = [](_Unwind_Context *frame, void *unfilled) {
        auto &room = *static_cast<std::span<uintptr_t> *>(unfilled);
        const uintptr_t after_call = _Unwind_GetIP(frame);
        if (room.empty() || after_call == 0) return _URC_END_OF_STACK;
        room.front() = after_call - 1;
        room = room.subspan(1);
        return _URC_NO_REASON;
    };
    _Unwind_Backtrace(note, &rest);
    return calls.size() - rest.size();
}

bool locate_code(uintptr_t address, CodePlace &place) {
    place.address = address;
    return find_object != nullptr ? describe_with_no_walk(place)
                                  : dl_iterate_phdr(describe_if_it_has, &place) != 0;
}

// A child that another thread forks may keep the socket open, so it counts lines.
std::string filter_through(const std::string &program, std::string_view lines) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return "";
    Descriptor own{ends[0]};
    Descriptor other{ends[1]};
    const timeval patience{120, 0};
    for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
        setsockopt(ends[0], SOL_SOCKET, option, &patience, sizeof patience);

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO})
        posix_spawn_file_actions_adddup2(&actions, ends[1], standard);
    std::array<char *, 2> words{const_cast<char *>(program.c_str())};
    pid_t child = 0;
    const int error = posix_spawn(&child, words[0], &actions, nullptr, words.data(), &words[1]);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return "";
    other.reset();

    auto awaited = std::ranges::count(lines, '\n');
    for (ssize_t sent = 0; !lines.empty(); lines.remove_prefix(static_cast<size_t>(sent))) {
        sent = TEMP_FAILURE_RETRY(send(ends[0], lines.data(), lines.size(), MSG_NOSIGNAL));
        if (sent < 0) break;
    }
    shutdown(ends[0], SHUT_WR);
    std::string output;
    for (std::array<char, 4096> part{}; awaited > 0;) {
        const ssize_t got = TEMP_FAILURE_RETRY(recv(ends[0], part.data(), part.size(), 0));
        if (got <= 0) break;
        awaited -= std::count(part.data(), part.data() + got, '\n');
        output.append(part.data(), static_cast<size_t>(got));
    }
    own.reset();
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
    return output;
}

// Fortran's units are flushed by a destructor that may come after ours.
void fail_at_end(int status) {
    const auto end = [](int own, void *wanted) {
        if (own != 0) return;
        (void)std::fflush(nullptr);
        _exit(static_cast<int>(reinterpret_cast<intptr_t>(wanted)));
    };
    void *wanted = reinterpret_cast<void *>(intptr_t{status});
#ifdef __GLIBC__
    if (on_exit(end, wanted) == 0) return;
#endif
    end(0, wanted);
}

}  // namespace cistern::platform
