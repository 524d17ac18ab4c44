#include "src/core/provider/upstream.hpp"

#include <utility>

#include "src/core/base/abi.hpp"
#include "src/core/provider/provider_features.hpp"
#include "src/core/provider/streams.hpp"

namespace cistern::core {
namespace {

template <typename Result, typename... Arguments>
using Op = Result (*)(void *, Arguments...);

cistern_provider &from(void *view) {
    return *static_cast<cistern_provider *>(view);
}

// Becomes whichever op it initialises, and passes the call to that op of the provider's group. The
// group may belong to any level of a stack, so only the core knows its first argument.
template <auto Member, size_t Index>
struct Relay {
    template <typename Result, typename... Arguments>
    constexpr operator Op<Result, Arguments...>() const {
        return [](void *view, Arguments... arguments) {
            const auto &group = from(view).*Member;
            return op_at<Op<Result, Arguments...>>(group, Index)(group.state, arguments...);
        };
    }
};

template <auto Member, typename Ops, size_t... Indices>
constexpr Ops relay_each(std::index_sequence<Indices...> /*ops*/) {
    return {sizeof(Ops), Relay<Member, Indices>{}...};
}

// The source is the view that another stacked provider was given.
cistern_status copy_peer(void *view, void *dst, void *src_view, const void *src, size_t size,
                         void *stream) {
    const auto &to = from(view).transfers;
    const auto &source = from(src_view).transfers;
    if (to.copy_peer != source.copy_peer) {
        return fail(CISTERN_UNSUPPORTED, "%s cannot copy straight from %s; use cistern_copy",
                    from(view).name.c_str(), from(src_view).name.c_str());
    }
    return to.copy_peer(to.state, dst, source.state, src, size, stream);
}

template <auto Member, typename Ops>
const Ops *relays_to(const Group<Ops> & /*group*/) {
    static constexpr Ops table = [] {
        Ops ops = relay_each<Member, Ops>(std::make_index_sequence<op_count<Ops>>{});
        if constexpr (std::is_same_v<Ops, cistern_transfer_ops>) {
            ops.copy_peer = copy_peer;
            ops.create_stream = [](void *view, void **stream) {
                return create_transfer_stream(from(view), stream);
            };
        }
        return ops;
    }();
    return &table;
}

cistern_status get_group(void *view, cistern_feature feature, const void **ops) {
    *ops = nullptr;
    CISTERN_TRY(cistern_provider_supports(&from(view), feature));
    visit_groups([&]<auto Member>(cistern_feature candidate) {
        if (candidate == feature) *ops = relays_to<Member>(from(view).*Member);
    });
    return CISTERN_OK;
}

template <auto Member, typename... Arguments>
cistern_status call_if_present(void *view, Arguments... arguments) {
    const auto op = from(view).ops.*Member;
    return op == nullptr ? CISTERN_UNSUPPORTED : op(from(view).state, arguments...);
}

constexpr cistern_provider_ops view_ops{
    .struct_size = sizeof view_ops,
    .options = nullptr,
    .option_count = 0,
    .create = nullptr,
    .destroy = nullptr,
    .describe = nullptr,
    .alloc = [](void *view, size_t size,
                void **ptr) { return from(view).ops.alloc(from(view).state, size, ptr); },
    .free = [](void *view, void *ptr,
               size_t size) { return from(view).ops.free(from(view).state, ptr, size); },
    .get_group = get_group,
    .available = [](void *view,
                    size_t *bytes) { return cistern_provider_available(&from(view), bytes); },
    .discard = call_if_present<&cistern_provider_ops::discard>,
    .zero = call_if_present<&cistern_provider_ops::zero>,
    .move_page = call_if_present<&cistern_provider_ops::move_page>,
};

}  // namespace

cistern_upstream view_of(cistern_provider &provider) {
    return {sizeof(cistern_upstream), &provider, &view_ops, &provider.info};
}

}  // namespace cistern::core
