// A second process with one pool, which does as a test says.
#pragma once

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <thread>
#include <vector>

#include "test/support/gpu.hpp"
#include "test/support/open_pool.hpp"

namespace cistern::test {

enum class Order {
    start_gpu,
    open_pool,
    close_pool,
    alloc,
    free,
    trim,
    suspend,
    migrate,
    export_block,
    open,
    close,
    paint,
    holds,
    query,
    usage,
    deny_pidfd,
    become_nobody,
    leave_files,
    open_for_ever
};

struct Usage {
    size_t descriptors = 0;
    size_t shared_mappings = 0;  // of the os provider's files, and the simulated GPU's
    size_t threads = 0;
    size_t violations = 0;

    bool operator==(const Usage &) const = default;
};

inline void PrintTo(const Usage &usage, std::ostream *out) {
    *out << usage.descriptors << " descriptors, " << usage.shared_mappings << " shared mappings, "
         << usage.threads << " threads, " << usage.violations << " violations";
}

inline size_t count_entries(const char *folder) {
    return static_cast<size_t>(std::distance(std::filesystem::directory_iterator{folder}, {}));
}

// Each thread's line of proc(5). One that was joined stays in the kernel's list for a moment,
// marked as exiting, and is left out.
inline std::vector<std::string> live_threads() {
    constexpr unsigned long exiting = 4;
    std::vector<std::string> lines;
    for (const auto &thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
        std::string line;
        if (!std::getline(std::ifstream{thread.path() / "stat"}, line)) continue;
        std::istringstream fields{line.substr(line.rfind(')') + 1)};
        std::string flags;
        for (int field = 3; field <= 9; ++field) fields >> flags;
        if ((std::stoul(flags) & exiting) == 0) lines.push_back(line);
    }
    return lines;
}

// It closes a reply's descriptors after sending it, and so maybe after the importer has gone on.
inline bool is_helper_at_work() {
    return std::ranges::any_of(live_threads(), [](const std::string &line) {
        return line.find("(cistern-ipc) ") != std::string::npos &&
               line.find("(cistern-ipc) S") == std::string::npos;
    });
}

inline Usage own_usage() {
    for (int tries = 0; tries < 2000 && is_helper_at_work(); ++tries)
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
    Usage usage{count_entries("/proc/self/fd"), 0, live_threads().size()};
    std::ifstream maps{"/proc/self/maps"};
    for (std::string line; std::getline(maps, line);) {
        if (line.ends_with("memfd:cistern (deleted)") ||
            line.ends_with("memfd:simulated-gpu (deleted)"))
            ++usage.shared_mappings;
    }
    return usage;
}

// For what another thread or process brings about.
template <typename Condition>
bool soon(Condition condition) {
    for (int tries = 0; tries < 2000 && !condition(); ++tries)
        std::this_thread::sleep_for(std::chrono::milliseconds{5});
    return condition();
}

inline testing::AssertionResult comes_to(const Usage &usage) {
    return testing::AssertionResult{soon([&] { return own_usage() == usage; })}
           << testing::PrintToString(own_usage()) << ", not " << testing::PrintToString(usage);
}

// An order and its answer. Pointers are the peer's.
struct Message {
    Order order{};
    char *ptr = nullptr;
    size_t size = 0;
    int value = 0;
    cistern_ipc_handle handle{};
    cistern_status status = CISTERN_OK;
    simulated::Profile profile{};
    cistern_block_info block{};
    Usage usage{};
    char text[1024]{};
};

inline cistern_ipc_handle handle_of(const void *ptr) {
    cistern_ipc_handle handle{};
    require(cistern_ipc_export(ptr, &handle));
    return handle;
}

inline char *opened(const OpenPool &pool, const cistern_ipc_handle &handle) {
    void *ptr = nullptr;
    require(cistern_ipc_open(pool.get(), &handle, &ptr));
    return static_cast<char *>(ptr);
}

// It closes what it opens.
inline cistern_status try_import(const OpenPool &pool, const cistern_ipc_handle &handle) {
    void *ptr = &ptr;
    const cistern_status status = cistern_ipc_open(pool.get(), &handle, &ptr);
    EXPECT_EQ(ptr == nullptr, status != CISTERN_OK);
    return status == CISTERN_OK ? cistern_ipc_close(ptr) : status;
}

class Peer {
public:
    static constexpr int channel = 3;  // in the peer

    explicit Peer(const std::string &spec, std::optional<Backend> backend = {},
                  const simulated::Profile &profile = {}) {
        int ends[2];
        if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
            throw std::runtime_error("no sockets");
        socket_ = ends[0];
        std::string path =
            std::filesystem::read_symlink("/proc/self/exe").replace_filename("sharing_peer");
        char *arguments[]{path.data(), nullptr};
        posix_spawn_file_actions_t actions;
        posix_spawn_file_actions_init(&actions);
        posix_spawn_file_actions_adddup2(&actions, ends[1], channel);
        const int error =
            posix_spawn(&process_, path.c_str(), &actions, nullptr, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
        ::close(ends[1]);
        if (error != 0) throw std::runtime_error("cannot start " + path);
        if (backend)
            must({.order = Order::start_gpu,
                  .value = static_cast<int>(*backend),
                  .profile = profile});
        Message opening{Order::open_pool};
        spec.copy(opening.text, sizeof opening.text - 1);
        must(opening);
    }

    Peer(const Peer &) = delete;
    Peer &operator=(const Peer &) = delete;

    // It exits with whatever it has open, which must not harm it.
    ~Peer() {
        ::close(socket_);
        int status = 0;
        if (process_ != 0 && waitpid(process_, &status, 0) == process_) {
            EXPECT_EQ(status, 0) << "the peer's exit";
        }
    }

    void kill() {
        ::kill(process_, SIGKILL);
        waitpid(std::exchange(process_, 0), nullptr, 0);
    }

    void stop() const {
        ::kill(process_, SIGSTOP);
        waitpid(process_, nullptr, WUNTRACED);
    }

    void resume() const { ::kill(process_, SIGCONT); }

    [[nodiscard]] Message ask(Message message) const {
        if (send(socket_, &message, sizeof message, MSG_NOSIGNAL) != sizeof message ||
            recv(socket_, &message, sizeof message, 0) != sizeof message)
            throw std::runtime_error("the peer has died");
        return message;
    }

    Message must(const Message &order) const {
        const Message answer = ask(order);
        if (answer.status != CISTERN_OK)
            throw std::runtime_error(std::string{"in the peer: "} + answer.text);
        return answer;
    }

    char *alloc(size_t size) const { return must({Order::alloc, nullptr, size}).ptr; }
    void free(char *ptr) const { must({Order::free, ptr}); }
    void trim() const { must({Order::trim}); }
    cistern_ipc_handle handle_of(char *ptr) const {
        return must({Order::export_block, ptr}).handle;
    }
    char *open(const cistern_ipc_handle &handle) const {
        return must({.order = Order::open, .handle = handle}).ptr;
    }
    void close(char *ptr) const { must({Order::close, ptr}); }
    void paint(char *ptr, size_t size, int value) const { must({Order::paint, ptr, size, value}); }
    [[nodiscard]] Usage usage() const { return must({Order::usage}).usage; }

    [[nodiscard]] testing::AssertionResult holds(char *ptr, size_t size, int value) const {
        const Message answer = must({Order::holds, ptr, size, value});
        return testing::AssertionResult{answer.value != 0} << answer.text;
    }

    [[nodiscard]] testing::AssertionResult refuses(const cistern_ipc_handle &handle,
                                                   cistern_status status, const char *words) const {
        const Message answer = ask({.order = Order::open, .handle = handle});
        return testing::AssertionResult{answer.status == status &&
                                        std::strstr(answer.text, words) != nullptr}
               << cistern_status_name(answer.status) << ": " << answer.text;
    }

private:
    int socket_ = -1;
    pid_t process_ = 0;
};

}  // namespace cistern::test
