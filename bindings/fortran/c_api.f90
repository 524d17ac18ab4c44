! The C API as Fortran sees it, and how its failures reach the caller.
module cistern_c_api
    use, intrinsic :: iso_c_binding, only: c_associated, c_char, c_f_pointer, c_int, c_int32_t, &
                                           c_int64_t, c_int8_t, c_null_char, c_null_ptr, c_ptr, c_size_t
    implicit none(type, external)
    public

    integer, parameter :: cistern_ok = 0, cistern_invalid_argument = 1, cistern_out_of_memory = 2, &
                          cistern_unknown_pointer = 3, cistern_unsupported = 4, &
                          cistern_unavailable = 5, cistern_busy = 6, cistern_stale = 7, &
                          cistern_version_mismatch = 8, cistern_driver_error = 9, &
                          cistern_io_error = 10, cistern_corrupted = 11
    integer(c_int), parameter :: other_element = 0, logical_element = 1, integer_element = 2, &
                                 real_element = 4, complex_element = 5

    type, bind(C) :: cistern_stats
        integer(c_size_t) :: struct_size = 0, live_blocks = 0, live_bytes = 0, held_bytes = 0, &
                             peak_held_bytes = 0, limit_bytes = 0, moved_pages = 0, &
                             suspended_bytes = 0, imported_bytes = 0, peak_live_bytes = 0
    end type cistern_stats

    type, bind(C) :: cistern_ipc_handle
        integer(c_int8_t) :: bytes(256) = 0
    end type cistern_ipc_handle

    type, bind(C) :: c_provider_info
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: texts(3) = c_null_ptr
        integer(c_int) :: route = 0, memory = 0, device = -1, device_count = 0
    end type c_provider_info

    type, bind(C) :: c_shape
        integer(c_size_t) :: struct_size = 0, element_bytes = 0, alignment = 0
        integer(c_int) :: element = 0, is_column_major = 1
        integer(c_int64_t) :: rank = 0, extents(8) = 0, lower_bounds(8) = 1
    end type c_shape

    type, bind(C) :: c_array_info
        integer(c_size_t) :: struct_size = 0
        type(c_ptr) :: form = c_null_ptr
        integer(c_size_t) :: bytes = 0
        type(c_ptr) :: device = c_null_ptr, host = c_null_ptr, pool = c_null_ptr
        integer(c_int32_t) :: is_mirrored = 0, modified = 0
        type(c_ptr) :: stream = c_null_ptr
    end type c_array_info

    interface
        type(c_ptr) function c_last_error() bind(C, name="cistern_last_error")
            import
            implicit none
        end function c_last_error
        integer(c_size_t) function c_length(text) bind(C, name="strlen")
            import
            implicit none
            type(c_ptr), value :: text
        end function c_length
        type(c_ptr) function c_move(dst, src, bytes) bind(C, name="memcpy")
            import
            implicit none
            type(c_ptr), value :: dst, src
            integer(c_size_t), value :: bytes
        end function c_move
        type(c_ptr) function c_pool_of(address) bind(C, name="cistern_pool_of")
            import
            implicit none
            type(c_ptr), value :: address
        end function c_pool_of
        integer(c_int) function c_pool_retain(pool) bind(C, name="cistern_pool_retain")
            import
            implicit none
            type(c_ptr), value :: pool
        end function c_pool_retain
        type(c_ptr) function c_pool_provider(pool) bind(C, name="cistern_pool_provider")
            import
            implicit none
            type(c_ptr), value :: pool
        end function c_pool_provider
        integer(c_int) function c_pool_open(spec, pool) bind(C, name="cistern_pool_open")
            import
            implicit none
            character(kind=c_char), intent(in) :: spec(*)
            type(c_ptr), intent(out) :: pool
        end function c_pool_open
        integer(c_int) function c_pool_close(pool) bind(C, name="cistern_pool_close")
            import
            implicit none
            type(c_ptr), value :: pool
        end function c_pool_close
        integer(c_int) function c_pool_trim(pool, keep_bytes) bind(C, name="cistern_pool_trim")
            import
            implicit none
            type(c_ptr), value :: pool
            integer(c_size_t), value :: keep_bytes
        end function c_pool_trim
        integer(c_int) function c_pool_stats(pool, stats) bind(C, name="cistern_pool_stats")
            import
            implicit none
            type(c_ptr), value :: pool
            type(cistern_stats), intent(inout) :: stats
        end function c_pool_stats
        integer(c_int) function c_pool_reset_peaks(pool) bind(C, name="cistern_pool_reset_peaks")
            import
            implicit none
            type(c_ptr), value :: pool
        end function c_pool_reset_peaks
        integer(c_int) function c_pool_set_limit(pool, limit_bytes) &
            bind(C, name="cistern_pool_set_limit")
            import
            implicit none
            type(c_ptr), value :: pool
            integer(c_size_t), value :: limit_bytes
        end function c_pool_set_limit
        integer(c_int) function c_pool_suspend(pool, options) &
            bind(C, name="cistern_pool_suspend")
            import
            implicit none
            type(c_ptr), value :: pool
            character(kind=c_char), intent(in) :: options(*)
        end function c_pool_suspend
        integer(c_int) function c_pool_resume(pool, options) &
            bind(C, name="cistern_pool_resume")
            import
            implicit none
            type(c_ptr), value :: pool
            character(kind=c_char), intent(in) :: options(*)
        end function c_pool_resume
        integer(c_int) function c_pool_save(pool, path, options) &
            bind(C, name="cistern_pool_save")
            import
            implicit none
            type(c_ptr), value :: pool
            character(kind=c_char), intent(in) :: path(*), options(*)
        end function c_pool_save
        integer(c_int) function c_pool_restore(pool, path, options) &
            bind(C, name="cistern_pool_restore")
            import
            implicit none
            type(c_ptr), value :: pool
            character(kind=c_char), intent(in) :: path(*), options(*)
        end function c_pool_restore
        integer(c_int) function c_block_set_label(address, label) &
            bind(C, name="cistern_block_set_label")
            import
            implicit none
            type(c_ptr), value :: address
            character(kind=c_char), intent(in) :: label(*)
        end function c_block_set_label
        integer(c_int) function c_block_get_label(address, label) &
            bind(C, name="cistern_block_get_label")
            import
            implicit none
            type(c_ptr), value :: address
            character(kind=c_char), intent(out) :: label(256)
        end function c_block_get_label
        integer(c_int) function c_ipc_export(address, handle) &
            bind(C, name="cistern_ipc_export")
            import
            implicit none
            type(c_ptr), value :: address
            type(cistern_ipc_handle), intent(inout) :: handle
        end function c_ipc_export
        integer(c_int) function c_array_open(pool, handle, form, array) &
            bind(C, name="cistern_array_open")
            import
            implicit none
            type(c_ptr), value :: pool
            type(cistern_ipc_handle), intent(in) :: handle
            type(c_shape), intent(in) :: form
            type(c_ptr), intent(out) :: array
        end function c_array_open
        integer(c_int) function c_provider_describe(provider, info) &
            bind(C, name="cistern_provider_describe")
            import
            implicit none
            type(c_ptr), value :: provider
            type(c_provider_info), intent(inout) :: info
        end function c_provider_describe
        integer(c_int) function c_stream_create(pool, stream) bind(C, name="cistern_stream_create")
            import
            implicit none
            type(c_ptr), value :: pool
            type(c_ptr), intent(out) :: stream
        end function c_stream_create
        integer(c_int) function c_stream_synchronize(pool, stream) &
            bind(C, name="cistern_stream_synchronize")
            import
            implicit none
            type(c_ptr), value :: pool, stream
        end function c_stream_synchronize
        integer(c_int) function c_stream_destroy(pool, stream) &
            bind(C, name="cistern_stream_destroy")
            import
            implicit none
            type(c_ptr), value :: pool, stream
        end function c_stream_destroy
        integer(c_int) function c_record_stream(address, stream) &
            bind(C, name="cistern_record_stream")
            import
            implicit none
            type(c_ptr), value :: address, stream
        end function c_record_stream
        integer(c_int) function c_prefetch(address, bytes, device, stream) &
            bind(C, name="cistern_prefetch")
            import
            implicit none
            type(c_ptr), value :: address, stream
            integer(c_size_t), value :: bytes
            integer(c_int32_t), value :: device
        end function c_prefetch
        integer(c_int) function c_advise(address, bytes, advice, device) &
            bind(C, name="cistern_advise")
            import
            implicit none
            type(c_ptr), value :: address
            integer(c_size_t), value :: bytes
            integer(c_int), value :: advice
            integer(c_int32_t), value :: device
        end function c_advise
        integer(c_int) function c_array_create(pool, form, array) &
            bind(C, name="cistern_array_create")
            import
            implicit none
            type(c_ptr), value :: pool
            type(c_shape), intent(in) :: form
            type(c_ptr), intent(out) :: array
        end function c_array_create
        integer(c_int) function c_array_create_mirrored(pool, host_pool, form, array) &
            bind(C, name="cistern_array_create_mirrored")
            import
            implicit none
            type(c_ptr), value :: pool, host_pool
            type(c_shape), intent(in) :: form
            type(c_ptr), intent(out) :: array
        end function c_array_create_mirrored
        integer(c_int) function c_array_create_async(pool, form, stream, array) &
            bind(C, name="cistern_array_create_async")
            import
            implicit none
            type(c_ptr), value :: pool, stream
            type(c_shape), intent(in) :: form
            type(c_ptr), intent(out) :: array
        end function c_array_create_async
        integer(c_int) function c_array_create_mirrored_async(pool, host_pool, form, stream, array) &
            bind(C, name="cistern_array_create_mirrored_async")
            import
            implicit none
            type(c_ptr), value :: pool, host_pool, stream
            type(c_shape), intent(in) :: form
            type(c_ptr), intent(out) :: array
        end function c_array_create_mirrored_async
        integer(c_int) function c_array_record_stream(array, stream) &
            bind(C, name="cistern_array_record_stream")
            import
            implicit none
            type(c_ptr), value :: array, stream
        end function c_array_record_stream
        integer(c_int) function c_array_retain(array) bind(C, name="cistern_array_retain")
            import
            implicit none
            type(c_ptr), value :: array
        end function c_array_retain
        integer(c_int) function c_array_release(array) bind(C, name="cistern_array_release")
            import
            implicit none
            type(c_ptr), value :: array
        end function c_array_release
        integer(c_int) function c_array_describe(array, info) &
            bind(C, name="cistern_array_describe")
            import
            implicit none
            type(c_ptr), value :: array
            type(c_array_info), intent(inout) :: info
        end function c_array_describe
        integer(c_int) function c_array_modify(array, side, overrides) &
            bind(C, name="cistern_array_modify")
            import
            implicit none
            type(c_ptr), value :: array
            integer(c_int), value :: side
            integer(c_int32_t), value :: overrides
        end function c_array_modify
        integer(c_int) function c_array_sync(array, side, stream) &
            bind(C, name="cistern_array_sync")
            import
            implicit none
            type(c_ptr), value :: array, stream
            integer(c_int), value :: side
        end function c_array_sync
        integer(c_int) function c_array_copy(dst, src, stream) bind(C, name="cistern_array_copy")
            import
            implicit none
            type(c_ptr), value :: dst, src, stream
        end function c_array_copy
        integer(c_int) function c_array_copy_async(dst, src, stream) &
            bind(C, name="cistern_array_copy_async")
            import
            implicit none
            type(c_ptr), value :: dst, src, stream
        end function c_array_copy_async
        integer(c_int) function c_array_write(dst, src, bytes, stream) &
            bind(C, name="cistern_array_write")
            import
            implicit none
            type(c_ptr), value :: dst, src, stream
            integer(c_size_t), value :: bytes
        end function c_array_write
        integer(c_int) function c_array_read(src, dst, bytes, stream) &
            bind(C, name="cistern_array_read")
            import
            implicit none
            type(c_ptr), value :: src, dst, stream
            integer(c_size_t), value :: bytes
        end function c_array_read
        integer(c_int) function c_array_fill(dst, element, stream) &
            bind(C, name="cistern_array_fill")
            import
            implicit none
            type(c_ptr), value :: dst, element, stream
        end function c_array_fill
        integer(c_int) function c_array_detach(array) bind(C, name="cistern_array_detach")
            import
            implicit none
            type(c_ptr), value :: array
        end function c_array_detach
        integer(c_int) function c_array_find(host, bytes, takes, array) &
            bind(C, name="cistern_array_find")
            import
            implicit none
            type(c_ptr), value :: host
            integer(c_size_t), value :: bytes
            integer(c_int32_t), value :: takes
            type(c_ptr), intent(out) :: array
        end function c_array_find
    end interface

contains

    ! Empty if it is absent.
    function c_text(text)
        character(*), intent(in), optional :: text
        character(:, c_char), allocatable :: c_text

        c_text = c_null_char
        if (present(text)) c_text = trim(text)//c_null_char
    end function c_text

    ! As the allocate statement does: with no stat, a failure ends the program.
    subroutine report(status, stat, errmsg, message)
        integer, intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg
        character(*), intent(in), optional :: message  ! if it is not the library's
        character(kind=c_char), pointer :: letters(:)
        character(1024) :: text
        integer :: at

        if (present(stat)) stat = status
        if (status == cistern_ok) return
        text = ""
        if (present(message)) then
            text = message
        else
            call c_f_pointer(c_last_error(), letters, [c_length(c_last_error())])
            do at = 1, min(size(letters), len(text))
                text(at:at) = letters(at)
            end do
        end if
        if (present(errmsg)) errmsg = text
        if (.not. present(stat)) error stop "cistern: "//trim(text)
    end subroutine report

    ! True after a failure, which it reports.
    logical function failed(status, stat, errmsg)
        integer, intent(in) :: status
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        failed = status /= cistern_ok
        if (failed .or. present(stat)) call report(status, stat, errmsg)
    end function failed

end module cistern_c_api
