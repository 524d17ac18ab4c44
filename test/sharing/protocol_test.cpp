// What processes exchange. A change to these bytes needs another protocol_version.
#include <gtest/gtest.h>

#include <bit>

#include "src/sharing/seat.hpp"
#include "src/sharing/wire.hpp"

namespace cistern::sharing {
namespace {

TEST(Protocol, AHandleIsReadAndWrittenAsTheseWords) {
    using Words = std::array<uint64_t, 32>;
    Words words{0x24e545343, 0x736f, 0,  0x0201,   0,        3,           4,  5,  6,      7,
                8,           9,      10, 0x200000, 0x400000, 0x200000001, 11, 12, 0x1000, 0x800};
    words[30] = 13;
    words[31] = 0xf63d7eea3289b106;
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

TEST(Protocol, AHandleOfAnEarlierVersionIsRefusedAsSuch) {
    const std::array<uint64_t, 32> words{0x14e545343};
    EXPECT_EQ(core::guarded([&] { read_handle(std::bit_cast<cistern_ipc_handle>(words)); }),
              CISTERN_VERSION_MISMATCH);
}

TEST(Protocol, ASeatHasTheseMarks) {
    EXPECT_EQ(Mark::of({.slot = 9, .generation = 10}, false), 0xa000025U);
    EXPECT_EQ(Mark::of({.slot = 9, .generation = 10}, true), 0xa000027U);
    EXPECT_EQ(offsetof(SeatMemory, marks), 16U);
}

TEST(Protocol, AnExporterListensAtThisName) {
    EXPECT_EQ(socket_name({5, 0xab}), "cistern-000000000000000500000000000000ab");
}

TEST(Protocol, TheMessagesHaveTheirFieldsHere) {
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
