# shellcheck shell=bash
# Fetching Kokkos and RMM, and how to compile against them. The caller sets $build_folder and $root.
: "${root:=}"
# shellcheck source=test/runtimes/fetch.sh
source "$root/test/runtimes/fetch.sh"

# Fetches what the framework's test needs, and sets $folder and $framework_flags. False if it cannot be had.
# shellcheck disable=SC2034
provide_framework() {
    folder=$(realpath --canonicalize-missing "$build_folder")/runtimes/$1
    framework_flags=(-std=c++20 "-I$root/include" "-DSIMULATED_CUDA=\"${folder%/runtimes/*}/lib/simulated/libsimulated_cuda.so\"")
    case $1 in
        kokkos)
            fetch kokkos from_debian sid libkokkos-dev
            framework_flags+=(-fopenmp -isystem "$folder/usr/include/kokkos")
            ;;
        rmm)
            fetch rmm from_pypi librmm-cu13==26.10.0 rapids-logger==0.3.0 \
                nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
            framework_flags+=("-isystem$folder/"{librmm/include{,/rapids},{rapids_logger,nvidia/cu13}/include})
            ;;
    esac
    [[ -e $folder/fetched ]]
}
