# ADDRESSES has the cluster IPs of the three Redis pods, in order.
word() { echo "$1" | cut -d ' ' -f "$2"; }
self=$(word "$ADDRESSES" $((${POD_NAME##*-} + 1)))
peers=$(for address in $ADDRESSES; do [ "$address" = "$self" ] || echo "$address"; done)
redis() { timeout 2 redis-cli -h "$@" 2>/dev/null | tr -d '\r'; }
sentinel() { redis "$1" -p 26379 sentinel "$2" holdfast; }
