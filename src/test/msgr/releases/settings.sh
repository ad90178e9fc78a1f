#!/bin/bash
# Every option value, config file and keyring that a release accepts reads the same today.
set -euo pipefail
# shellcheck source=src/test/msgr/releases/earlier-release.sh
source "$(dirname "$0")/earlier-release.sh"
install_today
compile_against "$old/prefix" "$suite/Reader.cc" old-reader
compile_against "$work/prefix" "$suite/Reader.cc" new-reader
umask 077

# as_editors_save FILE: copies with other line ends and encodings, as FILE.*.
as_editors_save() {
  sed 's/$/\r/' "$1" >"$1.crlf"
  tr '\n' '\r' <"$1" >"$1.cr"
  printf '\xef\xbb\xbf%s' "$(<"$1")" >"$1.bom"
  iconv -f UTF-8 -t UTF-16 "$1.crlf" >"$1.utf16"
}

# reads_the_same MODE [FILE...]: today's library may accept more, but nothing less or otherwise.
reads_the_same() {
  ./old-reader "$@" <to-try | sort -u >was
  ./new-reader "$@" <to-try | sort -u >is
  [[ -s was ]] || fail "$version read no $1"
  comm -23 was is >lost
  [[ ! -s lost ]] || fail "$version read these $1, and today's library does not, or not so:"$'\n'"$(<lost)"
  echo "$1: $(wc -l <was) readings are the same"
}

for name in client.admin osd.0 osd.3 mon. client.rgw.host-1; do
  "$old/prefix/bin/msgr" keygen "$name" --keyring generated.keyring >/dev/null
done
"$old/prefix/bin/msgr" keygen osd.3 --keyring generated.keyring --export >exported.keyring
key=$(sed -n 's/.*key = //p' exported.keyring)
cat >edited.keyring <<END
# As Ceph's tools and people write them.
[client.admin]
	key = $key
	auid = 0
	caps mds = "allow *"
	caps osd = "allow rwx pool=a, allow r pool=b; allow class-read"

[osd.1]  ; a comment
key=$key
[client.quoted]
    caps mon = allow profile osd
    key = "$key"  # another
END
cat >ceph.conf <<'END'
ms tcp nodelay = false
[osd.3]
    ms heartbeat timeout = 500ms
    MS-MAX-BACKOFF = 1
    ms_max_backoff = 2   # The last line wins.
[global]
    fsid = 0b2c1f0e-5c3d-4a55-9d5e-0d1f5a7c9e11
    mon host = [v2:192.0.2.1:3300/0,v1:192.0.2.1:6789/0]
    public network = 192.0.2.0/24
    cluster network = 198.51.100.0/24, 2001:db8::/64
    auth cluster required = cephx
    auth service required = cephx
    auth client required = cephx, \
        none
    ms bind ipv6 = false
    ms heartbeat timeout = 30
    keyring = "/etc/ceph/$cluster.$name.keyring"
    ms admin socket = /run/$type/$id\#1.asok
[osd]
    ms cluster type = async+rdma
    ms send queue bytes = 64Mi  ; another kind of comment
    osd memory target = 4G
[mon.a]
    ms mon cluster mode = "secure crc"
END
as_editors_save edited.keyring
as_editors_save ceph.conf

./old-reader candidates >to-try
reads_the_same values
reads_the_same files ceph.conf*
reads_the_same keyrings ./*.keyring*
