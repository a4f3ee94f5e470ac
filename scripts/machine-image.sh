#!/bin/sh
# Makes build/machine, the disk of the containers that `rondo setup` is tested in. It is this
# machine's release of Debian with each manager of ports and firewalls, none of which runs out here.
set -eu

folder=$(cd "$(dirname "$0")/.." && pwd)/build/machine
packages="systemd-sysv dbus sudo openssh-server iproute2 iputils-ping procps babeld
  network-manager netplan.io udev firewalld ufw nftables iptables python3 libpython3-stdlib
  libjansson4 libsodium23 libpopt0 libisal2 libstdc++6 libgomp1 libibverbs1"

[ "$(cat "$folder.packages" 2>/dev/null)" != "$packages" ] || exit 0
rm -rf "$folder" "$folder.packages"
mkdir -p "$folder"
"$(dirname "$0")/debian.sh" "$folder" "$packages"
echo "$packages" >"$folder.packages"
