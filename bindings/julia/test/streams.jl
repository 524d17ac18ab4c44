# Part of runtests.jl. The simulated GPU runs what is queued only once something waits for it.
using Cistern: Handle, check, device_pointer

const LIBRARY = Cistern.dlopen(get(ENV, "CISTERN_LIBRARY", "libcistern.so.0"))
symbol(name::Symbol) = Cistern.dlsym(LIBRARY, "cistern_$name")

function with_stream(body, spec)
    pool, stream = Pool(spec), Ref{Handle}()
    check(ccall(symbol(:stream_create), Cint, (Handle, Ref{Handle}), Cistern.handle(pool), stream))
    body(pool, stream[])
    check(ccall(symbol(:stream_destroy), Cint, (Handle, Handle), Cistern.handle(pool), stream[]))
    close(pool)
end

# It stands for a kernel.
queue_fill(start::Ptr, value::Integer, bytes::Int, stream::Handle) =
    check(ccall(symbol(:fill_async), Cint, (Handle, Ref{UInt8}, Csize_t, Csize_t, Handle), start, value, 1, bytes, stream))

@testset "streams of $spec" for spec in SPECS
    @testset "the host comes after the array's stream" begin
        with_stream(spec) do pool, created
            for stream in (created, C_NULL)
                array = similar(UnifiedArray(pool, zeros(UInt8, 64); stream))
                queue_fill(pointer(array), 1, 64, stream)
                @test array[64] == 1
                queue_fill(device_pointer(array), 2, 64, stream)
                array[1] = 3
                Cistern.synchronize(pool, stream)
                @test array[1:2] == [3, 2]
                queue_fill(device_pointer(array), 4, 64, stream)
                @test ccall(:memcmp, Cint, (Ptr{UInt8}, Ptr{UInt8}, Csize_t), array, fill(0x4, 64), 64) == 0
                queue_fill(device_pointer(array), 5, 64, stream)
                @test all(==(5), UnifiedArray{UInt8}(Cistern.handle(array)))
            end
        end
    end

    @testset "a dropped array's work misses the next" begin
        ways = [
            (pool, stream) -> UnifiedArray{UInt8}(undef, pool, 1 << 20; stream),
            (pool, stream) -> record_stream!(UnifiedArray{UInt8}(undef, pool, 1 << 20), stream),
            (pool, stream) -> prefetch!(UnifiedArray{UInt8}(undef, pool, 1 << 20); stream),
        ]
        for make in (spec == "os" ? ways[1:2] : ways)
            with_stream(spec) do pool, stream
                dropped = make(pool, stream)
                queue_fill(pointer(dropped), 1, 1 << 20, stream)
                finalize(dropped)
                Cistern.synchronize(pool)
                later = [UnifiedArray(pool, fill(0x2, 1 << 20)) for _ in 1:2]
                Cistern.synchronize(pool, stream)
                @test all(next -> all(==(2), next), later)
            end
        end
    end

    @testset "a temporary in a time loop is reused" begin
        @noinline function step(pool, bytes, stream)
            temporary = UnifiedArray{UInt8}(undef, pool, bytes; stream)
            GC.@preserve temporary queue_fill(pointer(temporary), 1, 256, stream)
        end
        for bytes in (8 << 20, 256 << 20)
            GC.gc()
            with_stream(spec) do pool, stream
                foreach(_ -> step(pool, bytes, stream), 1:(bytes < 1 << 28 ? 200 : 12))
                @test stats(pool).peak_held_bytes <= 512 << 20
            end
        end
    end
end

@testset "both sides of a mirrored array stay in step" for spec in ARGS
    pool, made, back = Pool(replace(spec, "managed" => "device")), Ref{Handle}(), zeros(UInt8, 2)
    shape = Cistern.Shape(sizeof(Cistern.Shape), 1, 0, Cistern.element_code(UInt8), 1, 1, ntuple(_ -> 2, 8), ntuple(_ -> 1, 8))
    check(ccall(symbol(:array_create_mirrored), Cint, (Handle, Handle, Ref{Cistern.Shape}, Ref{Handle}),
        Cistern.handle(pool), C_NULL, shape, made))
    array = UnifiedArray{UInt8}(made[])
    for value in 1:2
        check(ccall(symbol(:array_fill), Cint, (Handle, Ref{UInt8}, Handle), made[], value, C_NULL))
        array[1] += 10
        check(ccall(symbol(:array_sync), Cint, (Handle, Cint, Handle), made[], Cistern.DEVICE_SIDE, C_NULL))
        check(ccall(symbol(:array_read), Cint, (Handle, Ptr{UInt8}, Csize_t, Handle), made[], back, 2, C_NULL))
        @test back == [value + 10, value]
        @test array .+ 1 == back .+ 1
    end
    check(ccall(symbol(:array_release), Cint, (Handle,), made[]))
    close(pool)
end
