# shellcheck shell=bash
# What the tests of packaging share. They work in a folder that goes when they end.

here=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck disable=SC2034 # For the scripts that source this.
root=$(realpath "$here/../../../..")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
export CMAKE_GENERATOR=Ninja CMAKE_BUILD_PARALLEL_LEVEL
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# check_install BUILD ON|OFF: installs into ./prefix, and runs a program that finds the library
# there through CMake, and one that does through pkg-config.
check_install() {
  local pkg_config_dir flags
  rm -rf prefix
  cmake --install "$1" --prefix "$work/elsewhere" >/dev/null
  mv elsewhere prefix # An installed tree may be moved.

  cmake -S "$here/consumer" -B found -DROUTE=find_package -DCMAKE_PREFIX_PATH="$work/prefix"
  cmake --build found
  found/consumer "$2"

  pkg_config_dir=$(dirname "$(find "$work/prefix" -name msgr.pc)")
  read -ra flags < <(PKG_CONFIG_PATH=$pkg_config_dir pkg-config --cflags --libs msgr)
  c++ -std=c++20 "$here/consumer/Consumer.cc" "${flags[@]}" -o by-pkg-config
  LD_LIBRARY_PATH=$pkg_config_dir/.. ./by-pkg-config "$2"
}
