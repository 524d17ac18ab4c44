/* Stands for another library of the program's. As NCCL, it is the version that the test sets. */
int neighbour_version;

int ncclGetVersion(int *version) {
    *version = neighbour_version;
    return 0;
}
