#include "src/sharing/seat.hpp"

#include <cerrno>

#include "src/platform/socket.hpp"

namespace cistern::sharing {

int Seat::send(const platform::Descriptor &way_in, const platform::Descriptor &file) {
    platform::Descriptor far_end;
    if (const int error = platform::create_pair(socket_, far_end); error != 0) return error;
    const char byte = 0;
    return platform::send_message(way_in, &byte, 1, std::array{file.get(), far_end.get()});
}

void Seat::leave() {
    memory_.reset();
    socket_.reset();
}

void Seat::swap(Seat &other) noexcept {
    memory_.swap(other.memory_);
    std::swap(socket_, other.socket_);
}

bool Seat::answer() {
    int error = 0;
    for (char byte = 0; error == 0;) error = platform::receive_message(socket_, &byte, 1);
    ++memory_->answers;
    return error == EAGAIN;
}

}  // namespace cistern::sharing
