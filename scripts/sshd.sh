#!/bin/sh
# Prints the path of an sshd, which tests and benchmarks run inside their network namespaces.
# Installing Debian's package would start a server on this machine, so it is only unpacked.
set -eu

folder=$(cd "$(dirname "$0")/.." && pwd)/build/openssh
if [ -x /usr/sbin/sshd ]; then
  echo /usr/sbin/sshd
  exit
fi
mkdir -p "$folder"
cd "$folder"
exec 9>lock
flock 9
if [ ! -d usr ]; then
  if ! { apt-get download -qq openssh-server ||
    { apt-get update -qq && apt-get download -qq openssh-server; }; } >log 2>&1; then
    echo "cannot fetch openssh-server; see $folder/log, or install OpenSSH's server" >&2
    exit 1
  fi
  dpkg -x openssh-server_*.deb unpacked
  mv unpacked/usr usr
fi
echo "$folder/usr/sbin/sshd"
