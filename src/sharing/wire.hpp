// How an importer asks an exporter for memory. A connection carries one request and one reply.
#pragma once

#include <string>
#include <vector>

#include "src/core/base/error.hpp"
#include "src/platform/descriptor.hpp"
#include "src/sharing/handle.hpp"

namespace cistern::sharing {

struct Request {
    Handle handle;
    uint64_t first_part;
};

// A cistern_ticket, whose own layout may grow.
struct WireTicket {
    uint64_t size;
    uint64_t offset;
    uint64_t has_descriptor;
    std::array<unsigned char, 128> bytes;
};

// The descriptors of the table and of the door (see seat.hpp) come with it, and then those of its
// tickets.
struct Reply {
    uint32_t status;
    uint32_t ticket_count;
    std::array<WireTicket, 8> tickets;
    std::array<char, 512> message;
};

static_assert(sizeof(Request) == 264 && sizeof(Reply) == 1736, "they are the protocol's");

struct Parcel {
    Reply reply{};
    std::vector<platform::Descriptor> descriptors;
    bool stays_in_process = false;
};

std::string socket_name(const Token &endpoint);

// Throws Error for an errno. what follows "cannot".
void check_system(int error, const char *what);

Token random_token();

[[noreturn]] void refuse_freed_block();
[[noreturn]] void refuse_gone_exporter();

}  // namespace cistern::sharing
