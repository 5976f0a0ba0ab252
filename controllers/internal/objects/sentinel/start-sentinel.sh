# Starts a sentinel. Of its last configuration it keeps only which pod was master, and the epochs. The addresses are
# written anew, as they change when the IMCluster is deleted and made again on the same volumes.
conf=/data/sentinel.conf
saved() { sed -n "s/^$1 //p" $conf 2>/dev/null | grep . || echo 0; }
id() { printf '%040d' "$1"; }

master=$(word "$ADDRESSES" 1)
if [ -f $conf ]; then
  for n in 2 3; do
    [ "$(word "$(saved '# addresses')" $n)" != "$(word "$(saved 'sentinel monitor holdfast')" 1)" ] || master=$(word "$ADDRESSES" $n)
  done
fi

{
  echo "# addresses $ADDRESSES"
  echo "port 26379"
  echo "sentinel announce-ip $self"
  echo "sentinel current-epoch $(saved 'sentinel current-epoch')"
  echo "sentinel monitor holdfast $master 6379 2"
  echo "sentinel config-epoch holdfast $(saved 'sentinel config-epoch holdfast')"
  echo "sentinel leader-epoch holdfast $(saved 'sentinel leader-epoch holdfast')"
  # Sentinels compare replicas by reports up to 5 s old. With a shorter time, those could predate the last write.
  echo "sentinel down-after-milliseconds holdfast 5000"
  # A split vote is repeated after twice this time.
  echo "sentinel failover-timeout holdfast 3000"
  for n in 1 2 3; do
    address=$(word "$ADDRESSES" $n)
    [ "$address" = "$master" ] || echo "sentinel known-replica holdfast $address 6379"
    if [ "$address" = "$self" ]; then
      echo "sentinel myid $(id $n)"
    else
      echo "sentinel known-sentinel holdfast $address 26379 $(id $n)"
    fi
  done
} >$conf.new && mv $conf.new $conf || exit
exec redis-server $conf --requirepass "$REDISCLI_AUTH" --sentinel auth-pass holdfast "$REDISCLI_AUTH"
