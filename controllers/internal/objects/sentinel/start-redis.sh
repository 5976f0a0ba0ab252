# Starts Redis in the role on which two sentinels agree. One alone may have been down through a failover.
trap 'exit 1' TERM

# may_be_master says whether this pod, which the sentinels name, can take writes without undoing any.
may_be_master() {
  for peer in $peers; do
    case $(redis "$peer" info replication) in
      *role:master*) return 1 ;;
      *slave_priority:100*) [ "$tries" -gt 60 ] || return 1 ;; # The sentinels are about to promote it.
    esac
  done
  # Replicas copy their master, so an empty one would empty them.
  [ -d /data/appendonlydir ] || [ "$(for peer in $peers; do redis "$peer" dbsize; done | tr -d '\n')" = 00 ]
}

tries=0
while tries=$((tries + 1)); do
  master=$(for address in $ADDRESSES; do sentinel "$address" get-master-addr-by-name | head -n 1; done | sort | uniq -d)
  if ! echo "$ADDRESSES" | tr ' ' '\n' | grep -qxF -- "$master"; then
    echo "Waiting for two sentinels to name the same master"
  elif [ "$master" != "$self" ]; then
    # Priority 0 keeps it from being promoted until it has the master's data. The readiness probe then raises it.
    set -- "$@" --replicaof "$master" 6379 --replica-priority 0
    break
  elif may_be_master; then
    break
  else
    echo "The sentinels name this pod as master. Waiting, since another may have newer data"
  fi
  sleep 1
done
exec redis-server --requirepass "$REDISCLI_AUTH" --masterauth "$REDISCLI_AUTH" --replica-announce-ip "$self" "$@"
