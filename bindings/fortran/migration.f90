! Suspending a pool, and its checkpoints. See cistern/migration.h.
module cistern_migration
    use cistern_c_api
    use cistern_pools, only: cistern_pool
    implicit none(type, external)
    private
    public :: cistern_suspend, cistern_resume, cistern_save, cistern_restore

contains

    subroutine cistern_suspend(pool, options, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        character(*), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_pool_suspend(pool%handle, c_text(options)), stat, errmsg)
    end subroutine cistern_suspend

    subroutine cistern_resume(pool, options, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        character(*), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_pool_resume(pool%handle, c_text(options)), stat, errmsg)
    end subroutine cistern_resume

    subroutine cistern_save(pool, path, options, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        character(*), intent(in) :: path
        character(*), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_pool_save(pool%handle, c_text(path), c_text(options)), stat, errmsg)
    end subroutine cistern_save

    subroutine cistern_restore(pool, path, options, stat, errmsg)
        type(cistern_pool), intent(in) :: pool
        character(*), intent(in) :: path
        character(*), intent(in), optional :: options
        integer, intent(out), optional :: stat
        character(*), intent(inout), optional :: errmsg

        call report(c_pool_restore(pool%handle, c_text(path), c_text(options)), stat, errmsg)
    end subroutine cistern_restore

end module cistern_migration
