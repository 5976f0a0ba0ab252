# Succeeds for a master that has loaded its data, and for a replica that could take its place.
info=$(redis 127.0.0.1 info)
case $info in
  *role:master*) exec redis-cli -e ping ;;
  *master_link_status:up*) redis-cli -e config set replica-priority 100 || exit ;;
  *) exit 1 ;;
esac

# The other sentinels must have noticed, which after a restart takes them up to 25 s. One that is down has no say.
id=$(echo "$info" | sed -n 's/^run_id://p')
for peer in $peers; do
  replicas=$(sentinel "$peer" replicas | awk '/^name$/ { print "" } { printf "%s ", $0 }')
  [ -z "$replicas" ] || echo "$replicas" | grep -q "runid $id flags slave .* slave-priority 100 " || exit
done
