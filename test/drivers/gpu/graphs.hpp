// Graphs, their executables, and the user objects that they hold.
#pragma once

#include <map>

#include "test/drivers/gpu/scheduler.hpp"

namespace cistern::simulated {

// An executable is a copy of its graph.
struct Graph {
    std::vector<Work> nodes{};  // in the order of capture, which is one that they may run in
    std::vector<std::shared_ptr<void>> objects{};
};

class Graphs {
public:
    explicit Graphs(Violations &violations) : violations_(violations) {}

    Handle create(Graph graph = {}) {
        graphs_.emplace(last_handle_ += 16, std::move(graph));
        return last_handle_;
    }

    Graph &find(Handle graph) {
        violations_.require(graphs_.contains(graph), Error::invalid_value, "stale graph handle");
        return graphs_.at(graph);
    }

    void destroy(Handle graph) {
        find(graph);
        graphs_.erase(graph);
    }

    // The caller has one reference. The destructor runs inside the call that drops the last.
    Handle create_object(void *data, void (*destructor)(void *), unsigned references,
                         unsigned flags) {
        constexpr unsigned no_destructor_sync = 1;
        if (references != 1 || flags != no_destructor_sync) throw Refusal{Error::unsupported};
        objects_.emplace(last_handle_ += 16, std::shared_ptr<void>{data, destructor});
        return last_handle_;
    }

    void share_object(Handle graph, Handle object, unsigned references, unsigned flags) {
        if (references != 1 || flags != 0) throw Refusal{Error::unsupported};
        violations_.require(objects_.contains(object), Error::invalid_value, "stale user object");
        find(graph).objects.push_back(objects_.at(object));
    }

    void release_object(Handle object, unsigned references) {
        violations_.require(references == 1 && objects_.erase(object) == 1, Error::invalid_value,
                            "the caller has no such reference to the user object");
    }

    // An object that its maker never released is never destroyed.
    ~Graphs() {
        static auto *const kept = new std::vector<std::shared_ptr<void>>;
        for (auto &[handle, object] : objects_) kept->push_back(std::move(object));
    }
    Graphs(const Graphs &) = delete;

private:
    Violations &violations_;
    std::map<Handle, Graph> graphs_;
    std::map<Handle, std::shared_ptr<void>> objects_;
    Handle last_handle_ = 0x6000'0000;
};

}  // namespace cistern::simulated
