! Pools and streams. A variable that is to be set is never read, since gfortran leaves OpenMP's private
! copies undefined. After a failure it is as it was.
module cistern_pools
    use, intrinsic :: iso_c_binding, only: c_sizeof
    use, intrinsic :: iso_fortran_env, only: int32, int64
    use cistern_c_api
    implicit none(type, external)
    private
    public :: cistern_open, cistern_close, cistern_trim, cistern_stats_of, cistern_memory_of, &
              cistern_create_stream, cistern_synchronize, cistern_destroy_stream, handle_of, info_of, &
              cistern_reset_peaks, cistern_set_limit

    integer, parameter, public :: cistern_memory_host = 1, cistern_memory_pinned = 2, &
                                  cistern_memory_device = 3, cistern_memory_managed = 4

    ! It stands for C's SIZE_MAX, which Fortran's signed integers read as -1.
    integer(int64), parameter, public :: cistern_no_limit = huge(0_int64)
    integer(c_size_t), parameter :: size_max = -1

    type, public :: cistern_pool
        type(c_ptr) :: handle = c_null_ptr
    end type cistern_pool

    ! handle is the vendor's own, and may be set to any stream of the device. One that Cistern has
    ! created keeps its pool open.
    type, public :: cistern_stream
        type(c_ptr) :: handle = c_null_ptr
        type(c_ptr), private :: pool = c_null_ptr
    end type cistern_stream

    interface cistern_set_limit
        module procedure set_limit_32, set_limit_64
    end interface cistern_set_limit

contains

    subroutine cistern_open(pool, spec, stat, errmsg)
        type(cistern_pool), intent(inout) :: pool
        character(*), intent(in) :: spec
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: handle

        if (.not. failed(c_pool_open(c_text(spec), handle), stat, errmsg)) pool%handle = handle
    end subroutine cistern_open

    ! Its arrays keep it open until they are deallocated.
    subroutine cistern_close(pool, stat, errmsg)
        type(cistern_pool), intent(inout) :: pool
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (.not. failed(c_pool_close(pool%handle), stat, errmsg)) pool%handle = c_null_ptr
    end subroutine cistern_close

    subroutine cistern_trim(pool, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_pool_trim(pool%handle, 0_c_size_t), stat, errmsg)
    end subroutine cistern_trim

    type(cistern_stats) function cistern_stats_of(pool) result(stats)
        type(cistern_pool), intent(in) :: pool

        stats%struct_size = c_sizeof(stats)
        call report(c_pool_stats(pool%handle, stats))
        if (stats%limit_bytes < 0) stats%limit_bytes = cistern_no_limit
    end function cistern_stats_of

    subroutine cistern_reset_peaks(pool, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_pool_reset_peaks(pool%handle), stat, errmsg)
    end subroutine cistern_reset_peaks

    subroutine set_limit_32(pool, limit_bytes, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        integer(int32), intent(in) :: limit_bytes
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call set_limit_64(pool, int(limit_bytes, int64), stat, errmsg)
    end subroutine set_limit_32

    subroutine set_limit_64(pool, limit_bytes, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        integer(int64), intent(in) :: limit_bytes
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_size_t) :: bytes

        if (limit_bytes < 0) then
            call report(cistern_invalid_argument, stat, errmsg, "a limit cannot be negative")
            return
        end if
        bytes = merge(size_max, int(limit_bytes, c_size_t), limit_bytes == cistern_no_limit)
        call report(c_pool_set_limit(pool%handle, bytes), stat, errmsg)
    end subroutine set_limit_64

    type(c_provider_info) function info_of(pool) result(info)
        type(c_ptr), intent(in) :: pool

        info%struct_size = c_sizeof(info)
        if (c_provider_describe(c_pool_provider(pool), info) /= cistern_ok) then
            call report(cistern_invalid_argument, message="the pool is not open")
        end if
    end function info_of

    integer function cistern_memory_of(pool)
        type(cistern_pool), intent(in) :: pool
        type(c_provider_info) :: info

        info = info_of(pool%handle)
        cistern_memory_of = info%memory
    end function cistern_memory_of

    subroutine cistern_create_stream(stream, pool, stat, errmsg)
        type(cistern_stream), intent(inout) :: stream
        type(cistern_pool), intent(in) :: pool
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: handle

        if (failed(c_stream_create(pool%handle, handle), stat, errmsg)) return
        call report(c_pool_retain(pool%handle))
        stream = cistern_stream(handle, pool%handle)
    end subroutine cistern_create_stream

    subroutine cistern_synchronize(stream, pool, stat, errmsg)
        type(cistern_stream), intent(in) :: stream
        type(cistern_pool), intent(in), optional :: pool  ! for a stream that Cistern did not create
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (present(pool)) then
            call report(c_stream_synchronize(pool%handle, stream%handle), stat, errmsg)
        else
            call report(c_stream_synchronize(stream%pool, stream%handle), stat, errmsg)
        end if
    end subroutine cistern_synchronize

    subroutine cistern_destroy_stream(stream, stat, errmsg)
        type(cistern_stream), intent(inout) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (failed(c_stream_destroy(stream%pool, stream%handle), stat, errmsg)) return
        call report(c_pool_close(stream%pool), stat, errmsg)
        stream = cistern_stream()
    end subroutine cistern_destroy_stream

    type(c_ptr) function handle_of(stream)
        type(cistern_stream), intent(in), optional :: stream

        handle_of = c_null_ptr
        if (present(stream)) handle_of = stream%handle
    end function handle_of

end module cistern_pools
