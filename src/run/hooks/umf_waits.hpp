// Cistern's heap as a UMF pool whose frees wait as Unified Runtime's do on Level Zero.
#pragma once

namespace cistern::run::unified {

// For umfPoolCreate.
const void *waiting_pool_ops(bool is_host);

}  // namespace cistern::run::unified
