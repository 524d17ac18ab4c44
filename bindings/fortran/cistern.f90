! Cistern for Fortran. Only this module's names are public.
module cistern
    use cistern_c_api, only: cistern_ok, cistern_invalid_argument, cistern_out_of_memory, &
                             cistern_unknown_pointer, cistern_unsupported, cistern_unavailable, &
                             cistern_busy, cistern_driver_error, cistern_stats
    use cistern_pools, only: cistern_pool, cistern_open, cistern_close, cistern_trim, &
                             cistern_stats_of, cistern_memory_of, cistern_memory_host, &
                             cistern_memory_pinned, cistern_memory_device, cistern_memory_managed, &
                             cistern_stream, cistern_create_stream, cistern_synchronize, &
                             cistern_destroy_stream
    use cistern_arrays, only: cistern_array, cistern_allocated, cistern_shape, cistern_lbound, &
                              cistern_ubound, cistern_device_address, cistern_copy, cistern_record, &
                              cistern_modify, cistern_sync, cistern_host, cistern_device, &
                              cistern_read_mostly, cistern_unset_read_mostly, &
                              cistern_preferred_location, cistern_unset_preferred_location, &
                              cistern_accessed_by, cistern_unset_accessed_by
    use cistern_of_logical
    use cistern_of_bool
    use cistern_of_int32
    use cistern_of_int64
    use cistern_of_real32
    use cistern_of_real64
    use cistern_of_complex32
    use cistern_of_complex64
    implicit none(type, external)
    public
end module cistern
