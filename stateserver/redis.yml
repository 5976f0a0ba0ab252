# The globals that Redis gives a script, for selene.
---
globals:
  KEYS:
    any: true
  ARGV:
    any: true
  redis.call:
    args: [{ type: string }, { type: "..." }]
  redis.sha1hex:
    args:
      - type: string
  redis.pcall:
    args: [{ type: string }, { type: "..." }]
