package rig

import (
	"fmt"
	"regexp"
	"strconv"
)

var commandStat = regexp.MustCompile(`cmdstat_(\w+):calls=(\d+)`)

// RedisCalls returns how often the cluster's Redis has run each command so far, inside scripts too.
func (c *Cluster) RedisCalls() map[string]int {
	calls := map[string]int{}
	for _, match := range commandStat.FindAllStringSubmatch(fmt.Sprint(c.Redis.Do("INFO", "commandstats")), -1) {
		calls[match[1]], _ = strconv.Atoi(match[2])
	}
	return calls
}
