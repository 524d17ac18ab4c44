# Marks the constructors that take over a reference, which are not for users.
struct Owned end

"""
    Pool(spec)

A pool such as `Pool("os")` or `Pool("cuda:0,memory=managed")`. `close` or the garbage collector lets go
of it, and its arrays keep it open until they are gone too.
"""
mutable struct Pool
    @atomic handle::Handle

    Pool(::Owned, handle::Handle) = finalizer(close, new(handle))
end

function Pool(spec::AbstractString)
    handle = Ref{Handle}()
    check(ccall(address(:pool_open), Cint, (Cstring, Ref{Handle}), spec, handle))
    return Pool(Owned(), handle[])
end

function Base.deepcopy_internal(pool::Pool, seen::IdDict)
    return get!(seen, pool) do
        GC.@preserve pool check(ccall(address(:pool_retain), Cint, (Handle,), handle(pool)))
        Pool(Owned(), handle(pool))
    end
end

Serialization.serialize(::AbstractSerializer, ::Pool) =
    throw(ArgumentError("a pool cannot be serialized; open it again by its spec"))

function Base.close(pool::Pool)::Nothing
    ccall(address(:pool_close), Cint, (Handle,), @atomicswap pool.handle = C_NULL)
    return nothing
end

function handle(pool::Pool)::Handle
    found = @atomic pool.handle
    return found == C_NULL ? throw(ArgumentError("the pool is closed")) : found
end

struct ProviderInfo
    struct_size::Csize_t
    name::Cstring
    texts::NTuple{2,Cstring}
    route::Cint
    kind::Cint
    device::Int32
    device_count::Int32
end

const DEVICE_MEMORY = 3

provider_info(pool::Handle)::ProviderInfo =
    filled(:provider_describe, ccall(address(:pool_provider), Handle, (Handle,), pool), ProviderInfo)

function Base.show(io::IO, pool::Pool)
    open = (@atomic pool.handle) != C_NULL
    name = open ? GC.@preserve(pool, unsafe_string(provider_info(handle(pool)).name)) : "closed"
    return print(io, "Pool(", name, ")")
end

struct Stats
    struct_size::Csize_t
    live_blocks::Csize_t
    live_bytes::Csize_t
    held_bytes::Csize_t
    peak_held_bytes::Csize_t
    others::NTuple{4,Csize_t}
    peak_live_bytes::Csize_t
end

const STATS = (:live_blocks, :live_bytes, :held_bytes, :peak_held_bytes, :peak_live_bytes)

"""The pool's `live_blocks`, `live_bytes`, `held_bytes`, `peak_held_bytes` and `peak_live_bytes`."""
function stats(pool::Pool)::NamedTuple{STATS,NTuple{length(STATS),Int}}
    figures = GC.@preserve pool filled(:pool_stats, handle(pool), Stats)
    return NamedTuple{STATS}(map(name -> Int(getfield(figures, name)), STATS))
end

"""Starts both peaks anew, from what is live and held now."""
function reset_peaks!(pool::Pool)::Pool
    GC.@preserve pool check(ccall(address(:pool_reset_peaks), Cint, (Handle,), handle(pool)))
    return pool
end

"""
Changes the cap on held bytes; `nothing` lifts it. If the pool holds more even after a trim, it throws a
`CisternError` whose status is `:busy`.
"""
function set_limit!(pool::Pool, limit_bytes::Union{Integer,Nothing})::Pool
    bytes = something(limit_bytes, typemax(Csize_t))
    bytes < 0 && throw(ArgumentError("a limit cannot be negative"))
    GC.@preserve pool check(ccall(address(:pool_set_limit), Cint, (Handle, Csize_t), handle(pool), bytes))
    return pool
end

"""Gives idle memory back, until the pool holds no more than `keep_bytes`."""
function trim!(pool::Pool, keep_bytes::Integer=0)::Pool
    GC.@preserve pool check(ccall(address(:pool_trim), Cint, (Handle, Csize_t), handle(pool), keep_bytes))
    return pool
end

"""Waits for the work on a stream of the pool's device, given as the vendor's handle."""
function synchronize(pool::Pool, stream::Ptr=C_NULL)::Nothing
    GC.@preserve pool check(ccall(address(:stream_synchronize), Cint, (Handle, Handle), handle(pool), stream))
end
