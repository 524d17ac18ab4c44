// Version 1 of what processes exchange, which every later release takes. Never change these bytes.
#include <gtest/gtest.h>

#include <bit>

#include "src/sharing/wire.hpp"

namespace cistern::sharing {
namespace {

TEST(FirstProtocol, AHandleIsReadAndWrittenAsTheseWords) {
    using Words = std::array<uint64_t, 32>;
    Words words{0x14e545343, 0x736f, 0,  0x0201,   0,        3,           4,  5,  6,      7,
                8,           9,      10, 0x200000, 0x400000, 0x200000001, 11, 12, 0x1000, 0x800};
    words[30] = 13;
    words[31] = 0x56a3fc5979188d3f;
    EXPECT_NO_THROW(read_handle(std::bit_cast<cistern_ipc_handle>(words)));

    const ShareFacts share{.family = {'o', 's'},
                           .device_uuid = {1, 2},
                           .host = 3,
                           .process = 4,
                           .endpoint = {5, 6},
                           .secret = {7, 8},
                           .stamp = {.slot = 9, .generation = 10},
                           .address = 0x200000,
                           .size = 0x400000,
                           .kind = CISTERN_MEMORY_HOST,
                           .page_count = 2};
    cistern_ipc_handle written{};
    write_handle(make_handle(share, {.slot = 11, .generation = 12}, 0x1000, 0x800), 13, written);
    EXPECT_EQ(std::bit_cast<Words>(written), words);
}

TEST(FirstProtocol, AnExporterListensAtThisName) {
    EXPECT_EQ(socket_name({5, 0xab}), "cistern-000000000000000500000000000000ab");
}

TEST(FirstProtocol, TheMessagesHaveTheirFieldsHere) {
    using Offsets = std::vector<size_t>;
    EXPECT_EQ(offsetof(Request, first_part), 256U);
    EXPECT_EQ((Offsets{offsetof(Reply, status), offsetof(Reply, ticket_count),
                       offsetof(Reply, tickets), offsetof(Reply, message)}),
              (Offsets{0, 4, 8, 1224}));
    EXPECT_EQ((Offsets{offsetof(WireTicket, size), offsetof(WireTicket, offset),
                       offsetof(WireTicket, has_descriptor), offsetof(WireTicket, bytes)}),
              (Offsets{0, 8, 16, 24}));
}

}  // namespace
}  // namespace cistern::sharing
