# shellcheck shell=bash
# Source this file to run a primary, osd.0, and two replicas on one machine. First set $objectstore
# to the program and $work to a folder; $ip and the array $daemon_options are optional.

declare -a pid public cluster

# await WHAT COMMAND...: repeats the command until it succeeds, for up to two minutes.
await() {
  local deadline=$((SECONDS + 120))
  until "${@:2}"; do
    if ((SECONDS > deadline)); then
      echo "gave up waiting for $1" >&2
      return 1
    fi
    sleep 0.02
  done
}

# said N WORD: the rest of the last line of osd.N that begins with the word.
said() { sed -n "s/^$2 //p" "${work:?}/osd.$1.out" | tail -n 1; }

listens_or_died() { [[ -n $(said "$1" public) || ! -e /proc/${pid[$1]} ]]; }

# start_daemon N [OPTION...]: a daemon that has run before gets its addresses back.
start_daemon() {
  local n=$1 any=${ip:-127.0.0.1}:0 role=replica peers
  peers=("${cluster[n]:-$any}")
  ((n > 0)) || role=primary peers=("${cluster[@]}")
  : >"$work/osd.$n.out"
  # shellcheck disable=SC2154 # The caller may set daemon_options.
  "${objectstore:?}" $role "osd.$n" "$work/osd.$n" "${public[n]:-$any}" "${peers[@]}" \
    "${daemon_options[@]}" "${@:2}" >>"$work/osd.$n.out" 2>>"$work/osd.$n.log" &
  pid[n]=$!
  await "osd.$n to start" listens_or_died "$n"
  public[n]=$(said "$n" public)
  ((n == 0)) || cluster[n]=$(said "$n" cluster)
  [[ -n ${public[n]} ]] || ! cat "$work/osd.$n.log" >&2
}

# start_cluster [OPTION...]: the options are for the primary alone.
start_cluster() {
  start_daemon 1
  start_daemon 2
  start_daemon 0 "$@"
}

# Fails unless each daemon ends in good order.
stop_cluster() {
  local n status=0
  for n in "${!pid[@]}"; do
    kill "${pid[n]}" && wait "${pid[n]}" || status=1
  done
  pid=()
  return $status
}

has_more_lines() { (($(wc -l <"$1") > $2)); }

# status N NAME: asks osd.N for that figure.
status() {
  local lines
  lines=$(wc -l <"$work/osd.$1.out")
  kill -USR1 "${pid[$1]}"
  await "the status of osd.$1" has_more_lines "$work/osd.$1.out" "$lines"
  [[ $(said "$1" status) =~ $2=([0-9]+) ]] && echo "${BASH_REMATCH[1]}"
}
