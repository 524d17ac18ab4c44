#include "src/platform/socket.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <optional>

namespace cistern::platform {
namespace {

int adopt(int number, Descriptor &descriptor) {
    if (number < 0) return errno;
    descriptor = Descriptor{number};
    return 0;
}

// The name is an abstract one, which goes with its socket and so never needs cleaning up.
int open_with(int (*attach)(int, const sockaddr *, socklen_t), std::string_view name,
              Descriptor &socket) {
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    const size_t length = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
    const int error =
        adopt(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), socket);
    if (error != 0) return error;
    return attach(socket.get(), reinterpret_cast<sockaddr *>(&address), size) == 0 ? 0 : errno;
}

struct Envelope {
    Envelope(void *bytes, size_t size, size_t descriptor_count) : body{bytes, size} {
        header.msg_iov = &body;
        header.msg_iovlen = 1;
        if (descriptor_count == 0) return;
        header.msg_control = control.data();
        header.msg_controllen = CMSG_SPACE(descriptor_count * sizeof(int));
    }
    Envelope(const Envelope &) = delete;
    Envelope &operator=(const Envelope &) = delete;

    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_carried_descriptors * sizeof(int))> control{};
    iovec body;
    msghdr header{};
};

}  // namespace

int listen_at(std::string_view name, Descriptor &socket) {
    if (const int error = open_with(bind, name, socket); error != 0) return error;
    return listen(socket.get(), SOMAXCONN) == 0 ? 0 : errno;
}

int connect_to(std::string_view name, Descriptor &socket) {
    return open_with(connect, name, socket);
}

int accept_from(const Descriptor &listener, Descriptor &socket) {
    return adopt(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC), socket);
}

namespace {

std::optional<ucred> other_side_of(const Descriptor &socket) {
    ucred other{};
    socklen_t size = sizeof other;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) != 0) return std::nullopt;
    return other;
}

}  // namespace

bool is_same_user(const Descriptor &socket) {
    const std::optional<ucred> other = other_side_of(socket);
    return other && other->uid == geteuid();
}

bool is_same_process(const Descriptor &socket) {
    const std::optional<ucred> other = other_side_of(socket);
    return other && other->pid == getpid();
}

int send_message(const Descriptor &socket, const void *bytes, size_t size,
                 std::span<const int> descriptors) {
    Envelope envelope{const_cast<void *>(bytes), size, descriptors.size()};
    if (cmsghdr *rights = CMSG_FIRSTHDR(&envelope.header)) {
        rights->cmsg_level = SOL_SOCKET;
        rights->cmsg_type = SCM_RIGHTS;
        rights->cmsg_len = CMSG_LEN(descriptors.size_bytes());
        std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
    }
    return sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL) < 0 ? errno : 0;
}

int receive_message(const Descriptor &socket, void *bytes, size_t size,
                    std::vector<Descriptor> *descriptors) {
    if (descriptors != nullptr) descriptors->reserve(most_carried_descriptors);
    Envelope envelope{bytes, size, descriptors == nullptr ? 0 : most_carried_descriptors};
    const ssize_t received = recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC);
    if (received < 0) return errno;
    const cmsghdr *rights = CMSG_FIRSTHDR(&envelope.header);
    if (descriptors != nullptr && rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
            int number = -1;
            std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
            descriptors->emplace_back(number);
        }
    }
    const int flags = envelope.header.msg_flags;
    if (received == 0) return ECONNRESET;
    if (static_cast<size_t>(received) != size || (flags & MSG_TRUNC) != 0) return EBADMSG;
    return descriptors != nullptr && (flags & MSG_CTRUNC) != 0 ? EMFILE : 0;
}

int create_bell(Descriptor &bell) {
    return adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), bell);
}

void ring(const Descriptor &bell) {
    eventfd_write(bell.get(), 1);
}

uint32_t wait_for_input(std::span<const int> descriptors, std::chrono::milliseconds timeout) {
    std::array<pollfd, 32> watched{};
    for (size_t index = 0; index < descriptors.size(); ++index)
        watched[index] = {descriptors[index], POLLIN, 0};
    const auto milliseconds = static_cast<int>(std::min<int64_t>(timeout.count(), INT_MAX));
    if (poll(watched.data(), descriptors.size(), milliseconds) <= 0) return 0;
    uint32_t ready = 0;
    for (size_t index = 0; index < descriptors.size(); ++index)
        ready |= (watched[index].revents != 0 ? 1U : 0U) << index;
    return ready;
}

}  // namespace cistern::platform
