// IPC handles, requests and replies. An input's first byte says which, and the rest is added to a
// good one by exclusive or. Only this process's own two sockets are ever named.
#include <bit>
#include <cstring>
#include <thread>

#include "src/platform/socket.hpp"
#include "src/sharing/importing/client.hpp"
#include "test/fuzz/fuzzer.hpp"

namespace cistern::test {
namespace {

using namespace sharing;
using platform::Descriptor;

constexpr size_t block_bytes = 1000;

template <typename Message>
Message damaged(Message message, std::string_view damage) {
    auto *bytes = reinterpret_cast<char *>(&message);
    for (size_t at = 0; at < std::min(damage.size(), sizeof message); ++at) bytes[at] ^= damage[at];
    return message;
}

cistern_ipc_handle with_checksum(const Handle &handle) {
    cistern_ipc_handle bytes{};
    write_handle(make_handle(handle.share, handle.block, handle.block_offset, handle.block_size),
                 handle.pointer_offset, bytes);
    return bytes;
}

void await(const Descriptor &socket) {
    while (platform::wait_for_input(std::array{socket.get()}, std::chrono::seconds{1}) == 0) {
    }
}

// 0 or an errno.
int ask(const Token &endpoint, const Request &request, Parcel &parcel) {
    Descriptor socket;
    expect(platform::connect_to(socket_name(endpoint), socket) == 0 &&
               platform::send_message(socket, &request, sizeof request) == 0,
           "the exporter listens");
    await(socket);
    return platform::receive_message(socket, &parcel.reply, sizeof parcel.reply,
                                     &parcel.descriptors);
}

class Export {
public:
    explicit Export(const char *spec) : pool_{open_pool(spec)} {
        void *block = nullptr;
        cistern_ipc_handle bytes{};
        expect_ok(cistern_alloc(pool_, block_bytes, 0, &block));
        std::memset(block, 'x', block_bytes);
        expect_ok(cistern_ipc_export(block, &bytes));
        good_ = read_handle(bytes);
        expect(platform::listen_at(socket_name(relay_endpoint_), relay_) == 0, "the relay listens");
    }

    void try_handle(std::string_view damage) const {
        Handle handle = damaged(good_, damage);
        handle.share.endpoint = good_.share.endpoint;
        const bool is_good = std::memcmp(&handle, &good_, sizeof handle) == 0;
        if (core::guarded([&] { validate(handle); }) == CISTERN_OK && !is_good)
            expect(words_changed(handle) > 1, "the checksum shows any change to one word");
        const bool has_opened = opens(with_checksum(handle));
        expect(!has_opened || (handle.share.secret == good_.share.secret &&
                               handle.share.stamp.generation == good_.share.stamp.generation),
               "only what was given out opens");
        expect(has_opened || !is_good, "a good handle opens");
    }

    void try_request(std::string_view damage) const {
        Request request = damaged(Request{good_, 0}, damage);
        request.handle = std::bit_cast<Handle>(with_checksum(request.handle));
        Parcel parcel;
        expect(ask(good_.share.endpoint, request, parcel) == 0, "the exporter answers");
        const Reply &reply = parcel.reply;
        if (reply.status == CISTERN_OK) {
            expect(request.handle.share.secret == good_.share.secret &&
                       request.first_part < good_.share.part_count() &&
                       parcel.descriptors.size() == 2 + reply.ticket_count,
                   "only what was given out is sent");
        } else {
            expect(parcel.descriptors.empty() && reply.message[0] != '\0',
                   "a refusal says why, and carries nothing");
        }
    }

    // A relay stands in for the exporter, and damages its first reply.
    void try_reply(std::string_view damage) const {
        Parcel parcel;
        expect(ask(good_.share.endpoint, {good_, 0}, parcel) == 0, "the exporter answers");
        parcel.reply = damaged(parcel.reply, damage);
        Descriptor bell;
        expect(platform::create_bell(bell) == 0, "there is a descriptor to spare");
        std::thread relay{[&] {
            while ((platform::wait_for_input(std::array{bell.get(), relay_.get()},
                                             std::chrono::seconds{1}) &
                    1) == 0)
                answer(parcel);
        }};
        Handle handle = good_;
        handle.share.endpoint = relay_endpoint_;
        const bool has_opened = opens(with_checksum(handle));
        platform::ring(bell);
        relay.join();
        expect(has_opened || damage.find_first_not_of('\0') != std::string_view::npos,
               "a good reply is taken");
    }

private:
    [[nodiscard]] size_t words_changed(const Handle &handle) const {
        using Words = std::array<uint64_t, sizeof handle / sizeof(uint64_t)>;
        const auto before = std::bit_cast<Words>(good_);
        const auto after = std::bit_cast<Words>(handle);
        size_t count = 0;
        for (size_t at = 0; at < before.size(); ++at) count += before[at] != after[at] ? 1U : 0U;
        return count;
    }

    void answer(const Parcel &parcel) const {
        Descriptor caller;
        if (platform::accept_from(relay_, caller) != 0) return;
        Request request{};
        await(caller);
        platform::receive_message(caller, &request, sizeof request);
        std::vector<int> numbers;
        for (const Descriptor &descriptor : parcel.descriptors) numbers.push_back(descriptor.get());
        platform::send_message(caller, &parcel.reply, sizeof parcel.reply, numbers);
    }

    // What opens can be read from end to end. The importer is left with nothing.
    static bool opens(const cistern_ipc_handle &handle) {
        static cistern_pool *const importer = open_pool("os,ipc_timeout_ms=60000");
        void *ptr = nullptr;
        if (outcome_of([&] { return cistern_ipc_open(importer, &handle, &ptr); }) != CISTERN_OK) {
            expect(ptr == nullptr, "a refusal gives no pointer");
            return false;
        }
        cistern_block_info block{};
        block.struct_size = sizeof block;
        expect_ok(cistern_query(ptr, &block));
        const auto *bytes = static_cast<const volatile char *>(block.base);
        (void)bytes[0];
        (void)bytes[block.size - 1];
        expect_ok(cistern_ipc_close(ptr));
        expect_ok(cistern_pool_trim(importer, 0));
        return true;
    }

    cistern_pool *pool_;
    Handle good_{};
    const Token relay_endpoint_ = random_token();
    Descriptor relay_;
};

void fuzz(std::string_view input) {
    static const std::array exports{Export{"os,shareable,limit=8MiB"},
                                    Export{"os,shareable,pool=direct"}};
    if (input.empty()) return;
    const auto choice = static_cast<unsigned char>(input[0]);
    constexpr std::array tries{&Export::try_handle, &Export::try_request, &Export::try_reply};
    (exports[choice % exports.size()].*tries[choice % tries.size()])(input.substr(1));
}

}  // namespace
}  // namespace cistern::test

CISTERN_FUZZ(cistern::test::fuzz)
