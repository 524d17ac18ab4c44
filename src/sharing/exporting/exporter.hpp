// What all of a process's exporting pools have in common: the table, the shares, the importers and
// the thread.
#pragma once

#include <unordered_map>

#include "src/core/pool/pool.hpp"
#include "src/sharing/exporting/server.hpp"

namespace cistern::sharing {

// It holds no memory and no descriptor: those are asked of the provider when an importer comes.
struct Share {
    ShareFacts facts;
    const cistern_provider *provider;
    core::Regions *regions;
    std::vector<core::Region> parts;
    size_t blocks = 0;  // exported and live
};

// Unless a function says otherwise, the caller holds exports_lock.
class Exporter {
public:
    // For one more pool. It throws Error.
    static Exporter &retain();
    // In a forked child, which starts its own if it needs one.
    static void abandon();
    // The caller destroys the result once it has released the lock.
    [[nodiscard]] static std::unique_ptr<Exporter> release();

    [[nodiscard]] Generations &generations() { return generations_; }
    [[nodiscard]] Importers &importers() { return importers_; }

    // Completes the share's facts, and lets importers ask for it. It throws Error.
    void publish(Share &share);
    void retract(const Share &share);
    // Whether importers may keep it cached.
    void set_wanted(const Share &share, bool is_wanted);

    // Returns once the thread is exporting none of these addresses. The caller holds no lock.
    void wait_for_thread(uintptr_t base, size_t size) const;

private:
    Exporter();
    void answer(const Request &request, Parcel &parcel);

    Generations generations_;
    Importers importers_{generations_.table()};
    std::unordered_map<uint64_t, const Share *> shares_;  // by generation
    uintptr_t busy_begin_ = 0;
    uintptr_t busy_end_ = 0;
    size_t pools_ = 0;
    const uint64_t host_;
    const uint64_t process_;
    Server server_;  // last, so that its thread stops first
};

}  // namespace cistern::sharing
