! The heat equation on a square plate with one hot edge, whose lines are dealt out to MPI ranks.
!     mpirun -n RANKS mpi_heat_fortran SPEC CELLS LAST_STEP [CHECKPOINT]
! Each rank goes on from CHECKPOINT.RANK if that is there, and writes it at the end. With GPU_AWARE_MPI
! set, MPI is given the halos in device memory. The kernels are OpenMP's. heat.cpp is the same program.
program mpi_heat
    use, intrinsic :: iso_fortran_env, only: int64, real64
!$  use omp_lib, only: omp_get_num_devices
    use mpi_f08
    use cistern
    implicit none(type, external)

    integer, parameter :: first_line = 1, last_line = 2, line_before = 3, line_after = 4
    type(cistern_pool) :: pool
    type(cistern_array) :: plate
    character(1024) :: spec, text, checkpoint
    integer(int64) :: steps_done(1), first, last
    integer :: rank, ranks, cells, lines, kernels, messages, status
    real(real64) :: start, mean

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (all(command_argument_count() /= [3, 4])) error stop "give SPEC CELLS LAST_STEP [CHECKPOINT]"
    call get_command_argument(1, spec)
    call get_command_argument(2, text)
    read (text, *) cells
    call get_command_argument(3, text)
    read (text, *) last
    call get_command_argument(4, text)
    checkpoint = ""
    if (text /= "") write (checkpoint, "(2a, i0)") trim(text), ".", rank
    if (cells < ranks) error stop "there are fewer lines than ranks"
    lines = cells*(rank + 1)/ranks - cells*rank/ranks

    call cistern_open(pool, spec)
    kernels = cistern_host
!$  if (omp_get_num_devices() > 0) kernels = cistern_device
    if (cistern_memory_of(pool) == cistern_memory_host) kernels = cistern_host
    call get_environment_variable("GPU_AWARE_MPI", status=status)
    messages = merge(cistern_device, cistern_host, status == 0)

    call allocate_lines(plate)
    call cistern_fill(plate, 0.0_real64)
    steps_done = 0
    if (checkpoint /= "") call restore()
    first = steps_done(1)
    start = MPI_Wtime()
    do while (steps_done(1) < last)
        call step()
    end do
    mean = mean_of_plate()
    if (rank == 0) print "(a, f0.10, a, i0, a, f8.6, a)", "mean temperature ", mean, " after ", &
        steps_done(1) - first, " steps, in ", MPI_Wtime() - start, " s"
    if (checkpoint /= "") call save()
    call cistern_deallocate(plate)
    call cistern_close(pool)
    call MPI_Finalize()

contains

    ! A GPU that this build has no kernel for needs a side for the host.
    subroutine allocate_lines(array)
        type(cistern_array), intent(out) :: array

        call cistern_allocate(array, pool, 0.0_real64, [cells, lines], mirrored=kernels == cistern_host)
    end subroutine allocate_lines

    function on(side, array) result(p)
        integer, intent(in) :: side
        type(cistern_array), intent(in) :: array
        real(real64), pointer :: p(:, :)

        call cistern_sync(array, side)
        if (side == cistern_host) then
            call cistern_host_pointer(p, array)
        else
            call cistern_device_pointer(p, array)
        end if
    end function on

    ! Both arrays are temporaries.
    subroutine step()
        type(cistern_array) :: halos, next

        call cistern_allocate(halos, pool, 0.0_real64, [cells, 4], mirrored=.true.)
        call pack_halos(on(kernels, halos), on(kernels, plate))
        call cistern_modify(halos, kernels)
        call exchange(on(messages, halos))
        call cistern_modify(halos, messages)
        call allocate_lines(next)
        call advance(on(kernels, next), on(kernels, plate), on(kernels, halos))
        call cistern_modify(next, kernels)
        call cistern_deallocate(halos)
        call cistern_deallocate(plate)
        plate = next
        steps_done = steps_done + 1
    end subroutine step

    ! The plate's edges, of which one is hot, stay where there is no neighbour.
    subroutine pack_halos(halos, now)
        real(real64), intent(out) :: halos(cells, 4)
        real(real64), intent(in) :: now(cells, lines)
        integer :: i

        !$omp target teams distribute parallel do has_device_addr(halos, now) if(kernels == cistern_device)
        do i = 1, cells
            halos(i, first_line) = now(i, 1)
            halos(i, last_line) = now(i, lines)
            halos(i, line_before) = 100
            halos(i, line_after) = 0
        end do
    end subroutine pack_halos

    subroutine exchange(halos)
        real(real64), intent(inout) :: halos(cells, 4)
        integer :: before, after

        before = merge(MPI_PROC_NULL, rank - 1, rank == 0)
        after = merge(MPI_PROC_NULL, rank + 1, rank + 1 == ranks)
        call MPI_Sendrecv(halos(1, first_line), cells, MPI_REAL8, before, 0, halos(1, line_after), cells, &
                          MPI_REAL8, after, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
        call MPI_Sendrecv(halos(1, last_line), cells, MPI_REAL8, after, 0, halos(1, line_before), cells, &
                          MPI_REAL8, before, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    end subroutine exchange

    subroutine advance(next, now, halos)
        real(real64), intent(out) :: next(cells, lines)
        real(real64), intent(in) :: now(cells, lines), halos(cells, 4)
        real(real64) :: around
        integer :: i, j

        !$omp target teams distribute parallel do collapse(2) private(around) &
        !$omp has_device_addr(next, now, halos) if(kernels == cistern_device)
        do j = 1, lines
            do i = 1, cells
                around = merge(halos(i, line_before), now(i, max(j - 1, 1)), j == 1) &
                         + merge(halos(i, line_after), now(i, min(j + 1, lines)), j == lines)
                if (i > 1) around = around + now(i - 1, j)
                if (i < cells) around = around + now(i + 1, j)
                next(i, j) = now(i, j) + 0.2_real64*(around - 4*now(i, j))
            end do
        end do
    end subroutine advance

    ! The plate, and a new array for the count of steps, get their labels.
    subroutine label(count)
        type(cistern_array), intent(out) :: count

        call cistern_allocate(count, pool, 0_int64, [1])
        call cistern_set_label(count, "steps")
        call cistern_set_label(plate, "plate")
    end subroutine label

    subroutine save()
        type(cistern_array) :: count

        call label(count)
        call cistern_deep_copy(count, steps_done)
        call cistern_save(pool, checkpoint)
        call cistern_deallocate(count)
    end subroutine save

    subroutine restore()
        type(cistern_array) :: count
        integer(int64) :: furthest(1)
        logical :: is_there

        inquire (file=checkpoint, exist=is_there)
        if (is_there) then
            call label(count)
            call cistern_restore(pool, checkpoint)
            call cistern_deep_copy(steps_done, count)
            call cistern_deallocate(count)
        end if
        call MPI_Allreduce(steps_done, furthest, 1, MPI_INTEGER8, MPI_MAX, MPI_COMM_WORLD)
        if (any(furthest /= steps_done)) error stop "the ranks' files are of different steps"
    end subroutine restore

    ! Summed line by line, so that it does not depend on the number of ranks.
    real(real64) function mean_of_plate()
        real(real64), allocatable :: own(:, :), sums(:)

        allocate (own(cells, lines), sums(cells), source=0.0_real64)
        call cistern_deep_copy(own, plate)
        sums(cells*rank/ranks + 1:cells*(rank + 1)/ranks) = sum(own, dim=1)
        call MPI_Allreduce(MPI_IN_PLACE, sums, cells, MPI_REAL8, MPI_SUM, MPI_COMM_WORLD)
        mean_of_plate = sum(sums)/cells/cells
    end function mean_of_plate

end program mpi_heat
