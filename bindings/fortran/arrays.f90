! All that is the same for every type of element.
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

    ! Like a pointer, it is deallocated by hand, and an assignment makes an alias.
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
        class default
            read_bounds = .false.
        end select
    end function read_bounds

    ! form has the element and the rank.
    subroutine create(array, form, pool, upper, lower, mirrored, host_pool, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(c_shape), value :: form
        type(cistern_pool), intent(in) :: pool
        class(*), intent(in) :: upper(:)
        class(*), intent(in), optional :: lower(:)
        logical, intent(in), optional :: mirrored
        type(cistern_pool), intent(in), optional :: host_pool
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(int64) :: first(form%rank), last(form%rank)
        type(c_ptr) :: second
        logical :: is_valid, mirrors
        integer :: at

        first = 1
        is_valid = read_bounds(upper, last) .and. form%rank >= 1 .and. form%rank <= 7
        if (present(lower) .and. is_valid) is_valid = read_bounds(lower, first)
        if (.not. is_valid) then
            call report(cistern_invalid_argument, stat, errmsg, &
                        "the bounds must be one integer for each dimension, of 1 to 7")
            return
        end if
        if (is_taken(array%handle, "array", stat, errmsg)) return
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
        if (mirrors) then
            call report(c_array_create_mirrored(pool%handle, second, form, array%handle), stat, errmsg)
        else
            call report(c_array_create(pool%handle, form, array%handle), stat, errmsg)
        end if
    end subroutine create

    ! False after a failure. If wanted is given, the array must have its element; its rank, unless
    ! that is 0; and its extents, unless the first is negative.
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
        else if (wanted%extents(1) >= 0 .and. &
                 any(form%extents(:wanted%rank) /= wanted%extents(:wanted%rank))) then
            difference = "shape"
        else
            return
        end if
        described = .false.
        call report(cistern_invalid_argument, stat, errmsg, "the array has another "//difference)
    end function described

    subroutine deallocate_array(array, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (c_associated(array%handle)) then
            call report(c_array_release(array%handle), stat, errmsg)
        else
            call report(cistern_invalid_argument, stat, errmsg, "the array is not allocated")
        end if
        array%handle = c_null_ptr
    end subroutine deallocate_array

    ! One more reference, which is deallocated by itself.
    subroutine share_array(array, source, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(cistern_array), intent(in) :: source
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        if (is_taken(array%handle, "array", stat, errmsg)) return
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
        type(cistern_stream), intent(in) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_array_copy_async(dst%handle, src%handle, stream%handle), stat, errmsg)
    end subroutine cistern_copy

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
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        if (.not. described(array, info, form, stat=stat, errmsg=errmsg)) return
        call report(c_record_stream(info%device, stream%handle), stat, errmsg)
    end subroutine record_on

    ! With no advice it is a prefetch. One that does not apply never ends the program.
    subroutine hint(start, bytes, side, advice, stream, stat, errmsg)
        type(c_ptr), intent(in) :: start
        integer(c_size_t), intent(in) :: bytes
        integer, intent(in), optional :: side, advice
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_provider_info) :: place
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
            status = c_prefetch(start, bytes, place%device, handle_of(stream))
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
        call hint(info%device, info%bytes, side, stream=stream, stat=stat, errmsg=errmsg)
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
        call hint(info%device, info%bytes, side, advice, stat=stat, errmsg=errmsg)
    end subroutine advise_array

    ! A driver with no default stream has nothing to wait for there.
    logical function waited(pool, stream, stat, errmsg)
        type(c_ptr), intent(in) :: pool
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer :: status

        status = c_stream_synchronize(pool, handle_of(stream))
        if (status == cistern_invalid_argument .and. .not. present(stream)) status = cistern_ok
        waited = .not. failed(status, stat, errmsg)
    end function waited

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
