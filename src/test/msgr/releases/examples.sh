#!/bin/bash
# A release's programs compile, unchanged, against today's installed library, and pass their tests.
set -euo pipefail
# shellcheck source=src/test/msgr/releases/earlier-release.sh
source "$(dirname "$0")/earlier-release.sh"
install_today

echo "== a program that asks for version $version, through CMake and through pkg-config"
mkdir asks
cat >asks/CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.22)
project(asks LANGUAGES CXX)
find_package(msgr ${version%.*} REQUIRED)
END
cmake -S asks -B asks/build -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
grep -q "^msgr_DIR:PATH=$work/prefix/" asks/build/CMakeCache.txt || fail "CMake found another msgr"
compile_against "$work/prefix" "$old/source/examples/hello/hello.cc" hello-by-pkg-config
[[ $(./hello-by-pkg-config) == 'hello over posix'* ]] || fail "hello did not arrive"

for example in "$old"/source/examples/*/; do
  name=$(basename "$example")
  echo "== $name"
  cmake -S "$example" -B "$name" "${quick_build[@]}" -DCMAKE_PREFIX_PATH="$work/prefix" >/dev/null
  cmake --build "$name"
  ctest --test-dir "$name" --no-tests=error --output-on-failure -j "$(nproc)"
done
grep -q 'OK \] StackContract' unix-stack/Testing/Temporary/LastTest.log ||
  fail "the contract suite did not run on the outside stack"
