# shellcheck shell=bash
# Source this file for need_packages.

# need_packages NAME...: installs those of the Debian packages that are missing, through sudo when
# not root. Silent when nothing is missing; never asks a question or writes to standard output.
need_packages() {
  local name missing=()
  if ! command -v dpkg-query >/dev/null; then
    echo "${0##*/}: this is not Debian, so assuming that these are installed: $*" >&2
    return 0
  fi
  for name in "$@"; do
    if [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$name" 2>/dev/null) != *' installed'* ]]; then
      missing+=("$name")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "${0##*/}: packages are missing and so is sudo; as root, run:" \
        "apt-get install ${missing[*]}" >&2
      return 1
    fi
    apt=(sudo "${apt[@]}")
  fi

  echo "${0##*/}: installing ${missing[*]}" >&2
  local log
  # One unreachable source fails the update, yet the others may have all that is needed.
  if ! log=$(
    exec </dev/null 2>&1
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${missing[@]}"
  ); then
    tail -n 20 <<<"$log" >&2
    echo "${0##*/}: could not install ${missing[*]}" >&2
    return 1
  fi
}
