#!/bin/bash
# installed.sh BUILD ON|OFF: what that build, with RDMA on or off, installs and packs.
set -euo pipefail
build=$1 rdma=$2
# shellcheck source=src/test/msgr/package/common.sh
source "$(dirname "$0")/common.sh"

check_install "$build" "$rdma"
prefix/bin/msgr --help >/dev/null

echo "== the header, the command and pkg-config name one version"
version=$(c++ -E -P -Iprefix/include -include msg/Version.h - <<<MSGR_VERSION_STRING | tr -d '" \n')
[[ $(prefix/bin/msgr --version) == "msgr $version" ]] || fail "the header says $version"
grep -qx "Version: $version" "$(find prefix -name msgr.pc)" || fail "the header says $version"

echo "== the headers are all there, and need nothing but the standard library"
for header in $(cd "$root/src" && grep -rl --include='*.h' MSGR_API msg); do
  [[ -e prefix/include/$header ]] || fail "$header exports names, but cmake/Install.cmake omits it"
done
# Asio.h and its parts are the exception. No other header may include them.
c++ -std=c++20 -Iprefix/include -MM prefix/include/msg/Asio.h >/dev/null ||
  fail "cmake/Install.cmake omits Asio.h, or a part of it"
find prefix/include -name '*.h' ! -name 'Asio*.h' -printf '#include <%P>\n' >all.cc
c++ -std=c++20 -Wall -Wextra -Werror -Iprefix/include -fsyntax-only -MD -MF all.d all.cc
! grep -E '/(boost|fmt|infiniband|isa-l|liburing|openssl|rdma)/' all.d || fail "a dependency shows through"

echo "== the examples that stand alone, and with them the installed contract suite"
for example in "$root"/examples/*/; do
  grep -qs '^project(' "$example/CMakeLists.txt" || continue
  folder=example-$(basename "$example")
  cmake -S "$example" -B "$folder" -DCMAKE_PREFIX_PATH="$work/prefix" \
    -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
  cmake --build "$folder"
  ctest --test-dir "$folder" --output-on-failure
done
log="example-unix-stack/Testing/Temporary/LastTest.log"
[[ $(grep -c 'OK \] StackContract.BothEndsKnow' "$log") == 2 ]] ||
  fail "the contract suite did not run both on the stack and on async+auto with it"

echo "== the installed Worker contract suite"
cmake -S "$here/consumer" -B found -DWORKER_CONTRACT=ON
cmake --build found
found/worker_contract | tee worker.log
grep -q 'OK \] WorkerContract' worker.log || fail "the Worker contract suite did not run"

echo "== the Debian package"
cpack --config "$build/CPackConfig.cmake" -B deb
dpkg-deb --extract deb/msgr_*.deb unpacked
unpacked/usr/bin/msgr --help >/dev/null
diff -r prefix/include unpacked/usr/include
depends=$(dpkg-deb --field deb/msgr_*.deb Depends)
[[ $depends == *libisal2* && $depends == *libssl3* ]] || fail "it depends on $depends"
[[ $rdma == OFF || $depends == *libibverbs1* ]] || fail "it depends on $depends"
