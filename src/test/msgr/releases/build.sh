#!/bin/bash
# Builds a release's library and command from git history, once.
set -euo pipefail
# shellcheck source=src/test/msgr/releases/earlier-release.sh
source "$(dirname "$0")/earlier-release.sh"

mkdir -p "$old"
exec 9>"$old/lock"
flock 9
# A command that no longer starts, as after an upgrade of the system's libraries, is built again.
[[ ! -e $old/complete ]] || ! "$old/prefix/bin/msgr" --version || exit 0

git -C "$root" cat-file -e "$commit^{commit}" ||
  fail "release $version is built from commit $commit, which is not in this copy's git history;" \
    "use a full clone, or run 'git fetch --unshallow'"
rm -rf "$old"/{complete,source,prefix}
mkdir "$old/source"
git -C "$root" archive "$commit" | tar -x -C "$old/source"

cmake -S "$old/source" -B objects "${quick_build[@]}" -DCMAKE_UNITY_BUILD_BATCH_SIZE=32 \
  -DMSGR_BUILD_TESTS=OFF >/dev/null
cmake --build objects --target msgr_command
cmake --install objects --prefix "$old/prefix" >/dev/null
[[ $("$old/prefix/bin/msgr" --version) == "msgr $version" ]] || fail "$commit is not release $version"
touch "$old/complete"
