# shellcheck shell=bash
# Source this file from the top of the repository, for need_build_packages and configure_preset.

# shellcheck source=scripts/lib/packages.sh
source scripts/lib/packages.sh

# need_build_packages [NAME...]: installs what every build needs, and the packages named.
need_build_packages() {
  need_packages g++ cmake ninja-build pkgconf libboost-dev libfmt-dev libssl-dev libisal-dev \
    libibverbs-dev librdmacm-dev libnl-3-dev libnl-route-3-dev liburing-dev \
    libcli11-dev nlohmann-json3-dev libgtest-dev "$@"
}

# configure_preset PRESET [CMAKE_OPTION...]: prints CMake's output only if it fails.
configure_preset() {
  local output
  if ! output=$(cmake --preset "$@" 2>&1); then
    echo "$output" >&2
    return 1
  fi
}
