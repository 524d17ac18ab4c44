#include "test/drivers/gpu/contexts.hpp"

namespace cistern::simulated {

void Contexts::check_device(int device) const {
    if (device < 0 || device >= profile_.device_count) throw Refusal{Error::invalid_device};
}

Handle Contexts::primary(int device) {
    return 0xc000'0000 + 16 * static_cast<Handle>(device);
}

Handle Contexts::retain_primary(int device) {
    return retain(primary(device), device);
}

Handle Contexts::create(int device) {
    return retain(last_created_ += 16, device);
}

Handle Contexts::retain(Handle context, int device) {
    check_device(device);
    Context &state = contexts_[context];
    state.device = device;
    if (state.id == 0) state.id = ++last_id_;
    ++state.references;
    if (caller().observed) ++state.observed_references;
    return context;
}

bool Contexts::release(Handle context) {
    Context &state = find(context);
    if (caller().observed) {
        violations_.require(state.observed_references != 0, Error::invalid_context,
                            "released a context that it did not retain");
        --state.observed_references;
    }
    return --state.references == 0 && contexts_.erase(context) == 1;
}

Contexts::Context &Contexts::find(Handle context) {
    violations_.require(alive(context), Error::invalid_context, "stale context");
    return contexts_.at(context);
}

int Contexts::device_of(Handle context) {
    return find(context).device;
}

void Contexts::reset(Handle context) {
    find(context).id = 0;
}

uint64_t Contexts::id_of(Handle context) {
    const uint64_t id = alive(context) ? find(context).id : 0;
    if (id == 0) throw Refusal{Error::context_reset};
    return id;
}

void Contexts::push(Handle context) {
    find(context);
    stacks_[caller().thread].push_back(context);
}

Handle Contexts::pop() {
    const Handle context = top();
    violations_.require(context != 0, Error::invalid_context, "no context to pop");
    stacks_[caller().thread].pop_back();
    if (stacks_[caller().thread].empty()) stacks_.erase(caller().thread);
    return context;
}

Handle Contexts::top() {
    const auto stack = stacks_.find(caller().thread);
    return stack == stacks_.end() ? 0 : stack->second.back();
}

Handle Contexts::current() {
    const Handle context = top();
    violations_.require(context != 0, Error::invalid_context, "no context is current");
    find(context);
    id_of(context);
    return context;
}

void Contexts::count(Resources &resources) const {
    for (const auto &[handle, state] : contexts_) resources.contexts += state.observed_references;
}

}  // namespace cistern::simulated
