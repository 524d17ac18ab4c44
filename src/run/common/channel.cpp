#include "src/run/common/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <set>

namespace cistern::run {
namespace {

constexpr size_t longest_request_bytes = 256;

std::string name_prefix() {
    return "cistern-run-" + std::to_string(geteuid()) + "-";
}

struct Address {
    Address() = default;
    explicit Address(ProgramId id) {
        const std::string name = name_prefix() + std::to_string(id);
        size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                      name.copy(place.sun_path + 1, name.size()));
    }

    sockaddr *get() { return reinterpret_cast<sockaddr *>(&place); }

    sockaddr_un place{AF_UNIX, {}};
    socklen_t size = sizeof place;
};

}  // namespace

Socket::~Socket() {
    if (*this) close(descriptor_);
}

Socket Socket::listen_as(ProgramId id) {
    Socket made{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    Address address{id};
    if (bind(made.descriptor_, address.get(), address.size) != 0 ||
        listen(made.descriptor_, SOMAXCONN) != 0)
        return Socket{-1};
    return made;
}

// A stopped program's queue may be full, and a blocking connect would wait for it.
Socket Socket::connect_to(ProgramId id) {
    Socket made{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
    Address address{id};
    return connect(made.descriptor_, address.get(), address.size) == 0
               ? if_own_user(std::move(made))
               : Socket{-1};
}

Socket Socket::accept() const {
    return if_own_user(Socket{accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC)});
}

Socket Socket::if_own_user(Socket socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(socket.descriptor_, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
        peer.uid != geteuid())
        return Socket{-1};
    socket.peer_ = peer.pid;
    return socket;
}

bool Socket::is_listening_as(ProgramId id) const {
    Address found;
    if (getsockname(descriptor_, found.get(), &found.size) != 0 ||
        found.place.sun_family != AF_UNIX)
        return false;
    return std::string_view{found.place.sun_path + 1,
                            strnlen(found.place.sun_path + 1, sizeof found.place.sun_path - 1)}
        .ends_with(std::to_string(id));
}

bool Socket::has_peer_gone() const {
    pollfd watched{descriptor_, POLLRDHUP, 0};
    return poll(&watched, 1, 0) > 0;
}

void Socket::send(const std::string &text) const {
    for (size_t done = 0; done < text.size();) {
        const ssize_t count =
            ::send(descriptor_, text.data() + done, text.size() - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) return;
        if (count > 0) done += static_cast<size_t>(count);
    }
}

std::optional<std::string> Socket::receive(bool is_line, std::chrono::seconds patience) const {
    const int milliseconds = patience.count() == 0 ? -1 : static_cast<int>(patience.count() * 1000);
    std::string text;
    while (!is_line || (!text.ends_with('\n') && text.size() < longest_request_bytes)) {
        std::array<char, 4096> part{};
        pollfd watched{descriptor_, POLLIN, 0};
        const int ready = poll(&watched, 1, milliseconds);
        if (ready == 0) return std::nullopt;
        const ssize_t count = ready < 0 ? -1 : read(descriptor_, part.data(), part.size());
        if (count == 0) break;
        if (count < 0 && errno != EINTR) return std::nullopt;
        if (count > 0) text.append(part.data(), static_cast<size_t>(count));
    }
    return text;
}

std::optional<Reply> Socket::ask(const std::string &request, std::chrono::seconds patience) const {
    if (!*this) return std::nullopt;
    send(request + "\n");
    const std::string text = receive(false, patience).value_or("");
    if (text.empty()) return std::nullopt;
    return Reply{text.front() == '+', text.substr(1)};
}

std::string Socket::read_request() const {
    const std::string line = receive(true, std::chrono::seconds{10}).value_or("");
    return line.ends_with('\n') ? line : "";
}

// A child that the program has forked meanwhile has the descriptor too, so a close would not do.
void Socket::answer(const Reply &reply) const {
    send((reply.is_granted ? "+" : "-") + reply.text);
    shutdown(descriptor_, SHUT_RDWR);
}

std::vector<ProgramId> list_programs() {
    const std::string prefix = " @" + name_prefix();
    std::set<ProgramId> ids;
    std::ifstream sockets{"/proc/net/unix"};
    for (std::string line; std::getline(sockets, line);) {
        const size_t start = line.find(prefix);
        if (ProgramId id = 0;
            start != std::string::npos &&
            std::from_chars(&line[start + prefix.size()], line.data() + line.size(), id).ec ==
                std::errc{})
            ids.insert(id);
    }
    return {ids.begin(), ids.end()};
}

}  // namespace cistern::run
