# shellcheck shell=bash
# Builds and caches the kernel and initramfs of rdma-vm's guest, from Debian's kernel package.
# Nothing is installed and no step needs root. The caller provides `fail` and `$lib`.

guest_modules=(virtio_pci virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm dummy veth
  sch_netem sch_ingress cls_u32 act_gact)

# download_kernel METAPACKAGE [APT_OPTION...]: fetches its kernel into the working directory.
download_kernel() {
  local package
  package=$(LC_ALL=C apt-cache "${@:2}" depends "$1" |
    awk '$1 == "Depends:" && $2 ~ /^linux-image-/ { print $2; exit }')
  [[ -n $package ]] && apt-get -qq "${@:2}" download "$package"
}

# unpack_kernel SERIES: unpacks the kernel package into ./package.
unpack_kernel() {
  local metapackage=linux-image-$1-amd64
  [[ $1 != 6.1 ]] || metapackage=linux-image-amd64
  if ! download_kernel "$metapackage" &>apt.log; then
    # The system's package lists are missing or stale, and only root may refresh those.
    local private=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt")
    mkdir -p lists/partial apt
    apt-get -qq "${private[@]}" update &>apt.log || true
    if ! download_kernel "$metapackage" "${private[@]}" &>>apt.log; then
      cat apt.log >&2
      fail "could not download the kernel of $metapackage; apt must reach a Debian 12 mirror"
    fi
  fi
  dpkg-deb -x linux-image-*.deb package
  [[ -e package/lib ]] || ln -s usr/lib package/lib
}

# Packs busybox, init and the modules, numbered in loading order, from ./package into ./image.
pack_image() {
  local version path name count=100
  version=$(basename package/lib/modules/*)
  depmod -b package "$version"
  mkdir -p image initramfs/{bin,modules}
  modprobe -d "$PWD/package" -S "$version" -C /dev/null --show-depends -a "${guest_modules[@]}" |
    sed -n 's/^insmod .*\/package\/\([^ ]*\).*/\1/p' | awk '!seen[$0]++' >modules
  while read -r path; do
    name=${path##*/}
    count=$((count + 1))
    xz -dcf "package/$path" >"initramfs/modules/$count-${name%.xz}"
  done <modules
  cp /bin/busybox initramfs/bin/
  install -m 755 "${lib:?}/guest/init" initramfs/init
  (cd initramfs && find . | cpio --quiet -o -H newc -R 0:0) >image/initramfs
  cp "package/boot/vmlinuz-$version" image/vmlinuz
}

# need_guest_image SERIES: sets $image to a folder that holds vmlinuz and initramfs.
need_guest_image() {
  local cache=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/msgr recipe
  recipe=$(cat "$lib/guest/init" "$lib/guest-image.sh" | cksum)
  mkdir -p "$cache" || fail "cannot create $cache; point XDG_CACHE_HOME at a writable folder"
  image=$(realpath "$cache")/guest-$1-${recipe%% *}
  [[ ! -d $image ]] || return 0
  (
    flock 9
    [[ ! -d $image ]] || exit 0
    echo "rdma-vm: preparing a Linux $1 guest in $cache (once)" >&2
    rm -rf "$image.partial"
    trap 'rm -rf "$image.partial"' EXIT
    mkdir "$image.partial"
    cd "$image.partial" || exit
    unpack_kernel "$1"
    PATH=$PATH:/usr/sbin:/sbin pack_image
    mv image "$image"
  ) 9>"$image.lock"
}
