// Made by scripts/generate. Do not edit.
export const checks = [
  {"countPanel":{"description":"References that the garbage collector cannot follow.","title":"Broken references"},"dashboard":"ownership","name":"broken-owner-reference","table":"Ownership"},
  {"countPanel":{"description":"Owners that are gone while their children stay.","title":"Lost owners"},"dashboard":"ownership","name":"orphaned-child","table":"Ownership"},
  {"countPanel":{"description":"Causes that hold up one deletion or more.","title":"Stuck deletions"},"dashboard":"ownership","name":"stuck-deletion","table":"Stuck"},
  {"countPanel":{"description":"Workloads whose rollout makes no progress.","title":"Stuck rollouts"},"dashboard":"ownership","name":"stuck-rollout","table":"Stuck"},
  {"countPanel":{"description":"Causes that hold up a resource, a Job, a claim or a drain.","title":"Stuck owners"},"dashboard":"ownership","name":"stuck-owner","table":"Stuck"},
  {"countPanel":{"description":"Webhook backends that cannot be called.","title":"Broken webhooks"},"dashboard":"ownership","name":"broken-webhook","table":"Webhooks"},
  {"countPanel":{"description":"Findings still held. Each is one actor in one workload.","title":"Force deletes"},"dashboard":"storms","name":"force-delete","table":"ForceDeletes"},
  {"countPanel":{"description":"Workloads that are changed over and over.","title":"Rollout storms"},"dashboard":"storms","name":"rollout-storm","table":"Storms"},
  {"countPanel":{"description":"Piles of objects, and of failed pods.","title":"Runaway growth"},"dashboard":"loops","name":"runaway-growth","table":"Growth"},
  {"countPanel":{"description":"Controllers that never come to rest.","title":"Write loops"},"dashboard":"loops","name":"write-loop","table":"Loops"},
  {"countPanel":null,"dashboard":"loops","name":"request-storm","table":"Loops"},
  {"countPanel":{"description":"Events that repeat or flood.","title":"Event storms"},"dashboard":"storms","name":"event-storm","table":"Storms"},
  {"countPanel":null,"dashboard":"upgrade","name":"removed-api","table":"ApiUse"},
] as const;
