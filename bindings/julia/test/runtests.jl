# Each argument is a spec of managed memory to test as well as the host's.
using Cistern
using LinearAlgebra: eigvals
using Test

const SPECS = ["os"; ARGS]

@testset "$spec" for spec in SPECS
    pool = Pool(spec)

    @testset "every type and rank round-trips" begin
        for T in (Bool, Int32, Int64, Float32, Float64, ComplexF32, ComplexF64), rank in (spec == "os" ? (0:7) : (2,))
            source = rand(T, ntuple(at -> 1 + at % 3, rank))
            array = UnifiedArray{T}(undef, pool, size(source))
            for at in eachindex(source)
                array[at] = source[at]
            end
            @test size(array) == size(source)
            @test GC.@preserve array vec(source) == unsafe_wrap(Array, pointer(array), length(source))
            finalize(array)
        end
        @test stats(pool).live_blocks == 0
    end

    @testset "it is an ordinary array" begin
        array = UnifiedArray(pool, [1.0 2.0; 3.0 4.0])
        @test array * array == [7.0 10.0; 15.0 22.0]
        array[:, 1] .*= 2
        @test sum(array) == 14
        @test deepcopy(array) == array && pointer(deepcopy(array)) != pointer(array)
        @test similar(array) isa UnifiedArray{Float64,2}
        @test_throws BoundsError array[5]
        stored = IOBuffer()
        Cistern.Serialization.serialize(stored, array)
        @test Cistern.Serialization.deserialize(seekstart(stored)) == array
        alias = UnifiedArray{Float64}(Cistern.handle(array))
        @test pointer(alias) == pointer(array) && size(alias) == (2, 2)
        @test_throws "not Int64" UnifiedArray{Int}(Cistern.handle(array))
        @test_throws MethodError UnifiedArray{Float64,2}(Cistern.handle(array), (2, 2))
        @test_throws MethodError Pool(Cistern.handle(pool))
        flat = vec(array)
        finalize(array)
        finalize(array)
        @test_throws "freed" flat[1] = 7
        @test_throws BoundsError array[1]
        @test_throws "freed" prefetch!(array)
    end

    @testset "work on whole arrays is as on Array" begin
        for step! in [
            (one, other) -> fill!(one, 2),
            copyto!,
            (one, other) -> one .= other,
            (one, other) -> one .= 2 .* other .+ one .+ (1:3),
            (one, other) -> one .= view(one, 3:-1:1, :),
            (one, other) -> one .= view(one, 3:-1:1, :) .+ one,
            (one, other) -> one .= 7,
            (one, other) -> one .+ 2 .* other,
            (one, other) -> one .> other,
            (one, other) -> string.(one),
            (one, other) -> (x -> x > 0.5 ? 1 : 0.5).(one),
            (one, other) -> @views(one[2:3, :] .= one[1:2, :] .+ other[[3, 1], :]),
            (one, other) -> @views(one[1, :] .= one[2, :] .* other[1, 1, 1]),
            (one, other) -> fill!(view(one, 2, :), 3),
            (one, other) -> zeros(3, 4) .= one .+ other,
            (one, other) -> (maximum(one), sum(view(one, :, 2); init=1.0), sum(other; dims=2)),
            (one, other) -> copyto!(zeros(20), other),
            (one, other) -> copyto!(one, [1.0, 2.0]),
        ]
            one, other = rand(3, 4), rand(3, 4)
            ours = UnifiedArray(pool, one), UnifiedArray(pool, other)
            @test step!(ours...) == step!(one, other)
            @test ours == (one, other)
            foreach(finalize, ours)
        end
        short = UnifiedArray(pool, [1, 2])
        @test_throws BoundsError copyto!(short, [3, 4, 5])
        @test_throws DimensionMismatch short .= [3, 4, 5]
        @test_throws InexactError fill!(short, 0.5)
        @test short == [1, 2]
        finalize(short)
        @test_throws "freed" fill!(short, 0)
    end

    @testset "a broadcast's result stays in the pool" begin
        own = Pool(spec)
        array = UnifiedArray(own, [1.0 2.0; 3.0 4.0])
        results = [[1 1; 1 1] .+ 2 .* array, view(array, 1, :) .+ [0 0], 1 .- (2 .* array .+ 1)]
        @test results == [[3 5; 7 9], [1 1; 2 2], [-2 -4; -6 -8]]
        @test all(result -> result isa UnifiedArray{Float64,2}, results)
        @test GC.@preserve array results stats(own).live_blocks == 4
        @test UnifiedArray(own, fill(2)) .+ 1 == 3
        @test eigvals(array + array') ≈ eigvals([2.0 5.0; 5.0 8.0])
        @test ndims(array .+ ones(ntuple(_ -> 1, 9))) == 9
    end

    @testset "a vector is resized with its label" begin
        own = Pool(spec)
        vector = set_label!(UnifiedArray(own, [1, 2, 3]), "kept")
        @test resize!(vector, 1000)[3] == 3 && length(vector) == 1000
        @test_throws "extent is -1" resize!(vector, -1)
        @test resize!(vector, 2) == [1, 2] && Cistern.label(vector) == "kept"
        @test GC.@preserve vector stats(own).live_blocks == 1
    end

    @testset "the host's loops can have plain arrays" begin
        one, other = UnifiedArray(pool, [1 2; 3 4]), UnifiedArray(pool, [5])
        @test with_host((a, b) -> (a[2, 1] = b[1]; typeof(a)), one, other) == Matrix{Int}
        @test one == [1 2; 5 4]
        foreach(finalize, (one, other))
        @test_throws "freed" with_host(identity, one)
    end

    @testset "odd sizes" begin
        @test isempty(UnifiedArray{Float64}(undef, pool, 3, 0))
        @test_throws "overflows" UnifiedArray{Float64}(undef, pool, 2^40, 2^40)
        @test_throws "extent is -1" UnifiedArray{Float64}(undef, pool, -1)
        @test_throws "bits type" UnifiedArray{String}(undef, pool, 1)
    end

    @testset "hints" begin
        array = UnifiedArray(pool, collect(1:1000))
        @test_throws "no advice" advise!(array, :quickly)
        @test_throws "must be :host" prefetch!(array, :gpu)
        if spec == "os"
            @test_throws "not managed memory" prefetch!(array)
        else
            @test advise!(array, :read_mostly) === array
            @test_throws "no device 99" prefetch!(array, 99)
        end
        @test array == 1:1000
    end

    @testset "any thread finalizes" begin
        Threads.@threads for round in 1:400
            fill!(UnifiedArray{Int}(undef, pool, round), round)
            round % 100 == 0 && GC.gc(false)
        end
        # One collection need not finalize every dead array.
        @test timedwait(() -> (GC.gc(); stats(pool).live_blocks <= 8), 30) === :ok
    end
    twin = deepcopy(pool)
    close(pool)
    @test_throws "closed" stats(pool)
    @test stats(twin).peak_held_bytes > 0
end

@testset "peaks and limits on $spec" for spec in SPECS
    pool = Pool(spec)
    kept = UnifiedArray{UInt8}(undef, pool, 8 << 20)
    @test set_limit!(pool, 64 << 20) === pool
    @test_throws "cannot be negative" set_limit!(pool, -1)
    @test_throws "CisternError(:busy)" set_limit!(pool, 4 << 20)
    @test_throws "CisternError(:out_of_memory)" UnifiedArray{UInt8}(undef, pool, 64 << 20)
    set_limit!(pool, nothing)
    finalize(UnifiedArray{UInt8}(undef, pool, 64 << 20))
    @test stats(pool).peak_live_bytes == 72 << 20
    @test stats(reset_peaks!(pool)).peak_live_bytes == 8 << 20
    finalize(kept)
end

@testset "a checkpoint fills the labelled arrays on $spec" for spec in SPECS
    path = joinpath(mktempdir(), "state.cistern")
    pool, later = Pool(spec), Pool("os")
    saved = set_label!(UnifiedArray(pool, collect(1.0:100)), "température")
    @test Cistern.label(saved) == "température"
    GC.@preserve saved Cistern.save(pool, path)
    array = set_label!(UnifiedArray(later, zeros(101)), "température")
    GC.@preserve array @test_throws "808 bytes here, and 800" restore!(later, path)
    finalize(array)
    array = set_label!(UnifiedArray(later, zeros(100)), "température")
    restore!(later, path)
    @test stats(suspend!(later)).held_bytes == 0
    resume!(later)
    @test array == 1:100
end

@testset "another process shares an array" begin
    array = UnifiedArray(Pool("os,shareable"), [1 2; 3 4])
    other = """
        using Cistern
        exported = Cistern.Serialization.deserialize(stdin)
        UnifiedArray{Int}(Pool("os"), exported, 2, 2)[2, 1] *= 10
    """
    command = `$(Base.julia_cmd()) --startup-file=no --project=$(Base.active_project()) -e $other`
    sent = IOBuffer()
    Cistern.Serialization.serialize(sent, Cistern.ipc_handle(array))
    run(pipeline(command; stdin=seekstart(sent)))
    @test array == [1 2; 30 4]
end

@testset "an array over 4 GiB outlives its pool" begin
    pool = Pool("os")
    array = UnifiedArray{Float64}(undef, pool, 2^15, 2^14 + 1)
    close(pool)
    array[end] = 7
    @test sizeof(array) > 2^32 && array[2^15, 2^14+1] == 7
end

@testset "dead arrays make room" begin
    for spec in ("os,limit=64MiB", "os")
        pool = Pool(spec)
        foreach(_ -> UnifiedArray{UInt8}(undef, pool, 16 << 20), 1:100)
        @test stats(pool).peak_held_bytes < 800 << 20
    end
    # Each of the small ones has lived through a collection that the other pool brought about.
    small, large = Pool("os"), Pool("os")
    for _ in 1:60
        kept = UnifiedArray{UInt8}(undef, small, 16 << 20)
        GC.@preserve kept foreach(_ -> UnifiedArray{UInt8}(undef, large, 256 << 20), 1:2)
    end
    @test stats(small).peak_held_bytes < 512 << 20
end

include("streams.jl")

@testset "errors" begin
    @test_throws "did you mean" Pool("os,limt=1G")
    for spec in ARGS
        @test_throws "memory=managed" UnifiedArray{Int}(undef, Pool(replace(spec, "managed" => "device")), 1)
    end
end
