// How a user's processes reach the programs that run under Cistern. Each listens on an abstract
// socket, which needs no file and ends with its process. A request is one line. Its reply is a
// sign,
// + or -, and then the text or the cause, up to the end of the stream.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace cistern::run {

// Random, so that two containers' programs with one PID do not meet.
using ProgramId = uint64_t;

struct Reply {
    bool is_granted;
    std::string text;
};

class Socket {
public:
    // Each gives a closed socket on failure, and where the other end is another user's.
    static Socket listen_as(ProgramId id);
    static Socket connect_to(ProgramId id);
    [[nodiscard]] Socket accept() const;

    Socket(Socket &&other) noexcept
        : descriptor_{std::exchange(other.descriptor_, -1)}, peer_{other.peer_} {}
    ~Socket();

    explicit operator bool() const { return descriptor_ >= 0; }
    [[nodiscard]] pid_t peer() const { return peer_; }
    [[nodiscard]] int descriptor() const { return descriptor_; }
    // A program may close descriptors that it did not open, and use their numbers again.
    [[nodiscard]] bool is_listening_as(ProgramId id) const;
    [[nodiscard]] bool has_peer_gone() const;

    // Nothing if no whole reply came. A patience of 0 has no end.
    [[nodiscard]] std::optional<Reply> ask(const std::string &request,
                                           std::chrono::seconds patience) const;
    [[nodiscard]] std::string read_request() const;
    void answer(const Reply &reply) const;

private:
    explicit Socket(int descriptor) : descriptor_{descriptor} {}
    static Socket if_own_user(Socket socket);
    void send(const std::string &text) const;
    [[nodiscard]] std::optional<std::string> receive(bool is_line,
                                                     std::chrono::seconds patience) const;

    int descriptor_;
    pid_t peer_ = 0;
};

// This user's, in this network namespace.
std::vector<ProgramId> list_programs();

}  // namespace cistern::run
