#include "src/sharing/importing/client.hpp"

#include <algorithm>
#include <cerrno>
#include <thread>

#include "src/platform/socket.hpp"

namespace cistern::sharing {
namespace {

using core::Error;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// 0, or an errno.
int exchange(const Request &request, Clock::time_point deadline, Parcel &parcel) {
    platform::Descriptor socket;
    int error = platform::connect_to(socket_name(request.handle.share.endpoint), socket);
    if (error == ECONNREFUSED) refuse_gone_exporter();
    if (error != 0) return error;
    if (!platform::is_same_user(socket)) {
        throw Error{CISTERN_UNAVAILABLE,
                    "the handle's process is another user's; run both as the same user"};
    }
    error = platform::send_message(socket, &request, sizeof request);
    if (error != 0) return error;
    // Waking from a sleep takes about as long as a quick reply.
    const auto sleep_from = Clock::now() + std::chrono::microseconds{200};
    for (error = EAGAIN; error == EAGAIN && Clock::now() < deadline;) {
        const auto left = std::chrono::ceil<milliseconds>(deadline - Clock::now());
        if (Clock::now() < sleep_from) {
            std::this_thread::yield();
        } else {
            platform::wait_for_input(std::array{socket.get()}, std::max(left, milliseconds{0}));
        }
        error = platform::receive_message(socket, &parcel.reply, sizeof parcel.reply,
                                          &parcel.descriptors);
    }
    return error;
}

Delivery unpack(Parcel parcel) {
    Reply &reply = parcel.reply;
    reply.message.back() = '\0';
    if (reply.status != CISTERN_OK) {
        const auto status =
            static_cast<cistern_status>(std::min<uint32_t>(reply.status, CISTERN_IO_ERROR));
        throw Error{status, std::string{status == CISTERN_STALE ? "" : "in the exporter: "} +
                                reply.message.data()};
    }
    Delivery delivery{{}, std::move(parcel.descriptors)};
    size_t used = 2;
    for (const WireTicket &sent : std::span{reply.tickets}.first(
             std::min<size_t>(reply.ticket_count, reply.tickets.size()))) {
        cistern_ticket ticket{sizeof ticket, sent.size, sent.offset, -1, {}};
        std::ranges::copy(sent.bytes, ticket.bytes);
        if (sent.has_descriptor != 0 && ++used <= delivery.descriptors.size())
            ticket.descriptor = delivery.descriptors[used - 1].get();
        delivery.tickets.push_back(ticket);
    }
    if (delivery.tickets.empty() || used != delivery.descriptors.size())
        check_system(EBADMSG, "read the exporter's reply");
    return delivery;
}

}  // namespace

Delivery fetch(const Handle &handle, size_t first_part, uint64_t timeout_ms) {
    const auto deadline = Clock::now() + milliseconds{std::min<uint64_t>(timeout_ms, INT32_MAX)};
    do {
        Parcel parcel;
        const int error = exchange({handle, first_part}, deadline, parcel);
        if (error == 0) return unpack(std::move(parcel));
        // A busy exporter turns callers away. One that has died meanwhile refuses the next try.
        if (error != EAGAIN && error != ECONNRESET && error != EPIPE && error != EINTR)
            check_system(error, "ask the exporter");
        std::this_thread::sleep_for(milliseconds{1});
    } while (Clock::now() < deadline);
    throw Error{CISTERN_BUSY, "the exporter did not answer within " + std::to_string(timeout_ms) +
                                  " ms: it is stopped, overloaded or out of descriptors; try "
                                  "again, or raise ipc_timeout_ms"};
}

}  // namespace cistern::sharing
