! What is done with ordinary pointers and Fortran's own arrays, which come here as sections.
module cistern_pointers
    use, intrinsic :: iso_c_binding, only: c_loc, c_sizeof
    use, intrinsic :: iso_fortran_env, only: int8
    use cistern_c_api
    use cistern_pools, only: cistern_pool, cistern_stream, handle_of
    use cistern_arrays, only: cistern_array, cistern_allocated, create, described, copy_array, hint, &
                              stream_for
    use cistern_sections
    implicit none(type, external)
    private
    public :: created_detached, released, share_section, hint_section, record_section, write_section, &
              read_section, label_section

contains

    ! Its host address holds the reference.
    logical function created_detached(host, form, pool, stream, stat, errmsg)
        type(c_ptr), intent(out) :: host
        type(c_shape), intent(inout) :: form
        type(cistern_pool), intent(in) :: pool
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(cistern_array) :: array
        type(c_array_info) :: info
        integer :: status

        call create(array, form, pool, stream=stream, stat=stat, errmsg=errmsg)
        created_detached = c_associated(array%handle)
        if (.not. created_detached) return
        info%struct_size = c_sizeof(info)
        status = c_array_describe(array%handle, info)
        if (status == cistern_ok) status = c_array_detach(array%handle)
        host = info%host
        created_detached = status == cistern_ok
        if (created_detached) return
        call report(status, stat, errmsg)
        call report(c_array_release(array%handle))
    end function created_detached

    logical function released(start, bytes, stat, errmsg)
        type(c_ptr), value :: start
        integer(c_size_t), value :: bytes
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: handle

        released = .not. failed(c_array_find(start, bytes, 1, handle), stat, errmsg)
        if (.not. released) return
        released = .not. failed(c_array_release(handle), stat, errmsg)
        if (.not. released) call report(c_array_detach(handle))
    end function released

    subroutine share_section(array, part, stat, errmsg)
        type(cistern_array), intent(inout) :: array
        type(section), intent(in) :: part
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_ptr) :: handle

        if (.not. failed(c_array_find(part%start, bytes_of(part), 0, handle), stat, errmsg)) then
            array%handle = handle
        end if
    end subroutine share_section

    ! The array that was allocated for this pointer, if any. Like an alias, it holds no reference.
    type(cistern_array) function owner_of(part) result(owner)
        type(section), intent(in) :: part

        owner%handle = c_null_ptr
        if (.not. c_associated(c_pool_of(part%start))) return
        if (c_array_find(part%start, bytes_of(part), 0, owner%handle) /= cistern_ok) return
        call report(c_array_release(owner%handle))
    end function owner_of

    ! Hints and records take any pointer into a pool's memory.
    subroutine hint_section(part, side, advice, stream, stat, errmsg)
        type(section), intent(in) :: part
        integer, intent(in), optional :: side, advice
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call hint(owner_of(part), lowest_of(part), span_of(part), side, advice, stream, stat, errmsg)
    end subroutine hint_section

    subroutine record_section(part, stream, stat, errmsg)
        type(section), intent(in) :: part
        type(cistern_stream), intent(in) :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_record_stream(part%start, stream%handle), stat, errmsg)
    end subroutine record_section

    subroutine label_section(part, label, stat, errmsg)
        type(section), intent(in) :: part
        character(*), intent(in) :: label
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_block_set_label(part%start, c_text(label)), stat, errmsg)
    end subroutine label_section

    ! Whether it is, in shape too, an array beside the other. A copy then follows the streams of both.
    logical function is_array(part, other, owner)
        type(section), intent(in) :: part
        type(cistern_array), intent(in) :: other
        type(cistern_array), intent(out) :: owner
        type(c_array_info) :: info
        type(c_shape), pointer :: form

        owner = owner_of(part)
        is_array = cistern_allocated(owner) .and. .not. c_associated(owner%handle, other%handle)
        if (is_array) is_array = described(owner, info, form)
        if (.not. is_array) return
        is_array = info%is_mirrored == 0 .and. form%element == part%form%element .and. &
                   form%rank == part%form%rank .and. all(form%extents == part%form%extents)
    end function is_array

    ! False after a failure. packed is allocated if the section has gaps.
    logical function is_ready(array, part, packed, stream, stat, errmsg)
        type(cistern_array), intent(in) :: array
        type(section), intent(in) :: part
        integer(int8), allocatable, intent(out) :: packed(:)
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        type(c_array_info) :: info
        type(c_shape), pointer :: form
        integer :: status

        is_ready = .false.
        if (.not. described(array, info, form, part%form, stat, errmsg)) return
        if (any(form%extents(:form%rank) /= part%form%extents(:form%rank))) then
            call report(cistern_invalid_argument, stat, errmsg, "the array has another shape")
            return
        end if
        is_ready = is_dense(part)
        if (is_ready) return
        allocate (packed(bytes_of(part)), stat=status)
        if (status /= 0) then
            call report(cistern_out_of_memory, stat, errmsg, "there is no room to pack the section")
            return
        end if
        status = c_stream_synchronize(info%pool, stream_for(info, stream))
        ! A driver with no default stream has nothing to wait for there.
        if (status == cistern_invalid_argument .and. .not. c_associated(stream_for(info, stream))) then
            status = cistern_ok
        else if (status == cistern_ok .and. c_associated(info%stream)) then
            status = c_stream_synchronize(info%pool, info%stream)
        end if
        is_ready = .not. failed(status, stat, errmsg)
    end function is_ready

    subroutine write_section(dst, src, stream, stat, errmsg)
        type(cistern_array), intent(in) :: dst
        type(section), intent(in) :: src
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(int8), allocatable, target :: packed(:)
        type(cistern_array) :: owner
        type(c_ptr) :: start

        if (.not. is_ready(dst, src, packed, stream, stat, errmsg)) return
        if (is_array(src, dst, owner)) then
            call copy_array(dst, owner, stream, stat, errmsg)
            return
        end if
        start = src%start
        if (allocated(packed)) then
            start = c_loc(packed)
            call move(src, start, gathers=.true.)
        end if
        call report(c_array_write(dst%handle, start, bytes_of(src), handle_of(stream)), stat, errmsg)
    end subroutine write_section

    subroutine read_section(dst, src, stream, stat, errmsg)
        type(section), intent(in) :: dst
        type(cistern_array), intent(in) :: src
        type(cistern_stream), intent(in), optional :: stream
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        integer(int8), allocatable, target :: packed(:)
        type(cistern_array) :: owner
        type(c_ptr) :: start

        if (.not. is_ready(src, dst, packed, stream, stat, errmsg)) return
        if (is_array(dst, src, owner)) then
            call copy_array(owner, src, stream, stat, errmsg)
            return
        end if
        start = dst%start
        if (allocated(packed)) start = c_loc(packed)
        if (failed(c_array_read(src%handle, start, bytes_of(dst), handle_of(stream)), stat, errmsg)) return
        if (allocated(packed)) call move(dst, start, gathers=.false.)
    end subroutine read_section

end module cistern_pointers
