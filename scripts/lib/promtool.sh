# shellcheck shell=bash
# Source this file for need_promtool. Debian's prometheus package would start a server, so it is
# only downloaded, and promtool is taken out of it. No step needs root. The caller provides `fail`.

# unpack_promtool: into the working directory.
unpack_promtool() {
  if ! apt-get -qq download prometheus &>apt.log; then
    # The system's package lists are missing or stale, and only root may refresh those.
    local private=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt")
    mkdir -p lists/partial apt
    apt-get -qq "${private[@]}" update &>apt.log || true
    if ! apt-get -qq "${private[@]}" download prometheus &>>apt.log; then
      cat apt.log >&2
      fail "could not download promtool; put it on the PATH, or let apt reach a Debian mirror"
    fi
  fi
  dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=3 ./usr/bin/promtool
}

# need_promtool FOLDER: leaves a link to promtool there.
need_promtool() {
  local cache=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/msgr program
  if ! program=$(command -v promtool); then
    mkdir -p "$cache" || fail "cannot create $cache; point XDG_CACHE_HOME at a writable folder"
    program=$(realpath "$cache")/promtool
  fi
  [[ -x $program ]] || (
    echo "${0##*/}: fetching promtool into $cache (once)" >&2
    partial=$(mktemp -d "$program.XXXXXX")
    trap 'rm -rf "$partial"' EXIT
    cd "$partial" || exit
    unpack_promtool
    mv promtool "$program"
  )
  mkdir -p "$1"
  ln -sf "$(realpath "$program")" "$1/promtool"
}
