// The exporters that this process has mapped shares of, and the thread that hears from them.
#pragma once

#include <memory>
#include <thread>

#include "src/sharing/importing/mapping.hpp"
#include "src/sharing/seat.hpp"
#include "src/sharing/slots.hpp"
#include "src/support/immovable.hpp"
#include "src/support/list.hpp"

namespace cistern::sharing {

// All that is here needs imports_lock.
class Peer {
public:
    Peer(const Token &name, const ExporterFiles &files);  // throws Error

    // A place in the seat for one more import. It throws Error.
    uint32_t add_place();
    void remove_place(uint32_t place);
    [[nodiscard]] uint32_t place_count() const { return places_.used_count(); }

    const Token endpoint;
    platform::SharedMemory<const Table> table;
    Seat seat;         // not taken once the exporter has hung up, or in a child with nothing open
    Seat childs_seat;  // during a fork
    size_t imports = 0;
    Peer *previous = nullptr;
    Peer *next = nullptr;

private:
    Slots places_;
};

class Peers {
    struct Watcher;

public:
    // The thread, once it is not needed. Destroy this with no lock held.
    class Retired : support::Immovable {
    public:
        ~Retired();

    private:
        friend Peers;
        std::shared_ptr<Watcher> watcher_;
        std::thread thread_;
    };

    // Null unless it has a seat there.
    static Peer *find(const Token &endpoint);
    // It throws Error.
    static Peer &meet(const Token &endpoint, const ExporterFiles &files);
    // Forgets those that have no import, and with the last the thread.
    static void prune(Retired &retired);

    // Starts the thread, if it can. That calls on_news with no lock held, which must call answer.
    static void watch(void (*on_news)());
    // While it is not, nothing may be cached.
    [[nodiscard]] static bool is_watching() { return watcher_ != nullptr; }
    static void answer();
    static void wake();

    // In a forked child, which takes the seats that were made for it. The caller counts each
    // peer's imports anew.
    static void forked();

private:
    static void unwatch(const Peer &peer);

    static inline constinit support::List<Peer> all_;
    static inline constinit Watcher *watcher_ = nullptr;
};

}  // namespace cistern::sharing
