#include "src/sharing/importing/mapping.hpp"

#include <cerrno>

#include "src/core/base/log.hpp"
#include "src/core/provider/usable_addresses.hpp"
#include "src/platform/identity.hpp"
#include "src/platform/memory.hpp"
#include "src/platform/shared_memory.hpp"
#include "src/transfer/host_registration.hpp"

namespace cistern::sharing {
namespace {

using core::check;
using core::fail;

void require_sense(bool makes_sense) {
    check_system(makes_sense ? 0 : EBADMSG, "use the exporter's reply");
}

// The table would not do: a dying exporter's memory can go before its lifeline.
void refuse_if_stale(const Handle &handle, uint64_t timeout_ms) {
    try {
        fetch(handle, 0, timeout_ms);
    } catch (const core::Error &error) {
        if (error.status == CISTERN_STALE) throw;
    }
}

}  // namespace

void Mapping::close() {
    const cistern_provider &provider = *provider_;
    const Form form = std::exchange(form_, Form::none);
    if (form == Form::none || form == Form::in_place) return;
    if (core::has_registrations()) core::end_registrations(base_, size_);
    if (provider.inherited) {
        if (is_of_files_) platform::unmap_pages(base_, size_);
        return;
    }
    const auto insist = [](auto step) { core::insist("an import stays mapped", step); };
    if (form == Form::segment)
        insist(
            [&] { return provider.sharing.close_segment(provider.sharing.state, base_, size_); });
    if (form != Form::pages) return;
    const auto &ops = provider.page_sharing;
    char *address = base_;
    for (const size_t size : page_sizes_) {
        insist([&] { return ops.unmap(ops.state, address, size); });
        address += size;
    }
    insist([&] { return ops.unreserve(ops.state, base_, size_); });
}

ExporterFiles Mapping::open(const Handle &handle, uint64_t timeout_ms) {
    const ShareFacts &share = handle.share;
    check_reach(share);
    is_of_files_ = share.family == decltype(share.family){"os"};
    for (;;) {
        Delivery delivery = fetch(handle, page_sizes_.size(), timeout_ms);
        if (share.page_count == 0) {
            try {
                open_segment(share, delivery.tickets.front());
            } catch (const core::Error &) {
                // A ticket with no descriptor does not keep its memory, so that may be the cause.
                if (delivery.tickets.front().descriptor < 0) refuse_if_stale(handle, timeout_ms);
                throw;
            }
        } else {
            for (const cistern_ticket &ticket : delivery.tickets) map_page(share, ticket);
            if (mapped_bytes_ < share.size) continue;
        }
        return {std::move(delivery.descriptors[0]), std::move(delivery.descriptors[1])};
    }
}

bool Mapping::set_lent(bool is_lent) {
    return !is_of_files_ || platform::set_inheritable(base_, size_, is_lent) == 0;
}

void Mapping::lose(bool is_open) {
    if (!std::exchange(is_of_files_, false)) return;
    if (is_open) platform::reserve_unmapped(base_, size_);
    form_ = Form::none;
}

void Mapping::check_reach(const ShareFacts &share) {
    cistern_provider &provider = *provider_;
    const auto require = [&](cistern_feature feature, const char *what, const char *remedy) {
        if (cistern_provider_supports(&provider, feature) == CISTERN_OK) return;
        check(fail(CISTERN_UNSUPPORTED, "%s cannot import %s: %s%s", provider.name.c_str(), what,
                   cistern_last_error(), remedy));
    };
    require(CISTERN_FEATURE_SHARING, "memory", "");
    if (share.family != std::to_array(provider.sharing_info.family)) {
        check(fail(CISTERN_UNSUPPORTED,
                   "the handle is for %.16s memory, which %s cannot map; open it with a pool of "
                   "that provider",
                   share.family.data(), provider.name.c_str()));
    }
    if (share.page_count != 0)
        require(CISTERN_FEATURE_PAGE_SHARING, "pages",
                "; open the exporter's pool with backing=native");
    const uint64_t host = platform::host_identity();
    if (host != share.host && host != 0 && share.host != 0) {
        check(fail(CISTERN_UNAVAILABLE,
                   "the handle is from another host, or another network namespace; memory is "
                   "shared only within one"));
    }
    check(provider.sharing.find_device(provider.sharing.state, share.device_uuid.data(), &device_));
}

void Mapping::open_segment(const ShareFacts &share, const cistern_ticket &ticket) {
    const cistern_provider &provider = *provider_;
    if ((provider.sharing_info.flags & CISTERN_SHARING_NOT_WITH_ITSELF) != 0 &&
        share.process == platform::process_identity()) {
        base_ = reinterpret_cast<char *>(share.address);
        form_ = Form::in_place;
        is_of_files_ = false;
        return;
    }
    require_sense(share.size <= ticket.size && ticket.offset <= ticket.size - share.size);
    void *base = nullptr;
    const auto &ops = provider.sharing;
    const auto open = [&] { return ops.open_segment(ops.state, &ticket, &base); };
    check(open());
    // A range that ends at 2^64 has no address for its end. A second mapping may lie elsewhere.
    if (void *top = base; reinterpret_cast<uintptr_t>(top) + ticket.size == 0) {
        const cistern_status status = open();
        core::insist("an import stays mapped",
                     [&] { return ops.close_segment(ops.state, top, ticket.size); });
        check(status);
    }
    base_ = static_cast<char *>(base);
    size_ = ticket.size;
    offset_ = ticket.offset;
    form_ = Form::segment;
    set_lent(false);
}

void Mapping::map_page(const ShareFacts &share, const cistern_ticket &ticket) {
    const auto &ops = provider_->page_sharing;
    require_sense(ticket.size != 0 && ticket.size <= share.size - mapped_bytes_ &&
                  page_sizes_.size() < share.page_count);
    if (form_ == Form::none) {
        page_sizes_.reserve(share.page_count);
        void *base = nullptr;
        check(core::take_usable(
            share.size, &base,
            [&](size_t asked, void **given) { return ops.reserve(ops.state, asked, given); },
            [&](void *given, size_t taken) { return ops.unreserve(ops.state, given, taken); }));
        base_ = static_cast<char *>(base);
        size_ = share.size;
        form_ = Form::pages;
    }
    check(ops.map(ops.state, base_ + mapped_bytes_, &ticket));
    page_sizes_.push_back(ticket.size);
    mapped_bytes_ += ticket.size;
    set_lent(false);
}

}  // namespace cistern::sharing
