# Work on all of an array's elements asks once whether the host may touch them, and not for each.

using Base.Broadcast: Broadcasted

# Base looks for aliasing only in what refers to an object, as this does to its owner.
struct Elements{T,N} <: DenseArray{T,N}
    data::Ptr{T}
    dims::NTuple{N,Int}
    owner::UnifiedArray{T,N}
end

Base.size(all::Elements) = all.dims
Base.IndexStyle(::Type{<:Elements}) = IndexLinear()
Base.dataids(all::Elements) = Base.dataids(all.owner)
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

elements(array::UnifiedArray, writes::Bool) = Elements(data(array, writes), size(array), array)

operands(other) = other
operands(array::UnifiedArray) = elements(array, false)
operands(work::Broadcasted{Style}) where {Style} = Broadcasted{Style}(work.f, map(operands, work.args), work.axes)

function Base.fill!(array::UnifiedArray{T}, value) where {T}
    element = convert(T, value)
    fill!(elements(array, true), element)
    return array
end

# A broadcast of any style ends here.
function Base.copyto!(array::UnifiedArray, work::Broadcasted{Nothing})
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
