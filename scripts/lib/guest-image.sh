# shellcheck shell=bash
# Builds and caches the kernel, initramfs and siw module of rdma-vm's guest, from Debian's packages.
# Nothing is installed and no step needs root. The caller provides `fail` and `$lib`.

guest_modules=(virtio_pci virtio_net 9pnet_virtio 9p crc32_generic crc32c_generic libcrc32c rdma_rxe
  rdma_ucm dummy veth 8021q bonding sch_netem sch_ingress cls_u32 act_gact)

# with_package_lists FUNCTION ARGUMENT: calls it, with options for apt appended on a second try.
with_package_lists() {
  ! "$@" &>apt.log || return 0
  # The system's package lists are missing or stale, and only root may refresh those.
  local private=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt")
  mkdir -p lists/partial apt
  apt-get -qq "${private[@]}" update &>apt.log || true
  ! "$@" "${private[@]}" &>>apt.log || return 0
  cat apt.log >&2
  return 1
}

# dependencies PACKAGE REGEX [APT_OPTION...]: prints those that match.
dependencies() {
  LC_ALL=C apt-cache "${@:3}" depends "$1" |
    awk -v wanted="$2" '$1 == "Depends:" && $2 ~ wanted { print $2 }'
}

# download_kernel METAPACKAGE [APT_OPTION...]: fetches its kernel into the working directory.
download_kernel() {
  local package
  package=$(dependencies "$1" '^linux-image-' "${@:2}")
  [[ -n $package ]] && apt-get -qq "${@:2}" download "$package"
}

# unpack_kernel SERIES: unpacks the kernel package into ./package.
unpack_kernel() {
  local metapackage=linux-image-$1-amd64
  [[ $1 != 6.1 ]] || metapackage=linux-image-amd64
  with_package_lists download_kernel "$metapackage" ||
    fail "could not download the kernel of $metapackage; apt must reach a Debian 12 mirror"
  dpkg-deb -x linux-image-*.deb package
  [[ -e package/lib ]] || ln -s usr/lib package/lib
}

# Packs busybox, init and the modules, numbered in loading order, from ./package into ./result.
pack_image() {
  local version path name count=100
  version=$(basename package/lib/modules/*)
  depmod -b package "$version"
  mkdir -p result initramfs/{bin,modules}
  modprobe -d "$PWD/package" -S "$version" -C /dev/null --show-depends -a "${guest_modules[@]}" |
    sed -n 's/^insmod .*\/package\/\([^ ]*\).*/\1/p' | awk '!seen[$0]++' >modules
  while read -r path; do
    name=${path##*/}
    count=$((count + 1))
    xz -dcf "package/$path" >"initramfs/modules/$count-${name%.xz}"
  done <modules
  cp /bin/busybox initramfs/bin/
  install -m 755 "${lib:?}/guest/init" initramfs/init
  (cd initramfs && find . | cpio --quiet -o -H newc -R 0:0) >result/initramfs
  cp "package/boot/vmlinuz-$version" result/vmlinuz
  echo "$version" >result/release
}

build_image() {
  unpack_kernel "$1"
  PATH=$PATH:/usr/sbin:/sbin pack_image
}

# download_module_kit SERIES [APT_OPTION...]: fetches the source, and the headers of $image's kernel.
download_module_kit() {
  local headers rest
  headers=linux-headers-$(<"$image/release")
  mapfile -t rest < <(dependencies "$headers" '^linux-(headers|kbuild)-' "${@:2}")
  apt-get -qq "${@:2}" download "linux-source-$1" "$headers" "${rest[@]}"
}

# build_siw SERIES: Debian's kernels leave siw out, so this compiles it into ./result.
build_siw() {
  local package driver=linux-source-$1/drivers/infiniband/sw/siw
  need_packages gcc-12 make libelf1 || exit 125
  with_package_lists download_module_kit "$1" ||
    fail "could not download the source and headers of Linux $(<"$image/release"); apt must reach" \
      "a Debian 12 mirror. If Debian has replaced that kernel, remove $image"
  for package in linux-{headers,kbuild}-*.deb; do
    dpkg-deb -x "$package" kit
  done &
  # The last tar stops reading once it has the driver, which the commands before it take for an error.
  { dpkg-deb --fsys-tarfile linux-source-*.deb | tar -xO "./usr/src/linux-source-$1.tar.xz" |
    xz -d -T0 || true; } 2>unpack.log | tar -x --occurrence "$driver"
  wait $!
  # MAKEFLAGS and the like, from a build that runs us, would reach the kernel's makefiles.
  if ! env -i PATH="$PATH" make -j "$(nproc)" -f "$PWD"/kit/usr/src/linux-headers-*-common/Makefile \
    -C "kit/usr/src/linux-headers-$(<"$image/release")" M="$PWD/$driver" KCFLAGS=-g0 \
    CONFIG_RDMA_SIW=m CONFIG_DEBUG_INFO_BTF_MODULES= modules &>make.log; then
    tail -n 30 make.log >&2
    fail "could not compile siw in $PWD; the kernel's makefiles need a path without spaces"
  fi
  mkdir result
  mv "$driver/siw.ko" result/
}

# cached FOLDER DESCRIPTION COMMAND...: unless FOLDER exists, runs COMMAND in an empty folder and
# keeps its ./result as FOLDER. Of several runs that start at once, one builds and the others wait.
cached() {
  local folder=$1
  [[ ! -d $folder ]] || return 0
  (
    flock 9
    [[ ! -d $folder ]] || exit 0
    echo "rdma-vm: preparing $2 in $folder (once)" >&2
    rm -rf "$folder.partial"
    trap 'rm -rf "$folder.partial"' EXIT
    mkdir "$folder.partial"
    cd "$folder.partial" || exit
    "${@:3}"
    mv result "$folder"
  ) 9>"$folder.lock"
}

# need_guest_image SERIES DEVICE: sets $image to a folder that holds vmlinuz, initramfs and, for the
# device siw, siw/siw.ko.
need_guest_image() {
  local cache=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/msgr recipe
  recipe=$(cat "$lib/guest/init" "$lib/guest-image.sh" | cksum)
  mkdir -p "$cache" || fail "cannot create $cache; point XDG_CACHE_HOME at a writable folder"
  image=$(realpath "$cache")/guest-$1-${recipe%% *}
  cached "$image" "a Linux $1 guest" build_image "$1"
  [[ $2 != siw ]] || cached "$image/siw" "the siw module" build_siw "$1"
}
