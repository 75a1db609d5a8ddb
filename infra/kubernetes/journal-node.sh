#!/usr/bin/env bash
# Runs node N of the journal's Redis Cluster, on the host journal-N.
# When the first three nodes start for the first time, each takes a third of the hash slots.
slots=("0 5460" "5461 10922" "10923 16383")

take_slots() {
  local mine=${slots[${HOSTNAME##*-}]}
  if [[ $mine ]] && redis-cli cluster nodes | grep -q 'myself.* connected$'; then
    # shellcheck disable=SC2086
    redis-cli cluster addslotsrange $mine
  fi
}

# Nodes remember each other by IP address, and a restarted pod has a new address, so introduce them again.
meet_the_others() {
  local number address
  for number in "${!slots[@]}"; do
    read -r address _ < <(getent hosts "journal-$number.journal") && redis-cli cluster meet "$address" 6379
  done
}

join() {
  until redis-cli ping 2>&1 | grep -q PONG; do sleep 0.5; done
  take_slots
  meet_the_others
  while sleep 2; do
    redis-cli cluster info | grep -q cluster_slots_ok:16384 || meet_the_others
  done
}

join >/dev/null &
exec redis-server --dir /data --protected-mode no --save "" \
  --appendonly yes --appendfsync always --auto-aof-rewrite-min-size 1gb \
  --maxmemory "$MAXMEMORY" --maxmemory-policy noeviction \
  --cluster-enabled yes --cluster-require-full-coverage no \
  --cluster-announce-hostname "$HOSTNAME.journal" --cluster-preferred-endpoint-type hostname
