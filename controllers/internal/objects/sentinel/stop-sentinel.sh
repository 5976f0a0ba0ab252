# Keeps the sentinel until its pod's Redis has stopped, so that StateServers which listen to it hear of the new master.
for _ in $(seq 50); do
  [ "$(redis 127.0.0.1 ping)" = PONG ] || break
  sleep 0.2
done
