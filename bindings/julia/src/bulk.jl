# Work on all of an array's elements asks once whether the host may touch them, and not for each.

using Base.Broadcast: AbstractArrayStyle, Broadcasted

# Base looks for aliasing only in what refers to an object, as this does to its owner.
struct Elements{T,N} <: DenseArray{T,N}
    data::Ptr{T}
    dims::NTuple{N,Int}
    owner::UnifiedArray{T,N}
end

Base.size(all::Elements) = all.dims
Base.IndexStyle(::Type{<:Elements}) = IndexLinear()
Base.dataids(all::Elements) = Base.dataids(all.owner)
Base.elsize(::Type{<:Elements{T}}) where {T} = Base.elsize(Vector{T})
Base.unsafe_convert(::Type{Ptr{T}}, all::Elements{T}) where {T} = all.data
Base.unaliascopy(all::Elements) = elements(copy(all.owner), false)

Base.@propagate_inbounds function Base.getindex(all::Elements, at::Int)
    @boundscheck checkbounds(all, at)
    return GC.@preserve all unsafe_load(all.data, at)
end

Base.@propagate_inbounds function Base.setindex!(all::Elements, value, at::Int)
    @boundscheck checkbounds(all, at)
    GC.@preserve all unsafe_store!(all.data, value, at)
    return all
end

const WholeOrView{T,N} = Union{UnifiedArray{T,N},SubArray{T,N,<:UnifiedArray}}

elements(array::UnifiedArray, writes::Bool) = Elements(data(array, writes), size(array), array)
elements(part::SubArray, writes::Bool) = @inbounds view(elements(parent(part), writes), parentindices(part)...)

"""
    with_host(body, arrays...)

Calls `body` with an `Array` on the memory of each, once the host may touch it. Loops over those are
vectorized, which the check at each access to a `UnifiedArray` prevents. Keep none of them, and launch no work
on the arrays meanwhile.
"""
function with_host(body::Body, arrays::Vararg{UnifiedArray,Count}) where {Body,Count}
    plain = map(array -> unsafe_wrap(Array, data(array, true), size(array)), arrays)
    return GC.@preserve arrays @noinline body(plain...)
end

function Base.fill!(array::WholeOrView{T}, value) where {T}
    element = convert(T, value)
    fill!(elements(array, true), element)
    return array
end

# With dims the result is an array, which belongs in the pool.
function Base.mapreduce(f::F, op::Op, array::WholeOrView; dims=:, options...) where {F,Op}
    dims isa Colon && return mapreduce(f, op, elements(array, false); options...)
    return invoke(mapreduce, Tuple{Any,Any,AbstractArray}, f, op, array; dims, options...)
end

# A broadcast's result is made beside the first of its operands that is in a pool.
struct UnifiedStyle{N} <: AbstractArrayStyle{N} end
(::Type{<:UnifiedStyle})(::Val{N}) where {N} = UnifiedStyle{N}()
Base.BroadcastStyle(::Type{<:UnifiedArray{T,N}}) where {T,N} = UnifiedStyle{N}()
Base.BroadcastStyle(::Type{<:SubArray{T,N,<:UnifiedArray}}) where {T,N} = UnifiedStyle{N}()

first_in_pool() = nothing
first_in_pool(other, rest...) = first_in_pool(rest...)
first_in_pool(array::WholeOrView, rest...) = array
first_in_pool(extruded::Broadcast.Extruded, rest...) = first_in_pool(extruded.x, rest...)
first_in_pool(work::Broadcasted, rest...) = something(first_in_pool(work.args...), Some(first_in_pool(rest...)))

function Base.similar(work::Broadcasted{<:UnifiedStyle}, ::Type{T}, axes) where {T}
    model = first_in_pool(work.args...)
    return model === nothing ? similar(Array{T}, axes) : similar(model, T, axes)
end

operands(other) = other
operands(array::WholeOrView) = elements(array, false)
operands(work::Broadcasted{Style}) where {Style} = Broadcasted{Style}(work.f, map(operands, work.args), work.axes)

# A broadcast of any style ends here.
function Base.copyto!(array::WholeOrView, work::Broadcasted{Nothing})
    sources = operands(work)
    copyto!(elements(array, true), sources)
    return array
end

data(array::Array, ::Bool) = pointer(array)

function copy_elements!(target::DenseArray{T}, source::DenseArray{T}) where {T}
    isempty(source) && return target
    checkbounds(target, 1:length(source))
    GC.@preserve target source begin
        from = data(source, false)
        unsafe_copyto!(data(target, true), from, length(source))
    end
    return target
end

Base.copyto!(target::UnifiedArray{T}, source::Union{Array{T},UnifiedArray{T}}) where {T} = copy_elements!(target, source)
Base.copyto!(target::Array{T}, source::UnifiedArray{T}) where {T} = copy_elements!(target, source)
