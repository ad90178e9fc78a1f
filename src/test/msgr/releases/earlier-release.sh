# shellcheck shell=bash
# What the checks against an earlier release share. Each takes the same arguments:
#   BUILD VERSION COMMIT
# and finds that release's sources in $old/source and its library and command in $old/prefix.

# shellcheck disable=SC2034 # For the scripts that source this.
build=$(realpath "$1") version=$2 commit=$3
suite=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
# shellcheck source=src/test/msgr/package/common.sh
source "$suite/../package/common.sh"
old=$root/build/releases/$commit

# The quickest way to compile what runs only briefly.
quick_build=(-DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0)

# Installs today's build into ./prefix.
install_today() { cmake --install "$build" --prefix "$work/prefix" >/dev/null; }

# compile_against PREFIX SOURCE PROGRAM: as a user of pkg-config would.
compile_against() {
  local folder flags
  folder=$(dirname "$(find "$1" -name msgr.pc)")
  flags=$(PKG_CONFIG_PATH=$folder pkg-config --cflags --libs "msgr >= $version")
  # shellcheck disable=SC2086 # The flags are words.
  clang++-19 -std=c++20 "$2" $flags -Wl,-rpath,"$folder/.." -o "$3"
}
