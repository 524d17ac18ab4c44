#!/usr/bin/env bash
# A C project builds Cistern as a part of itself, and is left as it was. The argument says how it
# gets Cistern: "git" for FetchContent from a local git URL, or "folder" for add_subdirectory.
# shellcheck source=test/package/common.sh
source "$SOURCE/test/package/common.sh"
# With no build type and no flags nothing is optimised, which is quickest to compile.
unset CFLAGS CXXFLAGS CMAKE_BUILD_TYPE "${!GIT_@}"

copy_consumer cuda
cd "$scratch"

if [[ $1 == git ]]; then
    skip_without git
    # A repository of the files as they are now, committed or not, less any build folder.
    mkdir repository
    tar -C "$SOURCE" --exclude=.git --exclude='./build*' --exclude-tag-all=CMakeCache.txt -cf - . |
        tar -C repository --no-same-owner -xf -
    export GIT_CONFIG_GLOBAL=/dev/null
    git -C repository init --quiet --initial-branch=main
    git -C repository add --all
    git -C repository -c user.name=test -c user.email=test@example.invalid commit --quiet -m Snapshot
    # A parent's unity build reaches Cistern's sources too.
    options=("-DGIT_URL=file://$scratch/repository" -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)
else
    options=("-DSOURCE_FOLDER=$SOURCE")
fi

"$CMAKE" -S consumer -B build "${options[@]}" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
# Both ways give the same targets, so only one of them builds.
if [[ $1 == git ]]; then
    "$CMAKE" --build build --parallel 2 --target shared_linked_plugin static_linked_plugin
    build/shared_linked_plugin
    build/static_linked_plugin
fi

grep -E '"command".*/(main|unity_0_c)\.c"' build/compile_commands.json |
    matching -oE ' -(W|f|O|std|DCISTERN)[^ ]*' | expect_none "the parent's sources got the flags"
matching -r --include=CTestTestfile.cmake '^add_test' build | expect_none "the parent got the tests"
mkdir prefix
"$CMAKE" --install build --prefix "$scratch/prefix"
find prefix -mindepth 1 | expect_none "the parent installs"

[[ $1 == git ]] || exit 0
echo "== a parent that installs and exports itself"
"$CMAKE" -S consumer -B build -DCISTERN_INSTALL=ON
"$CMAKE" --build build --parallel 2
"$CMAKE" --install build --prefix "$scratch/prefix" >/dev/null
rm -r build
mkdir user
touch user/empty.c
cat >user/CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES C)
find_package(cistern REQUIRED)
find_package(parent REQUIRED)
add_executable(user empty.c)
target_link_libraries(user PRIVATE parent::parent)
END
"$CMAKE" -S user -B user/build -DCMAKE_PREFIX_PATH="$scratch/prefix"
"$CMAKE" --build user/build
user/build/user
