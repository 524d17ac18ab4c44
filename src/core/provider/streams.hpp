// Calls on a provider's streams that several parts of the core make.
#pragma once

#include "src/core/provider/provider.hpp"

namespace cistern::core {

// CISTERN_UNSUPPORTED if the stream is being captured. The provider has the stream group.
cistern_status describe_stream(const cistern_provider &provider, void *stream,
                               cistern_stream_info &info);

// It refuses the same.
inline cistern_status synchronize(const cistern_provider &provider, void *stream) {
    cistern_stream_info info;
    CISTERN_TRY(describe_stream(provider, stream, info));
    return provider.streams.synchronize_stream(provider.streams.state, stream);
}

// For all work in the provider's context, whoever queued it. Throws Error.
void wait_for_context(const cistern_provider &provider);

// In a stack, the provider that will destroy the stream must be the one that made it.
inline cistern_status create_transfer_stream(const cistern_provider &provider, void **stream) {
    const auto &transfers = provider.transfers;
    const auto &streams = provider.streams;
    const bool has_own_way = transfers.create_stream != nullptr && transfers.state == streams.state;
    return (has_own_way ? transfers.create_stream : streams.create_stream)(streams.state, stream);
}

}  // namespace cistern::core
