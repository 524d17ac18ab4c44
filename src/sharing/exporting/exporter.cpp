#include "src/sharing/exporting/exporter.hpp"

#include <algorithm>
#include <span>

#include "src/platform/identity.hpp"
#include "src/sharing/extension.hpp"

namespace cistern::sharing {
namespace {

using core::Error;

constinit Exporter *current = nullptr;

// It takes the same time wherever they differ.
bool is_same_secret(const Token &one, const Token &other) {
    return ((one[0] ^ other[0]) | (one[1] ^ other[1])) == 0;
}

// An export that cannot be undone is not made for an importer that uses the memory in place.
cistern_status export_segment(const cistern_provider &provider, core::Regions &regions,
                              const core::Region &part, bool stays_in_process,
                              cistern_ticket &ticket) {
    const bool is_for_good = (provider.info.flags & CISTERN_PROVIDER_KEEPS_EXPORTS) != 0;
    if (is_for_good && stays_in_process &&
        (provider.sharing_info.flags & CISTERN_SHARING_NOT_WITH_ITSELF) != 0)
        return CISTERN_OK;
    const cistern_status status = provider.sharing.export_segment(
        provider.sharing.state, reinterpret_cast<void *>(part.base), part.size, &ticket);
    if (status == CISTERN_OK && is_for_good) regions.keep(part.base);
    return status;
}

cistern_status add_ticket(const cistern_provider &provider, core::Regions &regions,
                          const core::Region &part, Parcel &parcel) {
    cistern_ticket ticket = core::blank_ticket(part.size);
    const cistern_status status =
        part.page != nullptr
            ? provider.page_sharing.export_page(provider.page_sharing.state, part.page->handle,
                                                &ticket)
            : export_segment(provider, regions, part, parcel.stays_in_process, ticket);
    if (status != CISTERN_OK) return status;
    WireTicket &sent = parcel.reply.tickets[parcel.reply.ticket_count++];
    sent = {ticket.size, ticket.offset, ticket.descriptor >= 0 ? 1U : 0U,
            std::to_array(ticket.bytes)};
    if (ticket.descriptor >= 0) parcel.descriptors.emplace_back(ticket.descriptor);
    return CISTERN_OK;
}

}  // namespace

Exporter::Exporter()
    : host_{platform::host_identity()},
      process_{platform::process_identity()},
      server_{generations_, importers_,
              [this](const Request &request, Parcel &parcel) { answer(request, parcel); }} {}

Exporter &Exporter::retain() {
    if (current == nullptr) current = new Exporter;
    ++current->pools_;
    return *current;
}

std::unique_ptr<Exporter> Exporter::release() {
    return std::unique_ptr<Exporter>{--current->pools_ == 0 ? std::exchange(current, nullptr)
                                                            : nullptr};
}

// Were the socket left open here, importers would find it after the parent's death.
void Exporter::abandon() {
    if (current == nullptr) return;
    current->server_.close_descriptors();
    current->importers_.close_descriptors();
    std::exchange(current, nullptr)->generations_.file().reset();
}

void Exporter::publish(Share &share) {
    ShareFacts &facts = share.facts;
    facts.host = host_;
    facts.process = process_;
    facts.endpoint = server_.endpoint();
    facts.secret = random_token();
    facts.stamp = generations_.take();
    shares_.emplace(facts.stamp.generation, &share);
}

void Exporter::retract(const Share &share) {
    set_wanted(share, false);
    generations_.give_back(share.facts.stamp);
    shares_.erase(share.facts.stamp.generation);
}

void Exporter::set_wanted(const Share &share, bool is_wanted) {
    if (is_wanted) return generations_.show(share.facts.stamp);
    generations_.hide(share.facts.stamp);
    importers_.remind_later();
}

void Exporter::wait_for_thread(uintptr_t base, size_t size) const {
    kit::wait_until([&] {
        const std::lock_guard lock{exports_lock};
        return busy_end_ <= base || base + size <= busy_begin_;
    });
}

// The driver may take long, so it is called with no lock, and the pages are kept by a mark instead.
void Exporter::answer(const Request &request, Parcel &parcel) {
    const size_t most_parts = parcel.reply.tickets.size();
    parcel.descriptors.reserve(most_parts);
    std::unique_lock lock{exports_lock};
    const auto found = shares_.find(request.handle.share.stamp.generation);
    if (found == shares_.end() || !generations_.table().shows(request.handle.block))
        refuse_freed_block();
    const Share &share = *found->second;
    if (!is_same_secret(share.facts.secret, request.handle.share.secret) ||
        request.first_part >= share.parts.size())
        throw Error{CISTERN_INVALID_ARGUMENT, "no such handle was given out"};
    const auto rest = std::span{share.parts}.subspan(request.first_part);
    const std::vector parts(rest.begin(), rest.first(std::min(rest.size(), most_parts)).end());
    const cistern_provider &provider = *share.provider;
    core::Regions &regions = *share.regions;
    busy_begin_ = parts.front().base;
    busy_end_ = parts.back().end();
    lock.unlock();

    cistern_status status = CISTERN_OK;
    for (size_t index = 0; index < parts.size() && status == CISTERN_OK; ++index)
        status = add_ticket(provider, regions, parts[index], parcel);
    lock.lock();
    busy_begin_ = busy_end_ = 0;
    // Short of descriptors, it sends what it has. The importer asks again for the rest.
    if (parcel.reply.ticket_count == 0) core::check(status);
}

}  // namespace cistern::sharing
