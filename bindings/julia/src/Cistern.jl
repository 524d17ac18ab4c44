"""
Cistern's memory pools, and arrays that the host and a GPU both use.

It loads the library that `CISTERN_LIBRARY` names, or else the installed `libcistern`.
"""
module Cistern

using Libdl: dlopen, dlsym
using Serialization: Serialization, AbstractSerializer

export Pool, UnifiedArray, CisternError, stats, trim!, prefetch!, advise!, record_stream!
export reset_peaks!, set_limit!, set_label!, suspend!, resume!, restore!, with_host

include("library.jl")
include("pool.jl")
include("array.jl")
include("bulk.jl")
include("migration.jl")
include("sharing.jl")

end
