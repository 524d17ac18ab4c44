! The Fortran side of fortran_test.cpp. pool has device memory, if there is a GPU.
#define EXPECT(condition) call expect_at(logical(condition, c_bool), __LINE__)
module checks
    use, intrinsic :: iso_c_binding, only: c_bool, c_f_pointer, c_int, c_loc, c_ptr
    use, intrinsic :: iso_fortran_env, only: int8, int16, int32, int64, real32, real64
    use cistern
    implicit none(type, external)
    private

    interface
        subroutine expect_at(holds, line) bind(C)
            import
            implicit none
            logical(c_bool), value :: holds
            integer(c_int), value :: line
        end subroutine expect_at
        subroutine keep_cube(handle) bind(C)
            import
            implicit none
            type(c_ptr), value :: handle
        end subroutine keep_cube
        ! It stands for a kernel that sets each of that many integers to 0x01010101.
        subroutine queue_ones(start, elements, stream) bind(C)
            import
            implicit none
            type(c_ptr), value :: start, stream
            integer(c_int), value :: elements
        end subroutine queue_ones
    end interface

    type(cistern_pool) :: pool, shared
    integer, parameter :: ones = int(z'01010101')
    integer :: stat
    character(200) :: message

contains

    subroutine take(pool_handle, shared_handle)
        type(c_ptr), intent(in) :: pool_handle, shared_handle

        pool%handle = pool_handle
        shared%handle = shared_handle
    end subroutine take

    logical function refused(status, words)
        integer, intent(in) :: status
        character(*), intent(in) :: words

        refused = stat == status .and. index(message, words) > 0
    end function refused

    subroutine check_round_trips(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        integer, parameter :: lower(7) = [-2, 0, 5, 1, -1, 100, 1], upper(7) = lower + [2, 1, 2, 1, 1, 1, 1]
        integer(int8), parameter :: bytes(1) = 0

        call take(pool_handle, shared_handle)
#define ELEMENT logical
#define SAMPLE mod(at, 3) == 0
#include "round_trip.inc"
#define ELEMENT logical(c_bool)
#define SAMPLE logical(mod(at, 3) == 0, c_bool)
#include "round_trip.inc"
#define ELEMENT integer(int8)
#define SAMPLE int(at - 108, int8)
#include "round_trip.inc"
#define ELEMENT integer(int16)
#define SAMPLE int(at*100, int16)
#include "round_trip.inc"
#define ELEMENT integer(int32)
#define SAMPLE at
#include "round_trip.inc"
#define ELEMENT integer(int64)
#define SAMPLE at*2_int64**33
#include "round_trip.inc"
#define ELEMENT real(real32)
#define SAMPLE at/3.0
#include "round_trip.inc"
#define ELEMENT real(real64)
#define SAMPLE at/3.0_real64
#include "round_trip.inc"
#define ELEMENT complex(real32)
#define SAMPLE cmplx(at, -at)
#include "round_trip.inc"
#define ELEMENT complex(real64)
#define SAMPLE cmplx(at, -at, real64)
#include "round_trip.inc"
    end subroutine check_round_trips

    subroutine check_sizes(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type(cistern_array) :: array
        type(cistern_stats) :: stats
        real(real64), pointer :: p(:, :, :)

        call take(pool_handle, shared_handle)
        call cistern_allocate(array, pool, 0.0_real64, [1024, 1024, 513])
        stats = cistern_stats_of(pool)
        EXPECT(stats%live_bytes == 8_int64*1024*1024*513)
        call cistern_deallocate(array)
        call cistern_trim(pool)
        call cistern_allocate(p, shared, [1024, 1024, 513])
        p(1024, 1024, 513) = 7
        EXPECT(size(p, kind=int64) == 2_int64**20*513 .and. nint(p(1024, 1024, 513)) == 7)
        call cistern_deallocate(p)

        call cistern_allocate(p, shared, [4, -5, 4])
        EXPECT(associated(p) .and. all(shape(p) == [4, 0, 4]))
        call cistern_allocate(array, pool, 0.0_real64, [4, 0, 4])
        call cistern_deep_copy(array, p)
        call cistern_deep_copy(p, array)
        call cistern_deallocate(array)
        call cistern_deallocate(p)

        call cistern_allocate(p, shared, [huge(1), huge(1), huge(1)], stat=stat, errmsg=message)
        EXPECT(refused(cistern_out_of_memory, "overflows") .and. .not. associated(p))
        call cistern_allocate(array, pool, 0, [huge(1_int64)], [-huge(1_int64)], stat=stat, errmsg=message)
        EXPECT(refused(cistern_out_of_memory, "overflows") .and. .not. cistern_allocated(array))
    end subroutine check_sizes

    subroutine check_peaks_and_limits(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        integer, parameter :: mib = 2**20
        type(cistern_array) :: kept, dropped
        type(cistern_stats) :: stats

        call take(pool_handle, shared_handle)
        call cistern_allocate(kept, pool, 0_int32, [2*mib])
        call cistern_set_limit(pool, 64*mib)
        call cistern_set_limit(pool, -1, stat, message)
        EXPECT(refused(cistern_invalid_argument, "negative"))
        call cistern_set_limit(pool, 4_int64*mib, stat, message)
        EXPECT(refused(cistern_busy, "still holds"))
        stats = cistern_stats_of(pool)
        EXPECT(stats%limit_bytes == 64*mib)
        call cistern_set_limit(pool, cistern_no_limit)

        call cistern_allocate(dropped, pool, 0_int32, [16*mib])
        call cistern_deallocate(dropped)
        stats = cistern_stats_of(pool)
        EXPECT(stats%limit_bytes == cistern_no_limit .and. stats%peak_live_bytes == 72*mib)
        call cistern_reset_peaks(pool)
        stats = cistern_stats_of(pool)
        EXPECT(stats%peak_live_bytes == 8*mib)
        call cistern_deallocate(kept)
    end subroutine check_peaks_and_limits

    subroutine check_misuse(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type(cistern_array) :: array, alias
        type(cistern_pool) :: other
        integer, pointer :: p(:), part(:), square(:, :)
        integer :: three(3)

        call take(pool_handle, shared_handle)
        call cistern_open(other, "os,limt=1G", stat, message)
        EXPECT(refused(cistern_invalid_argument, "limit"))
        call cistern_allocate(p, shared, [2, 2], stat=stat, errmsg=message)
        EXPECT(refused(cistern_invalid_argument, "each dimension"))
        if (cistern_memory_of(pool) == cistern_memory_device) then
            call cistern_allocate(p, pool, [2], stat=stat, errmsg=message)
            EXPECT(refused(cistern_unsupported, "no host address"))
        end if

        call cistern_allocate(p, shared, [4])
        part => p(1:2)
        call cistern_deallocate(part, stat, message)
        EXPECT(refused(cistern_unknown_pointer, "whole"))
        part => p
        call cistern_deallocate(p)
        call cistern_deallocate(part, stat, message)
        EXPECT(refused(cistern_unknown_pointer, "already"))

        call cistern_allocate(array, shared, 0, [4])
        call cistern_allocate(array, shared, 0, [2, 2], [1], stat=stat, errmsg=message)
        EXPECT(refused(cistern_invalid_argument, "each dimension") .and. all(cistern_shape(array) == [4]))
        call cistern_fill(array, 1.0, stat=stat, errmsg=message)
        EXPECT(refused(cistern_invalid_argument, "type"))
        call cistern_deep_copy(three, array, stat=stat, errmsg=message)
        EXPECT(refused(cistern_invalid_argument, "shape"))
        call cistern_host_pointer(square, array, stat, message)
        EXPECT(refused(cistern_invalid_argument, "rank"))
        call cistern_host_pointer(p, array)
        call cistern_deallocate(p, stat)
        EXPECT(stat == cistern_unknown_pointer)
        alias = array
        call cistern_deallocate(array)
        call cistern_deallocate(alias, stat, message)
        EXPECT(refused(cistern_invalid_argument, "released"))
    end subroutine check_misuse

    subroutine check_mirrors(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type(cistern_array) :: array, mirror
        type(cistern_stream) :: stream
        integer, pointer :: host(:, :), part(:, :), column(:)
        type pair
            integer :: x, y
        end type pair
        type(pair), target :: pairs(3)
        type(cistern_array) :: line
        integer :: whole(6, 6), back(6, 6), at

        call take(pool_handle, shared_handle)
        call cistern_create_stream(stream, pool)
        whole = reshape([(at, at=1, 36)], [6, 6])
        call cistern_allocate(array, pool, 0, [3, 2])
        call cistern_allocate(mirror, pool, 0, [2, 1], [0, 0], host_pool=shared)
        EXPECT(all(cistern_shape(mirror) == [3, 2] .and. cistern_ubound(mirror) == [2, 1]))
        call cistern_deep_copy(array, whole(5:1:-2, 2:6:4))
        call cistern_copy(mirror, array, stream)
        call cistern_sync(mirror, cistern_host, stream)
        call cistern_host_pointer(host, mirror)
        EXPECT(all(host == whole(5:1:-2, 2:6:4)))

        back = 0
        associate (inner => back(2:4, 2:3), odd => whole(5:1:-2, 1:2))
            call cistern_deep_copy(array, odd)
            call cistern_deep_copy(inner, array)
        end associate
        EXPECT(all(back(2:4, 2:3) == whole(5:1:-2, 1:2)) .and. count(back /= 0) == 6)
        pairs = [pair(1, 2), pair(3, 4), pair(5, 6)]
        column => pairs%y
        call cistern_allocate(line, pool, 0, [3])
        call cistern_deep_copy(line, column)
        column => pairs%x
        call cistern_deep_copy(column, line)
        EXPECT(all(pairs%x == [2, 4, 6]) .and. all(pairs%y == [2, 4, 6]))
        call cistern_deep_copy(line, whole(1, :3))
        call cistern_deep_copy(pairs%y, line)
        EXPECT(all(pairs%y == whole(1, :3)) .and. all(pairs%x == [2, 4, 6]))
        call cistern_deallocate(line)
        call cistern_deep_copy(mirror, host)
        call cistern_sync(mirror, cistern_host)

        host(0, 0) = -1
        call cistern_modify(mirror, cistern_host)
        back = 0
        call cistern_deep_copy(back(2:6:2, 3:4), mirror)
        EXPECT(all(back(2:6:2, 3:4) == host) .and. count(back /= 0) == 6)
        call cistern_modify(mirror, cistern_device, stat=stat, errmsg=message)
        EXPECT(refused(cistern_busy, "both"))
        call cistern_prefetch(array, stream=stream)
        call cistern_prefetch(array, stream=stream, stat=stat)
        EXPECT(stat == cistern_unsupported)
        call cistern_deallocate(array)
        call cistern_deallocate(mirror)

        call cistern_allocate(host, shared, [100, 100])
        call cistern_allocate(array, pool, 0, [100, 100])
        call cistern_fill(array, 7)
        host = 0
        call cistern_share(mirror, host)
        call cistern_copy(mirror, array, stream)
        call cistern_allocate(line, pool, 0, [100])
        call cistern_deep_copy(line, host(1, :), stream)
        call cistern_deep_copy(host(:, 1), line)
        EXPECT(all(host == 7))
        call cistern_deallocate(line)
        call cistern_deallocate(mirror)
        call cistern_deallocate(array)
        call cistern_prefetch(host, cistern_device, stream, stat)
        EXPECT((stat == cistern_ok) .eqv. (cistern_memory_of(shared) == cistern_memory_managed))
        part => host(:, 5:6)
        call cistern_advise(host, cistern_read_mostly)
        call cistern_prefetch(part, stream=stream)
        call cistern_record(host, stream)
        call cistern_synchronize(stream)
        call cistern_deallocate(host)
        call cistern_destroy_stream(stream)
    end subroutine check_mirrors

    ! Each way of naming a stream keeps the next array clear of the work that is left there.
    subroutine check_dropped(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        integer, parameter :: n = 2**18
        type(cistern_array) :: array, source
        type(cistern_stream) :: stream, default_stream
        integer, pointer :: p(:), next(:)
        integer :: way

        call take(pool_handle, shared_handle)
        call cistern_create_stream(stream, shared)
        call cistern_allocate(source, pool, 0, [n])
        call cistern_fill(source, 0)
        do way = 1, 9
            select case (way)
            case (1); call cistern_allocate(array, shared, 0, [n], stream=stream)
            case (2); call cistern_allocate(array, pool, 0, [n], host_pool=shared, stream=stream)
            case (3); call cistern_allocate(array, pool, 0, [n], host_pool=shared)
            case (4); call cistern_allocate(p, shared, [n], stream=stream)
            case default; call cistern_allocate(p, shared, [n])
            end select
            if (way <= 3) call cistern_host_pointer(p, array)
            if (way > 3) call cistern_share(array, p)
            select case (way)
            case (3); call cistern_record(array, stream)
            case (5); call cistern_prefetch(array, stream=stream)
            case (6); call cistern_prefetch(p, stream=stream)
            case (7); call cistern_prefetch(p(n:2:-3), stream=stream)
            case (8); call cistern_deep_copy(p, array, stream)
            case (9); call cistern_deep_copy(p, source, stream)
            case default; continue
            end select
            call queue_ones(c_loc(p), n, stream%handle)
            if (way > 3) call cistern_deallocate(p)
            call cistern_deallocate(array)

            ! The pool may have room for one more before it reuses any.
            call cistern_synchronize(default_stream, shared, stat)
            call cistern_allocate(p, shared, [n])
            call cistern_allocate(next, shared, [n])
            p = 2
            next = 2
            call cistern_synchronize(stream)
            EXPECT(all(p == 2) .and. all(next == 2))
            call cistern_deallocate(p)
            call cistern_deallocate(next)
            call cistern_trim(shared)
        end do
        call cistern_deallocate(source)
        call cistern_destroy_stream(stream)
    end subroutine check_dropped

    subroutine check_own_stream(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        integer, parameter :: n = 1000
        type(cistern_array) :: ordered, plain
        type(cistern_stream) :: stream
        integer, pointer :: p(:), wide(:)
        integer :: back(n)

        call take(pool_handle, shared_handle)
        call cistern_create_stream(stream, pool)
        call cistern_allocate(ordered, pool, 0, [n], stream=stream)
        call cistern_allocate(plain, pool, 0, [n])
        call cistern_allocate(p, shared, [n], stream=stream)
        call cistern_allocate(wide, shared, [2*n])

        call cistern_fill(ordered, 0)
        call queue_ones(cistern_device_address(ordered), n, stream%handle)
        call cistern_deep_copy(back, ordered)
        EXPECT(all(back == ones))

        p = 0
        call queue_ones(c_loc(p), n, stream%handle)
        call cistern_deep_copy(plain, p)
        call cistern_deep_copy(back, plain)
        EXPECT(all(back == ones))

        wide = 0
        call queue_ones(c_loc(wide), 2*n, stream%handle)
        call cistern_deep_copy(ordered, wide(::2))
        call cistern_fill(plain, 0)
        call cistern_copy(plain, ordered)
        call cistern_deep_copy(back, plain, stream)
        EXPECT(all(back == ones))

        call cistern_destroy_stream(stream)
        call cistern_deallocate(ordered)
        call cistern_deallocate(plain)
        call cistern_deallocate(p)
        call cistern_deallocate(wide)
    end subroutine check_own_stream

    subroutine check_temporaries(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        integer, parameter :: n = 2**24
        type(cistern_array) :: array
        type(cistern_stream) :: stream
        type(cistern_stats) :: stats(2)
        integer, pointer :: p(:)
        integer :: step

        call take(pool_handle, shared_handle)
        call cistern_create_stream(stream, pool)
        do step = 1, 30
            if (step <= 15) then
                call cistern_allocate(array, pool, 0, [n], stream=stream)
                call cistern_allocate(p, shared, [n], stream=stream)
            else
                call cistern_allocate(array, pool, 0, [n])
                call cistern_allocate(p, shared, [n])
                call cistern_record(array, stream)
                call cistern_record(p, stream)
            end if
            call queue_ones(cistern_device_address(array), 64, stream%handle)
            call queue_ones(c_loc(p), 64, stream%handle)
            call cistern_deallocate(array)
            call cistern_deallocate(p)
        end do
        stats = [cistern_stats_of(pool), cistern_stats_of(shared)]
        EXPECT(all(stats%peak_held_bytes <= 3*4*n))
        call cistern_destroy_stream(stream)
    end subroutine check_temporaries

    subroutine check_derived_types(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type particle
            real(real64) :: position(3)
            integer :: species
        end type particle
        type(particle), parameter :: mold = particle(0, 0)
        type(cistern_array) :: sent, on_device, received
        type(particle), pointer :: p(:, :)
        real(real64), pointer :: wrong(:, :)

        call take(pool_handle, shared_handle)
        call cistern_allocate_derived(sent, shared, mold, [4, 5])
        call cistern_allocate_derived(on_device, pool, mold, [3_int64, 4_int64], lower=[0, 0])
        call cistern_allocate_derived(received, pool, mold, [4, 5], mirrored=.true.)
        call c_f_pointer(cistern_host_address(sent), p, [4, 5])
        p = particle([1, 2, 3], 4)
        p(4, 5)%species = 9
        call cistern_deep_copy(on_device, sent)
        call cistern_deep_copy(received, on_device)
        call cistern_sync(received, cistern_host)
        call c_f_pointer(cistern_host_address(received), p, [4, 5])
        EXPECT(sum(p%species) == 85 .and. nint(p(4, 5)%position(3)) == 3)
        call cistern_host_pointer(wrong, received, stat, message)
        EXPECT(refused(cistern_invalid_argument, "type"))
        call cistern_deallocate(sent)
        call cistern_deallocate(on_device)
        call cistern_deallocate(received)
    end subroutine check_derived_types

    subroutine check_device_pointers(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type(cistern_array) :: array
        type(cistern_stream) :: stream
        integer, pointer :: p(:, :)
        integer :: back(4, 3)

        call take(pool_handle, shared_handle)
        call cistern_create_stream(stream, pool)
        call cistern_allocate(array, pool, 0, [2, 7], [-1, 5], mirrored=.true., stream=stream)
        call cistern_fill(array, 0)
        call cistern_device_pointer(p, array)
        EXPECT(all(lbound(p) == [-1, 5] .and. ubound(p) == [2, 7]) .and. is_contiguous(p))
        call queue_ones(c_loc(p(0, 6)), 1, stream%handle)
        call cistern_deep_copy(back, array)
        EXPECT(back(2, 2) == ones .and. count(back /= 0) == 1)
        call cistern_deallocate(array)
        call cistern_destroy_stream(stream)
    end subroutine check_device_pointers

    ! It runs in a folder of their own.
    subroutine check_checkpoints(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        character(100), parameter :: path = "state.cistern"
        type(cistern_array) :: array
        type(cistern_stats) :: stats
        integer, pointer :: p(:)

        call take(pool_handle, shared_handle)
        call cistern_allocate(array, pool, 0, [100])
        call cistern_fill(array, 6)
        EXPECT(cistern_label_of(array) == "")
        call cistern_set_label(array, "density   ")
        EXPECT(cistern_label_of(array) == "density" .and. len(cistern_label_of(array)) == 7)
        call cistern_suspend(pool)
        stats = cistern_stats_of(pool)
        EXPECT(stats%held_bytes == 0)
        call cistern_resume(pool, "threads=1")
        call cistern_save(pool, path)
        call cistern_deallocate(array)

        call cistern_allocate(p, shared, [100])
        call cistern_set_label(p, "pressure")
        call cistern_restore(shared, path, stat=stat, errmsg=message)
        EXPECT(refused(cistern_stale, "pressure"))
        call cistern_set_label(p, "density")
        call cistern_restore(shared, path)
        EXPECT(all(p == 6))
        call cistern_deallocate(p)
    end subroutine check_checkpoints

    ! Here shared is a shareable pool.
    subroutine check_sharing(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type(cistern_array) :: own, opened
        type(cistern_ipc_handle) :: handle
        integer :: back(3, 2)

        call take(pool_handle, shared_handle)
        call cistern_allocate(own, shared, 0, [3, 2])
        call cistern_export(own, handle)
        call cistern_allocate(opened, pool, 0, [3, 2], mirrored=.true., imported=handle, stat=stat, &
                              errmsg=message)
        EXPECT(refused(cistern_invalid_argument, "no mirror"))
        call cistern_allocate(opened, pool, 0, [3, 2], imported=handle)
        call cistern_fill(opened, 8)
        call cistern_deep_copy(back, own)
        EXPECT(all(back == 8))
        call cistern_deallocate(opened)
        call cistern_deallocate(own)
    end subroutine check_sharing

    subroutine check_passing(pool_handle, shared_handle) bind(C)
        type(c_ptr), value :: pool_handle, shared_handle
        type(cistern_array) :: array
        real(real64), pointer :: p(:, :, :)

        call take(pool_handle, shared_handle)
        call cistern_allocate(p, shared, [5, 3, 4], [-2, 1, 1])
        p(0, 2, 4) = 42
        call cistern_share(array, p)
        EXPECT(all(cistern_lbound(array) == [-2, 1, 1]))
        call keep_cube(array%handle)
        call cistern_deallocate(array)
        call cistern_deallocate(p)
    end subroutine check_passing

end module checks
