# shellcheck shell=bash
# Source this file from the top of the repository, for build_release.

# shellcheck source=scripts/lib/build.sh
source scripts/lib/build.sh

# build_release TARGET...: installs what is missing, and builds those targets in build/release.
# Writes only to standard error: on a terminal its progress, and otherwise the log if it fails.
build_release() {
  local output build=(cmake --build --preset release --target "$@")
  # shellcheck disable=SC2119  # No more packages are needed.
  need_build_packages
  echo "${0##*/}: building in build/release" >&2
  configure_preset release
  if [[ -t 2 ]]; then
    "${build[@]}" >&2
  elif ! output=$("${build[@]}" 2>&1); then
    echo "$output" >&2
    return 1
  fi
}
