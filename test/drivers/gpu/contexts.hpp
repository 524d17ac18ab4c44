// Devices, their contexts, and each thread's stack of them.
#pragma once

#include <map>

#include "test/drivers/control.hpp"
#include "test/drivers/gpu/caller.hpp"

namespace cistern::simulated {

class Contexts {
public:
    Contexts(const Profile &profile, Violations &violations)
        : profile_(profile), violations_(violations) {}

    void check_device(int device) const;

    // A device's primary context has the same handle each time it comes to life.
    static Handle primary(int device);
    Handle retain_primary(int device);
    Handle create(int device);
    // Drops one reference, and says whether that was the last.
    bool release(Handle context);
    [[nodiscard]] bool alive(Handle context) const { return contexts_.contains(context); }
    int device_of(Handle context);
    // It keeps its handle and its references, but serves no call until it is retained again.
    void reset(Handle context);
    // Another after each reset.
    uint64_t id_of(Handle context);

    void push(Handle context);
    Handle pop();
    // The top of this thread's stack, or 0.
    Handle top();
    // The same, for a call that needs one.
    Handle current();

    void count(Resources &resources) const;

private:
    struct Context {
        int device = 0;
        uint64_t id = 0;  // none from a reset to the next retain
        size_t references = 0;
        size_t observed_references = 0;
    };

    Handle retain(Handle context, int device);
    Context &find(Handle context);

    const Profile &profile_;
    Violations &violations_;
    std::map<Handle, Context> contexts_;
    std::map<uint64_t, std::vector<Handle>> stacks_;  // by thread
    uint64_t last_id_ = 0;
    Handle last_created_ = 0xc100'0000;
};

}  // namespace cistern::simulated
