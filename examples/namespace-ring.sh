#!/bin/sh
# A rehearsal on one machine: four hosts in a ring, each a network namespace that reaches only its
# neighbours. Needs root, iproute2, and rondo on the PATH. It removes what it makes.
set -eu
folder=$(mktemp -d)
host=rondo-ring$$-
trap 'for r in 0 1 2 3; do ip netns del "$host$r"; done; rm -r "$folder"' EXIT

for r in 0 1 2 3; do ip netns add "$host$r"; done

# Gives a host's end of a cable its address, and a rate like a slow real cable's.
plug() {
  ip -n "$host$1" addr add "$3/24" dev "cable$2"
  ip -n "$host$1" link set "cable$2" up
  tc -n "$host$1" qdisc add dev "cable$2" root tbf rate 25mbit burst 32k limit 4m
}

# In the file that rondo writes, cable c joins rank c, at 10.200.c.1, to the next, at 10.200.c.2.
rondo topology -t ring:4 --bandwidth 25Mbit --write "$folder/cluster.json" >/dev/null
for c in 0 1 2 3; do
  next=$(((c + 1) % 4))
  ip link add "cable$c" netns "$host$c" type veth peer name "cable$c" netns "$host$next"
  plug "$c" "$c" "10.200.$c.1"
  plug "$next" "$c" "10.200.$c.2"
done

(umask 077 && head -c 32 /dev/urandom | base64 >"$folder/secret")
export RONDO_CLUSTER="$folder/cluster.json" RONDO_SECRET_FILE="$folder/secret"

on_every_host() {
  for r in 1 2 3; do RONDO_RANK=$r ip netns exec "$host$r" "$@" & done
  RONDO_RANK=0 ip netns exec "${host}0" "$@"
  wait
}

on_every_host rondo doctor || echo "rank 0 has a cable to look at"
on_every_host rondo bench allreduce --bytes 8,1MiB
