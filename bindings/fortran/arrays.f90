! What is done with a type(cistern_array), whatever its type and rank.
module cistern_arrays
    use, intrinsic :: iso_c_binding, only: c_sizeof
    use, intrinsic :: iso_fortran_env, only: int32, int64
    use cistern_c_api
    use cistern_pools
    implicit none(type, external)
    public

    integer, parameter :: cistern_host = 1, cistern_device = 2
    integer, parameter :: cistern_read_mostly = 1, cistern_unset_read_mostly = 2, &
                          cistern_preferred_location = 3, cistern_unset_preferred_location = 4, &
                          cistern_accessed_by = 5, cistern_unset_accessed_by = 6

    ! Like a pointer, it is deallocated by hand, an assignment makes an alias, and it may be undefined or
    ! in use when it is allocated.
    type :: cistern_array
        type(c_ptr) :: handle = c_null_ptr
    end type cistern_array

    interface cistern_deallocate
        module procedure deallocate_array
    end interface cistern_deallocate
    interface cistern_share
        module procedure share_array
    end interface cistern_share
    interface cistern_deep_copy
        module procedure copy_array
    end interface cistern_deep_copy
    interface cistern_prefetch
        module procedure prefetch_array
    end interface cistern_prefetch
    interface cistern_record
        module procedure record_on
    end interface cistern_record
    interface cistern_advise
        module procedure advise_array
    end interface cistern_advise

contains

    logical function read_bounds(given, bounds)
        class(*), intent(in) :: given(:)
        integer(int64), intent(inout) :: bounds(:)

        read_bounds = size(given) == size(bounds)
        if (.not. read_bounds) return
        select type (given)
        type is (integer(int32))
            bounds = given
        type is (integer(int64))
            bounds = given
        end select
    end function read_bounds

    ! form has the element and the rank.
    subroutine create(array, form, pool, upper, lower, mirrored, host_pool, stream, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(c_shape), value :: form
        type(cistern_pool), intent(in) :: pool
        class(*), intent(in) :: upper(:)
        class(*), intent(in), optional :: lower(:)
        logical, intent(in), optional :: mirrored
        type(cistern_pool), intent(in), optional :: host_pool
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(int64) :: first(form%rank), last(form%rank)
        type(c_ptr) :: second, handle
        logical :: is_valid, mirrors
        integer :: at, status

        first = 1
        is_valid = read_bounds(upper, last) .and. form%rank >= 1 .and. form%rank <= 7
        if (present(lower) .and. is_valid) is_valid = read_bounds(lower, first)
        if (.not. is_valid) then
            call report(cistern_invalid_argument, stat, errmsg, &
                        "the bounds must be one integer for each dimension, of 1 to 7")
            return
        end if
        do at = 1, size(last)
            form%extents(at) = 0
            if (last(at) < first(at)) cycle
            ! An extent that overflows is left at the largest, whose bytes overflow too.
            form%extents(at) = huge(last)
            if (last(at) < huge(last) + min(first(at), 0_int64)) then
                form%extents(at) = last(at) - first(at) + 1
            end if
        end do
        form%struct_size = c_sizeof(form)
        form%lower_bounds(:size(first)) = first
        mirrors = present(host_pool)
        if (present(mirrored)) mirrors = mirrored
        second = c_null_ptr
        if (present(host_pool)) second = host_pool%handle
        if (mirrors .and. present(stream)) then
            status = c_array_create_mirrored_async(pool%handle, second, form, stream%handle, handle)
        else if (mirrors) then
            status = c_array_create_mirrored(pool%handle, second, form, handle)
        else if (present(stream)) then
            status = c_array_create_async(pool%handle, form, stream%handle, handle)
        else
            status = c_array_create(pool%handle, form, handle)
        end if
        if (.not. failed(status, stat, errmsg)) array%handle = handle
    end subroutine create

    ! False after a failure. If wanted is given, the array must have its element, and its rank unless
    ! that is 0.
    logical function described(array, info, form, wanted, stat, errmsg)
        type(cistern_array), intent(in) :: array
        type(c_array_info), intent(out) :: info
        type(c_shape), pointer, intent(out) :: form
        type(c_shape), intent(in), optional :: wanted
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(40) :: difference

        info%struct_size = c_sizeof(info)
        described = .not. failed(c_array_describe(array%handle, info), stat, errmsg)
        if (described) call c_f_pointer(info%form, form)
        if (.not. (described .and. present(wanted))) return
        if (form%element /= wanted%element .or. form%element_bytes /= wanted%element_bytes) then
            difference = "type or kind"
        else if (wanted%rank /= 0 .and. form%rank /= wanted%rank) then
            difference = "rank"
        else if (wanted%rank > 1 .and. form%is_column_major == 0) then
            difference = "order of elements"
        else
            return
        end if
        described = .false.
        call report(cistern_invalid_argument, stat, errmsg, "the array has another "//difference)
    end function described

    logical function has_host_side(array, wanted, host, elements, lower, upper, stat, errmsg)
        type(cistern_array), intent(in) :: array
        type(c_shape), intent(in) :: wanted
        type(c_ptr), intent(out) :: host
        integer(int64), intent(out) :: elements, lower(wanted%rank), upper(wanted%rank)
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        has_host_side = described(array, info, form, wanted, stat, errmsg)
        if (.not. has_host_side) return
        host = info%host
        elements = info%bytes/form%element_bytes
        lower = form%lower_bounds(:form%rank)
        upper = lower + (form%extents(:form%rank) - 1)
        has_host_side = c_associated(host)
        if (has_host_side) return
        call report(cistern_unsupported, stat, errmsg, "the array is on the device alone")
    end function has_host_side

    subroutine deallocate_array(array, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (.not. c_associated(array%handle)) then
            call report(cistern_invalid_argument, stat, errmsg, "the array is not allocated")
        else if (.not. failed(c_array_release(array%handle), stat, errmsg)) then
            array%handle = c_null_ptr
        end if
    end subroutine deallocate_array

    ! One more reference, which is deallocated by itself.
    subroutine share_array(array, source, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(cistern_array), intent(in) :: source
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (.not. failed(c_array_retain(source%handle), stat, errmsg)) array = source
    end subroutine share_array

    subroutine copy_array(dst, src, stream, stat, errmsg)
        type(cistern_array), intent(in) :: dst, src
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_array_copy(dst%handle, src%handle, handle_of(stream)), stat, errmsg)
    end subroutine copy_array

    subroutine cistern_copy(dst, src, stream, stat, errmsg)
        type(cistern_array), intent(in) :: dst, src
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_array_copy_async(dst%handle, src%handle, handle_of(stream)), stat, errmsg)
    end subroutine cistern_copy

    subroutine fill(array, wanted, element, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        type(c_shape), intent(in) :: wanted
        type(c_ptr), value :: element
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(array, info, form, wanted, stat, errmsg)) return
        call report(c_array_fill(array%handle, element, handle_of(stream)), stat, errmsg)
    end subroutine fill

    subroutine cistern_modify(array, side, overwrite, stat, errmsg)
        type(cistern_array), intent(in) :: array
        integer, intent(in) :: side
        logical, intent(in), optional :: overwrite
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(c_int32_t) :: overrides

        overrides = 0
        if (present(overwrite)) overrides = merge(1, 0, overwrite)
        call report(c_array_modify(array%handle, side, overrides), stat, errmsg)
    end subroutine cistern_modify

    subroutine cistern_sync(array, side, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        integer, intent(in) :: side
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_array_sync(array%handle, side, handle_of(stream)), stat, errmsg)
    end subroutine cistern_sync

    subroutine record_on(array, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        type(cistern_stream), intent(in) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_array_record_stream(array%handle, stream%handle), stat, errmsg)
    end subroutine record_on

    ! The one that is given, or else the array's own.
    type(c_ptr) function stream_for(info, stream)
        type(c_array_info), intent(in) :: info
        type(cistern_stream), intent(in), optional :: stream

        stream_for = handle_of(stream)
        if (.not. c_associated(stream_for)) stream_for = info%stream
    end function stream_for

    ! With no advice it is a prefetch. One that does not apply never ends the program. The bytes are
    ! owner's, if that is allocated.
    subroutine hint(owner, start, bytes, side, advice, stream, stat, errmsg)
        type(cistern_array), intent(in) :: owner
        type(c_ptr), intent(in) :: start
        integer(c_size_t), intent(in) :: bytes
        integer, intent(in), optional :: side, advice
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_provider_info) :: place
        type(c_array_info) :: info
        type(c_shape), pointer :: form
        integer :: status

        if (.not. c_associated(c_pool_of(start))) then
            call report(cistern_unknown_pointer, stat, errmsg, "the pointer is to no pool's memory")
            return
        end if
        place = info_of(c_pool_of(start))
        if (present(side)) then
            if (side /= cistern_host .and. side /= cistern_device) then
                call report(cistern_invalid_argument, stat, errmsg, &
                            "the side must be cistern_host or cistern_device")
                return
            end if
            if (side == cistern_host) place%device = -1
        end if
        if (present(advice)) then
            status = c_advise(start, bytes, advice, place%device)
        else
            status = cistern_ok
            if (cistern_allocated(owner)) then
                if (.not. described(owner, info, form, stat=stat, errmsg=errmsg)) return
                status = c_array_record_stream(owner%handle, handle_of(stream))
            else if (present(stream) .and. bytes /= 0) then
                status = c_record_stream(start, stream%handle)
            end if
            if (failed(status, stat, errmsg)) return
            status = c_prefetch(start, bytes, place%device, stream_for(info, stream))
        end if
        if (status /= cistern_unsupported .or. present(stat)) call report(status, stat, errmsg)
    end subroutine hint

    subroutine prefetch_array(array, side, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        integer, intent(in), optional :: side
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(array, info, form, stat=stat, errmsg=errmsg)) return
        call hint(array, info%device, info%bytes, side, stream=stream, stat=stat, errmsg=errmsg)
    end subroutine prefetch_array

    subroutine advise_array(array, advice, side, stat, errmsg)
        type(cistern_array), intent(in) :: array
        integer, intent(in) :: advice
        integer, intent(in), optional :: side
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(array, info, form, stat=stat, errmsg=errmsg)) return
        call hint(array, info%device, info%bytes, side, advice, stat=stat, errmsg=errmsg)
    end subroutine advise_array

    logical function cistern_allocated(array)
        type(cistern_array), intent(in) :: array

        cistern_allocated = c_associated(array%handle)
    end function cistern_allocated

    function cistern_shape(array) result(extents)
        type(cistern_array), intent(in) :: array
        integer(int64), allocatable :: extents(:)
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (described(array, info, form)) extents = form%extents(:form%rank)
    end function cistern_shape

    function cistern_lbound(array) result(bounds)
        type(cistern_array), intent(in) :: array
        integer(int64), allocatable :: bounds(:)
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(array, info, form)) return
        bounds = merge(form%lower_bounds(:form%rank), 1_int64, form%extents(:form%rank) /= 0)
    end function cistern_lbound

    function cistern_ubound(array) result(bounds)
        type(cistern_array), intent(in) :: array
        integer(int64), allocatable :: bounds(:)

        bounds = cistern_lbound(array) + (cistern_shape(array) - 1)
    end function cistern_ubound

    ! For a kernel or a library that takes a raw pointer.
    type(c_ptr) function cistern_device_address(array)
        type(cistern_array), intent(in) :: array
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        cistern_device_address = c_null_ptr
        if (described(array, info, form)) cistern_device_address = info%device
    end function cistern_device_address

end module cistern_arrays
