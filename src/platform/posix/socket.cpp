#include "src/platform/socket.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstring>
#include <optional>

#include "src/support/immovable.hpp"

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

struct Envelope : private support::Immovable {
    Envelope(void *bytes, size_t size, size_t descriptor_count) : body{bytes, size} {
        header.msg_iov = &body;
        header.msg_iovlen = 1;
        if (descriptor_count == 0) return;
        header.msg_control = control.data();
        header.msg_controllen = CMSG_SPACE(descriptor_count * sizeof(int));
    }

    alignas(cmsghdr) std::array<char, CMSG_SPACE(most_carried_descriptors * sizeof(int))> control{};
    iovec body;
    msghdr header{};
};

// Calls take with each descriptor that came.
template <typename Take>
int receive(const Descriptor &socket, Envelope &envelope, int mode, Take take) {
    const ssize_t received = recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC | mode);
    if (received < 0) return errno;
    const cmsghdr *rights = CMSG_FIRSTHDR(&envelope.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
        for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= rights->cmsg_len; at += sizeof(int)) {
            int number = -1;
            std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
            take(Descriptor{number});
        }
    }
    const int flags = envelope.header.msg_flags;
    if (received == 0) return ECONNRESET;
    if (static_cast<size_t>(received) != envelope.body.iov_len || (flags & MSG_TRUNC) != 0)
        return EBADMSG;
    return envelope.header.msg_control != nullptr && (flags & MSG_CTRUNC) != 0 ? EMFILE : 0;
}

std::optional<ucred> other_side_of(const Descriptor &socket) {
    ucred other{};
    socklen_t size = sizeof other;
    if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) != 0) return std::nullopt;
    return other;
}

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

int create_pair(Descriptor &one, Descriptor &other) {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
        return errno;
    one = Descriptor{ends[0]};
    other = Descriptor{ends[1]};
    return 0;
}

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
    return receive(socket, envelope, 0, [&](Descriptor descriptor) {
        if (descriptors != nullptr) descriptors->push_back(std::move(descriptor));
    });
}

int peek_at_two(const Descriptor &socket, Descriptor &first, Descriptor &second) {
    char byte = 0;
    const auto peek = [&] {
        Envelope envelope{&byte, 1, most_carried_descriptors};
        return receive(socket, envelope, MSG_PEEK, [&](Descriptor descriptor) {
            (first ? second : first) = std::move(descriptor);
        });
    };
    int error = peek();
    // If the other side has left something unread, that is reported once, ahead of its messages.
    if (error == ECONNRESET) error = peek();
    return error == 0 && !second ? EBADMSG : error;
}

void skip_message(const Descriptor &socket) {
    char byte = 0;
    if (recv(socket.get(), &byte, 1, 0) < 0 && errno == ECONNRESET) recv(socket.get(), &byte, 1, 0);
}

int create_bell(Descriptor &bell) {
    return adopt(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), bell);
}

void ring(const Descriptor &bell) {
    eventfd_write(bell.get(), 1);
}

void hush(const Descriptor &bell) {
    eventfd_t rings = 0;
    eventfd_read(bell.get(), &rings);
}

int create_alarm(Descriptor &alarm) {
    return adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), alarm);
}

void set_alarm(const Descriptor &alarm, std::chrono::milliseconds delay) {
    itimerspec setting{};
    setting.it_value = {delay.count() / 1000, delay.count() % 1000 * 1'000'000};
    timerfd_settime(alarm.get(), 0, &setting, nullptr);
}

int create_group(Descriptor &group) {
    return adopt(epoll_create1(EPOLL_CLOEXEC), group);
}

int add_member(const Descriptor &group, const Descriptor &member, void *name) {
    epoll_event event{EPOLLIN, {name}};
    return epoll_ctl(group.get(), EPOLL_CTL_ADD, member.get(), &event) == 0 ? 0 : errno;
}

void remove_member(const Descriptor &group, const Descriptor &member) {
    epoll_ctl(group.get(), EPOLL_CTL_DEL, member.get(), nullptr);
}

void *ready_member(const Descriptor &group) {
    epoll_event event{};
    return epoll_wait(group.get(), &event, 1, 0) == 1 ? event.data.ptr : nullptr;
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
