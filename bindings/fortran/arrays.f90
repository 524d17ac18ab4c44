! What is done with a type(cistern_array), whatever its type and rank.
module cistern_arrays
    use, intrinsic :: iso_c_binding, only: c_sizeof
    use, intrinsic :: iso_fortran_env, only: int64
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
    interface cistern_set_label
        module procedure label_array
    end interface cistern_set_label
    interface cistern_advise
        module procedure advise_array
    end interface cistern_advise

contains

    subroutine create(array, form, pool, mirrored, host_pool, stream, imported, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(c_shape), intent(inout) :: form
        type(cistern_pool), intent(in) :: pool
        logical, intent(in), optional :: mirrored
        type(cistern_pool), intent(in), optional :: host_pool
        type(cistern_stream), intent(in), optional :: stream
        type(cistern_ipc_handle), intent(in), optional :: imported
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: second, handle
        logical :: mirrors
        integer :: status

        form%struct_size = c_sizeof(form)
        mirrors = present(host_pool)
        if (present(mirrored)) mirrors = mirrored
        second = c_null_ptr
        if (present(host_pool)) second = host_pool%handle
        if (present(imported)) then
            if (mirrors .or. present(stream)) then
                call report(cistern_invalid_argument, stat, errmsg, "an import takes no mirror and no stream")
                return
            end if
            status = c_array_open(pool%handle, imported, form, handle)
        else if (mirrors .and. present(stream)) then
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

    logical function has_side(array, side, start, form, wanted, stat, errmsg)
        type(cistern_array), intent(in) :: array
        integer, intent(in) :: side
        type(c_ptr), intent(out) :: start
        type(c_shape), pointer, intent(out) :: form
        type(c_shape), intent(in), optional :: wanted
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info

        has_side = described(array, info, form, wanted, stat, errmsg)
        start = merge(info%host, info%device, side == cistern_host)
        if (c_associated(start) .or. .not. has_side) return
        has_side = .false.
        call report(cistern_unsupported, stat, errmsg, "the array is on the device alone")
    end function has_side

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
    type(c_ptr) function cistern_device_address(array) result(start)
        type(cistern_array), intent(in) :: array
        type(c_shape), pointer :: form

        if (.not. has_side(array, cistern_device, start, form)) start = c_null_ptr
    end function cistern_device_address

    type(c_ptr) function cistern_host_address(array) result(start)
        type(cistern_array), intent(in) :: array
        type(c_shape), pointer :: form

        if (.not. has_side(array, cistern_host, start, form)) start = c_null_ptr
    end function cistern_host_address

    subroutine label_array(array, label, stat, errmsg)
        type(cistern_array), intent(in) :: array
        character(*), intent(in) :: label
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_shape), pointer :: form
        type(c_ptr) :: start

        if (.not. has_side(array, cistern_device, start, form, stat=stat, errmsg=errmsg)) return
        call report(c_block_set_label(start, c_text(label)), stat, errmsg)
    end subroutine label_array

    function cistern_label_of(array) result(label)
        type(cistern_array), intent(in) :: array
        character(:), allocatable :: label
        character(256, c_char) :: room

        call report(c_block_get_label(cistern_device_address(array), room))
        label = room(:index(room, c_null_char) - 1)
    end function cistern_label_of

    subroutine cistern_export(array, handle, stat, errmsg)
        type(cistern_array), intent(in) :: array
        type(cistern_ipc_handle), intent(inout) :: handle
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_shape), pointer :: form
        type(c_ptr) :: start

        if (.not. has_side(array, cistern_device, start, form, stat=stat, errmsg=errmsg)) return
        call report(c_ipc_export(start, handle), stat, errmsg)
    end subroutine cistern_export

end module cistern_arrays
