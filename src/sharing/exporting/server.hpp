// The helper thread, which hands descriptors to importers. It waits for none of them.
#pragma once

#include <functional>
#include <thread>

#include "src/sharing/exporting/importers.hpp"
#include "src/sharing/wire.hpp"
#include "src/support/immovable.hpp"

namespace cistern::sharing {

class Server : support::Immovable {
public:
    // Adds tickets and their descriptors to the parcel, or throws Error.
    using Answer = std::function<void(const Request &, Parcel &)>;

    // It holds the table's lifeline from when this returns. Throws Error.
    Server(Generations &generations, Importers &importers, Answer answer);
    ~Server();

    [[nodiscard]] const Token &endpoint() const { return endpoint_; }

    // In a forked child, in place of the destructor.
    void close_descriptors();

private:
    void serve();
    void admit();
    void attend();
    // False if the request has not come yet.
    bool reply_to(const platform::Descriptor &caller);

    Generations &generations_;
    Importers &importers_;
    const Answer answer_;
    const Token endpoint_ = random_token();
    platform::Descriptor listener_;
    platform::Descriptor stop_bell_;
    // Those that have connected and not yet asked. The oldest makes way, and will try again.
    std::array<platform::Descriptor, 8> callers_;
    size_t next_caller_ = 0;
    std::atomic<bool> is_running_{false};
    std::thread thread_;
};

}  // namespace cistern::sharing
