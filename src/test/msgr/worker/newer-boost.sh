#!/bin/bash
# newer-boost.sh BUILD LINK PROGRAM: builds AsioTest.cc on a Boost that has cancellation slots, whose
# headers it links at LINK, and runs it. That package conflicts with the system's own Boost, so it is
# only downloaded and unpacked, once. No step needs root.
set -euo pipefail
build=$1 link=$2 program=$3
package=libboost1.81-dev

unpack() {
  if ! apt-get -qq download $package; then
    # The system's package lists are missing or stale, and only root may refresh those.
    local private=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt")
    mkdir -p lists/partial apt
    apt-get -qq "${private[@]}" update || true
    apt-get -qq "${private[@]}" download $package
  fi
  dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/include
}

headers=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/msgr/$package
if (($(c++ -E -P -include boost/version.hpp -xc++ - <<<BOOST_VERSION) >= 108000)); then
  echo "The system's own Boost is new enough, so the other tests have covered this."
  exit
elif [[ ! -d $headers ]]; then
  mkdir -p "${headers%/*}"
  partial=$(mktemp -d "$headers.XXXXXX")
  trap 'rm -rf "$partial"' EXIT
  (cd "$partial" && unpack)
  mv -T "$partial/usr/include" "$headers" || [[ -d $headers ]]
fi
ln -sfn "$headers" "$link"
cmake --build "$build" --target "${program##*/}"
"$program"
