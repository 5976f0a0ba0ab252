# Succeeds for a master that has loaded its data, and for a replica that follows one. That may then be promoted.
case $(redis 127.0.0.1 info replication) in
  *role:master*) redis-cli -e ping ;;
  *master_link_status:up*) redis-cli -e config set replica-priority 100 ;;
  *) exit 1 ;;
esac
