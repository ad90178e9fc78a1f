#!/bin/bash
# msgr within another project, compiled by clang: static and shared, with RDMA and without. The
# variants share one build folder, so most of the library is compiled once.
set -euo pipefail
# shellcheck source=src/test/msgr/package/common.sh
source "$(dirname "$0")/common.sh"

# A repository of the files as they are now, committed or not.
mkdir origin
cp -r "$root"/{CMakeLists.txt,cmake,src} origin/
git=(env -i PATH="$PATH" git -C origin -c user.name=test -c user.email=test@example.org)
"${git[@]}" init -q -b main
"${git[@]}" add .
"${git[@]}" commit -q -m msgr

# The variants must give the compiler the same words, so all name libnl's folder. The library is
# compiled without precompiled headers when it is linted.
cat >precompile.cmake <<END
cmake_language(DEFER CALL target_precompile_headers msgr_objects PRIVATE
  <algorithm> <chrono> <condition_variable> <deque> <functional> <map> <memory> <mutex> <optional>
  <set> <span> <sstream> <thread> <unordered_map> <variant> <vector> <fmt/format.h>)
END
quickly=(-DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=16 -DCMAKE_PCH_WARN_INVALID=OFF
  -DCMAKE_PROJECT_msgr_INCLUDE="$work/precompile.cmake"
  -DCMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES=/usr/include/libnl3)

# embed ROUTE SHARED RDMA
embed() {
  echo "== $1, shared $2, RDMA $3"
  cmake -S "$here/consumer" -B embedded -DROUTE="$1" -DBUILD_SHARED_LIBS="$2" -DWITH_RDMA="$3" \
    -DMSGR_URL="file://$work/origin" -DMSGR_INSTALL=ON -DCMAKE_CXX_COMPILER=clang++-19 \
    "${quickly[@]}" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  ! grep -e ' -W' embedded/compile_commands.json || fail "msgr brought along its warning flags"
  cmake --build embedded
  embedded/consumer "$3"
  check_install embedded "$3"
}

# Every exported name is in the namespace msgr, and is declared in an installed header.
check_shared_library() {
  local library name
  library=$(find prefix -name libmsgr.so)
  [[ $(readelf -d "$library") == *'soname: [libmsgr.so.'[0-9]* ]] || fail "the soname has no version"
  nm -DC --defined-only "$library" | sed -E 's/^[^ ]+ . //; s/^[a-z ]+ for //' >symbols
  ! grep -v '^msgr::' symbols || fail "these symbols are not msgr's"
  sed -E 's/[^A-Za-z0-9_:].*//' symbols | tr -s ':' '\n' | sort -u | while read -r name; do
    grep -rqw "$name" prefix/include || fail "$name is exported, but no installed header has it"
  done
}

embed FetchContent ON ON
check_shared_library

echo "== RDMA without its headers"
if cmake embedded -U RDMA_VERBS_INCLUDE_DIR -DCMAKE_IGNORE_PATH=/usr/include &>log; then
  fail "it was configured"
fi
tr -s ' \n' ' ' <log | grep -q -e 'libibverbs-dev.*-DWITH_RDMA=OFF' || fail "$(<log)"

echo "== liburing missing: that is an error only if the stack is asked for"
no_uring=(-DWITH_RDMA=OFF -U Uring_INCLUDE_DIR)
if cmake embedded "${no_uring[@]}" -DWITH_URING=ON &>log; then
  fail "it was configured"
fi
tr -s ' \n' ' ' <log | grep -q -e 'liburing-dev.*-DWITH_URING=OFF' || fail "$(<log)"
cmake embedded "${no_uring[@]}" -U WITH_URING >/dev/null
grep -qx 'WITH_URING:BOOL=OFF' embedded/CMakeCache.txt || fail "WITH_URING is still on"
cmake embedded -U CMAKE_IGNORE_PATH -U WITH_URING >/dev/null

embed add_subdirectory OFF OFF
embed add_subdirectory ON OFF
[[ $(readelf -d "$(find prefix -name libmsgr.so)") != *ibverbs* ]] || fail "it needs libibverbs"
