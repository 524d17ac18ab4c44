#include "providers/numa/topology.hpp"

#include <hwloc.h>
#include <strings.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "src/support/immovable.hpp"
#include "src/support/try.hpp"

namespace cistern::numa {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

Bitmap new_bitmap() {
    return {hwloc_bitmap_alloc(), hwloc_bitmap_free};
}

class Topology : support::Immovable {
public:
    explicit Topology(const cistern_services &services) : services_{services} {}
    ~Topology() {
        if (topology_ != nullptr) hwloc_topology_destroy(topology_);
    }

    cistern_status load(const char *near) {
        const auto devices =
            near == nullptr ? HWLOC_TYPE_FILTER_KEEP_NONE : HWLOC_TYPE_FILTER_KEEP_ALL;
        if (!viewers_ || !chosen_ || hwloc_topology_init(&topology_) != 0 ||
            hwloc_topology_set_type_filter(topology_, HWLOC_OBJ_PCI_DEVICE, devices) != 0 ||
            discover() != 0)
            return services_.fail(CISTERN_UNAVAILABLE, "hwloc cannot read this machine's topology");
        if (near != nullptr) return view_from_device(near);
        if (hwloc_topology_is_thissystem(topology_) == 0 ||
            hwloc_get_cpubind(topology_, viewers_.get(), HWLOC_CPUBIND_PROCESS) != 0)
            hwloc_bitmap_fill(viewers_.get());
        hwloc_bitmap_and(viewers_.get(), viewers_.get(),
                         hwloc_topology_get_topology_cpuset(topology_));
        return CISTERN_OK;
    }

    cistern_status choose(const char *wanted, bool has_near, Numbers &nodes) {
        const auto is = [wanted](const char *word) { return strcasecmp(wanted, word) == 0; };
        if (is("nearest")) {
            choose_nearest();
        } else if (is("highest_bandwidth")) {
            CISTERN_TRY(choose_best(HWLOC_MEMATTR_ID_BANDWIDTH, "bandwidth"));
        } else if (is("lowest_latency")) {
            CISTERN_TRY(choose_best(HWLOC_MEMATTR_ID_LATENCY, "latency"));
        } else if (has_near) {
            return services_.fail(CISTERN_INVALID_ARGUMENT,
                                  "near goes with nodes=nearest, highest_bandwidth or "
                                  "lowest_latency, and with no node's number");
        } else if (is("highest_capacity")) {
            choose_largest();
        } else if (is("all")) {
            hwloc_bitmap_fill(chosen_.get());
        } else {
            return read_list(wanted, nodes);
        }
        for (const unsigned node : all_nodes()) {
            if (hwloc_bitmap_isset(chosen_.get(), node) != 0) nodes.add(node);
        }
        if (nodes.count != 0) return CISTERN_OK;
        return services_.fail(CISTERN_UNAVAILABLE, "no node that this process may use is %s",
                              wanted);
    }

    void describe(Choice &choice) const {
        hwloc_bitmap_zero(viewers_.get());
        for (const unsigned number : choice.nodes) {
            const hwloc_obj *node = hwloc_get_numanode_obj_by_os_index(topology_, number);
            choice.total_bytes += node->attr->numanode.local_memory;
            hwloc_bitmap_or(viewers_.get(), viewers_.get(), node->cpuset);
        }
        hwloc_bitmap_list_snprintf(choice.cpus.data(), choice.cpus.size(), viewers_.get());
        choice.node_bound = all_nodes().end()[-1] + 1;
        choice.is_this_machine = hwloc_topology_is_thissystem(topology_) != 0;
    }

private:
    // The component x86, where there is one, would move this thread from processor to processor.
    int discover() {
        hwloc_topology_set_components(topology_, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
        return hwloc_topology_load(topology_);
    }

    [[nodiscard]] hwloc_obj_t next(hwloc_obj_type_t type, hwloc_obj_t previous) const {
        return hwloc_get_next_obj_by_type(topology_, type, previous);
    }

    template <typename Visit>
    void visit_nodes(Visit visit) const {
        for (hwloc_obj_t node = nullptr; (node = next(HWLOC_OBJ_NUMANODE, node)) != nullptr;)
            visit(node);
    }

    // Those that this process may use, in order.
    [[nodiscard]] Numbers all_nodes() const {
        Numbers nodes;
        visit_nodes([&](hwloc_obj_t node) {
            if (node->os_index < most_nodes) nodes.add(node->os_index);
        });
        std::sort(nodes.values.begin(), nodes.values.begin() + nodes.count);
        return nodes;
    }

    cistern_status view_from_device(const char *near) {
        std::array<char, CISTERN_PCI_ADDRESS_BYTES> located{};
        const bool is_address = std::strspn(near, "0123456789abcdefABCDEF:.") == std::strlen(near);
        if (!is_address) {
            const cistern_status status = services_.locate_device(near, located.data());
            if (status != CISTERN_OK)
                return services_.fail(status, "near takes a GPU, as cuda:0, or a PCI address: %s",
                                      services_.last_error());
        }
        const char *address = is_address ? near : located.data();
        hwloc_obj_t device = hwloc_get_pcidev_by_busidstring(topology_, address);
        // A virtual machine may hide it, and with one node that makes no difference.
        if (device == nullptr && (is_address || all_nodes().count > 1)) {
            return services_.fail(
                CISTERN_UNAVAILABLE,
                "near: this machine shows no PCI device at %s; lspci -D lists them", address);
        }
        const hwloc_obj *place = device == nullptr
                                     ? hwloc_get_root_obj(topology_)
                                     : hwloc_get_non_io_ancestor_obj(topology_, device);
        hwloc_bitmap_copy(viewers_.get(), place->cpuset);
        local_nodes_ = place->nodeset;
        return CISTERN_OK;
    }

    cistern_status read_list(const char *text, Numbers &nodes) const {
        if (!nodes.parse(text)) {
            return services_.fail(CISTERN_INVALID_ARGUMENT,
                                  "nodes cannot be \"%s\"; write a list such as \"0,2-3\", or all, "
                                  "nearest, highest_bandwidth, highest_capacity or lowest_latency",
                                  text);
        }
        const Numbers all = all_nodes();
        const NodeSet present = all.as_set();
        NodeSet seen;
        for (const unsigned node : nodes) {
            if (!present.has(node)) {
                return services_.fail(CISTERN_UNAVAILABLE,
                                      "there is no node %u that this process may use; it has %s",
                                      node, ListText{all}.c_str());
            }
            if (seen.has(node))
                return services_.fail(CISTERN_INVALID_ARGUMENT, "nodes lists %u twice", node);
            seen.add(node);
        }
        return CISTERN_OK;
    }

    // Adds those with the highest score. A node that has none scores 0.
    template <typename Score>
    void add_highest(Score score) {
        uint64_t best = 1;
        visit_nodes([&](hwloc_obj_t node) { best = std::max<uint64_t>(best, score(node)); });
        visit_nodes([&](hwloc_obj_t node) {
            if (score(node) == best) hwloc_bitmap_set(chosen_.get(), node->os_index);
        });
    }

    template <typename Score>
    void add_highest_for_each_viewer(Score score) {
        for (hwloc_obj_t unit = nullptr; (unit = next(HWLOC_OBJ_PU, unit)) != nullptr;) {
            if (hwloc_bitmap_intersects(unit->cpuset, viewers_.get()) != 0)
                add_highest([&](hwloc_obj_t node) { return score(unit->cpuset, node); });
        }
    }

    void choose_largest() {
        add_highest([](hwloc_obj_t node) { return node->attr->numanode.local_memory + 1; });
    }

    // Memory that is local to a whole machine or socket is further than that of a part of it.
    void choose_nearest() {
        add_highest_for_each_viewer([](hwloc_cpuset_t viewer, hwloc_obj_t node) -> uint64_t {
            if (hwloc_bitmap_isincluded(viewer, node->cpuset) == 0) return 0;
            return UINT64_MAX - static_cast<uint64_t>(hwloc_bitmap_weight(node->cpuset));
        });
        // This process may use none of the processors beside the device.
        if (hwloc_bitmap_iszero(chosen_.get()) != 0 && local_nodes_ != nullptr)
            hwloc_bitmap_copy(chosen_.get(), local_nodes_);
    }

    cistern_status choose_best(hwloc_memattr_id_t attribute, const char *name) {
        add_highest_for_each_viewer([&](hwloc_cpuset_t viewer, hwloc_obj_t node) -> uint64_t {
            hwloc_location from{HWLOC_LOCATION_TYPE_CPUSET, {viewer}};
            hwloc_uint64_t value = 0;
            if (hwloc_memattr_get_value(topology_, attribute, node, &from, 0, &value) != 0)
                return 0;
            return attribute == HWLOC_MEMATTR_ID_LATENCY ? UINT64_MAX - value : value;
        });
        if (all_nodes().count == 1) hwloc_bitmap_fill(chosen_.get());
        if (hwloc_bitmap_iszero(chosen_.get()) == 0) return CISTERN_OK;
        return services_.fail(CISTERN_UNSUPPORTED,
                              "this machine's firmware gives no %s for its nodes; name them by "
                              "number, or as nearest",
                              name);
    }

    const cistern_services &services_;
    hwloc_topology_t topology_ = nullptr;
    Bitmap viewers_ = new_bitmap();  // the processors from which the memory is seen
    Bitmap chosen_ = new_bitmap();
    hwloc_const_nodeset_t local_nodes_ = nullptr;  // of the device
};

}  // namespace

cistern_status choose_nodes(const cistern_services &services, const char *wanted, const char *near,
                            Choice &choice) {
    Topology topology{services};
    CISTERN_TRY(topology.load(near));
    CISTERN_TRY(topology.choose(wanted, near != nullptr, choice.nodes));
    topology.describe(choice);
    return CISTERN_OK;
}

}  // namespace cistern::numa
