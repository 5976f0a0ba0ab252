# Has a master that is about to stop replaced at once, without the 5 s that sentinels take to notice.
replication() { redis 127.0.0.1 info replication; }
caught_up() {
  info=$(replication)
  offset=$(echo "$info" | sed -n 's/^master_repl_offset://p')
  [ "$(echo "$info" | grep -c "state=online,offset=$offset,")" = 2 ]
}
replaced() { replication | grep -qx connected_slaves:0; }
await() { for _ in $(seq 40); do "$1" && return; sleep 0.1; done; false; }

replication | grep -qx connected_slaves:2 || exit 0
# Writes pause until the process ends, and both replicas must have them all. Otherwise the one that is not promoted
# could confirm a write that the new master lacks.
redis 127.0.0.1 client pause 30000 write
await caught_up || exit 0
for address in $peers $self; do
  [ "$(sentinel "$address" failover)" != OK ] || { await replaced; exit 0; }
done
