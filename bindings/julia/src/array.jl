struct Shape
    struct_size::Csize_t
    element_bytes::Csize_t
    alignment::Csize_t
    element::Cint
    is_column_major::Int32
    rank::Int64
    extents::NTuple{8,Int64}
    lower_bounds::NTuple{8,Int64}
end

struct ArrayInfo
    struct_size::Csize_t
    shape::Ptr{Shape}
    bytes::Csize_t
    device::Handle
    host::Handle
    pool::Handle
end

element_code(::Type)::Cint = 0
element_code(::Type{Bool})::Cint = 1
element_code(::Type{<:Signed})::Cint = 2
element_code(::Type{<:Unsigned})::Cint = 3
element_code(::Type{<:Base.IEEEFloat})::Cint = 4
element_code(::Type{<:Complex{<:Base.IEEEFloat}})::Cint = 5

"""
    UnifiedArray{T}(undef, pool, dims...)
    UnifiedArray(pool, array)

A dense array in a pool of managed, pinned or host memory. `pointer` is good in kernels too, for as long
as the array is kept alive. `finalize` frees it at once, and its views must not be used after that.
"""
mutable struct UnifiedArray{T,N} <: DenseArray{T,N}
    @atomic handle::Handle
    data::Ptr{T}
    dims::NTuple{N,Int}

    function UnifiedArray{T,N}(::Owned, handle::Handle, dims::NTuple{N,Int}) where {T,N}
        data = Ptr{T}(filled(:array_describe, handle, ArrayInfo).host)
        return finalizer(release, new{T,N}(handle, data, dims))
    end
end

# It takes no lock of Julia's and never yields, and the library lets any thread free.
function release(array::UnifiedArray)::Nothing
    array.dims = map(zero, array.dims)
    array.data = C_NULL
    ccall(address(:array_release), Cint, (Handle,), @atomicswap array.handle = C_NULL)
    return nothing
end

"""The `cistern_array *`, which C++ sees as a column-major `cistern::Array`."""
function handle(array::UnifiedArray)::Handle
    found = @atomic array.handle
    return found == C_NULL ? throw(ArgumentError("the array has been freed")) : found
end

# The collector does not see the pool's memory, and so would let dead arrays pile up.
const UNCOLLECTED_BYTES = Threads.Atomic{Int}(0)

function collect_now_and_then(pool::Handle, bytes::Int)::Nothing
    uncollected = Threads.atomic_add!(UNCOLLECTED_BYTES, bytes)
    uncollected < 1 << 28 && return nothing
    live_bytes = filled(:pool_stats, pool, NTuple{3,Int})[3]
    2 * uncollected < live_bytes && return nothing
    UNCOLLECTED_BYTES[] = bytes
    GC.gc(live_bytes > 3 * uncollected ÷ 2)
    return nothing
end

function create(pool::Handle, ::Type{T}, dims::NTuple{N,Int})::UnifiedArray{T,N} where {T,N}
    isbitstype(T) || throw(ArgumentError("$T is not a bits type, so it cannot live in a pool"))
    N <= 8 || throw(ArgumentError("an array has at most 8 dimensions"))
    provider_info(pool).kind == DEVICE_MEMORY &&
        throw(ArgumentError("the host cannot reach device memory; open the pool with memory=managed"))
    extents = ntuple(at -> Int64(get(dims, at, 0)), 8)
    shape = Shape(sizeof(Shape), Base.elsize(Vector{T}), Base.datatype_alignment(T), element_code(T), 1, N,
        extents, ntuple(_ -> 1, 8))
    made = Ref{Handle}()
    attempt() = ccall(address(:array_create), Cint, (Handle, Ref{Shape}, Ref{Handle}), pool, shape, made)
    status = attempt()
    if get(STATUSES, status, :ok) == :out_of_memory
        GC.gc()
        status = attempt()
    end
    check(status)
    array = UnifiedArray{T,N}(Owned(), made[], dims)
    collect_now_and_then(pool, sizeof(array))
    return array
end

UnifiedArray{T}(::UndefInitializer, pool::Pool, dims::Tuple{Vararg{Integer}}) where {T} =
    GC.@preserve pool create(handle(pool), T, map(Int, dims))
UnifiedArray{T}(::UndefInitializer, pool::Pool, dims::Integer...) where {T} =
    UnifiedArray{T}(undef, pool, dims)
UnifiedArray(pool::Pool, source::AbstractArray{T}) where {T} =
    copyto!(UnifiedArray{T}(undef, pool, size(source)), source)

function UnifiedArray{T,N}(::UndefInitializer, pool::Pool, dims...) where {T,N}
    return UnifiedArray{T}(undef, pool, dims...)::UnifiedArray{T,N}
end

"""One more reference to a `cistern_array *` of C++'s or Fortran's, whose host side it is."""
function UnifiedArray{T}(handle::Handle) where {T}
    info = filled(:array_describe, handle, ArrayInfo)
    shape = unsafe_load(info.shape)
    info.host == C_NULL && throw(ArgumentError("the array is on the device alone"))
    (shape.element, shape.element_bytes) == (element_code(T), Base.elsize(Vector{T})) ||
        throw(ArgumentError("the array's elements are not $T"))
    shape.rank < 2 || shape.is_column_major != 0 || throw(ArgumentError("the array is row-major"))
    check(ccall(address(:array_retain), Cint, (Handle,), handle))
    return UnifiedArray{T,Int(shape.rank)}(Owned(), handle, shape.extents[1:shape.rank])
end

# It comes back as an ordinary array.
Serialization.serialize(to::AbstractSerializer, array::UnifiedArray) = Serialization.serialize(to, Array(array))
Base.empty(::UnifiedArray{T,1}, ::Type{U}=T) where {T,U} = U[]

# A view's own check of its bounds does not see that the array has been freed.
data(array::UnifiedArray) = array.data == C_NULL ? throw(ArgumentError("the array has been freed")) : array.data

pool_of(array::UnifiedArray)::Handle = filled(:array_describe, handle(array), ArrayInfo).pool

Base.similar(array::UnifiedArray, ::Type{T}, dims::Dims) where {T} =
    isbitstype(T) && sizeof(T) != 0 ? GC.@preserve(array, create(pool_of(array), T, dims)) : Array{T}(undef, dims)
Base.deepcopy_internal(array::UnifiedArray, seen::IdDict) = get!(() -> copy(array), seen, array)

Base.size(array::UnifiedArray) = array.dims
Base.IndexStyle(::Type{<:UnifiedArray}) = IndexLinear()
Base.elsize(::Type{<:UnifiedArray{T}}) where {T} = Base.elsize(Vector{T})
Base.sizeof(array::UnifiedArray) = length(array) * Base.elsize(array)
Base.unsafe_convert(::Type{Ptr{T}}, array::UnifiedArray{T}) where {T} = data(array)
Base.dataids(array::UnifiedArray) = (UInt(array.data),)

Base.@propagate_inbounds function Base.getindex(array::UnifiedArray{T}, at::Int)::T where {T}
    @boundscheck checkbounds(array, at)
    return GC.@preserve array unsafe_load(data(array), at)
end

Base.@propagate_inbounds function Base.setindex!(array::UnifiedArray, value, at::Int)
    @boundscheck checkbounds(array, at)
    GC.@preserve array unsafe_store!(data(array), value, at)
    return array
end

function device_number(array::UnifiedArray, place::Union{Symbol,Integer})::Int32
    place isa Integer && return place
    place == :host && return -1
    place == :device && return provider_info(pool_of(array)).device
    throw(ArgumentError("the place must be :host, :device or a device's number, not :$place"))
end

"""
    prefetch!(array, place=:device; stream=C_NULL)

Moves a managed array's pages to `:host`, `:device` or a device's number, in stream order.
"""
function prefetch!(array::UnifiedArray, place::Union{Symbol,Integer}=:device; stream::Ptr=C_NULL)
    GC.@preserve array check(ccall(address(:prefetch), Cint, (Handle, Csize_t, Int32, Handle),
        array.data, sizeof(array), device_number(array, place), stream))
    return array
end

const ADVICE = (
    :read_mostly, :unset_read_mostly, :preferred_location, :unset_preferred_location, :accessed_by,
    :unset_accessed_by,
)

"""
    advise!(array, advice, place=:device)

Tells the driver how a managed array is used. `advice` is one of `$ADVICE`.
"""
function advise!(array::UnifiedArray, advice::Symbol, place::Union{Symbol,Integer}=:device)
    code = findfirst(==(advice), ADVICE)
    code === nothing && throw(ArgumentError("no advice :$advice; there are $ADVICE"))
    GC.@preserve array check(ccall(address(:advise), Cint, (Handle, Csize_t, Cint, Int32),
        array.data, sizeof(array), code, device_number(array, place)))
    return array
end

"""Has the array's memory outlast the work that is queued on a created stream when it is freed."""
function record_stream!(array::UnifiedArray, stream::Ptr)
    handle(array)
    GC.@preserve array check(ccall(address(:record_stream), Cint, (Handle, Handle), array.data, stream))
    return array
end
