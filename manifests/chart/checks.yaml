# Made by scripts/generate. Do not edit.
- check: broken-owner-reference
  alert: PlumblineBrokenOwnerReference
  nature: condition
  summary: "{object} has a broken owner reference"
  impact: "The garbage collector leaks such a child, or deletes it while its owner lives."
  dashboard: ownership
  counted: Children
- check: orphaned-child
  alert: PlumblineOrphanedChild
  nature: condition
  summary: "{object} has lost its owner"
  impact: "Nothing manages it or will clean it up, and an orphaned pod can stop a drain."
  dashboard: ownership
  counted: Children
- check: stuck-deletion
  alert: PlumblineStuckDeletion
  nature: condition
  summary: "The deletion of {object} is stuck"
  impact: "Its name stays taken, and whatever waits for it is stuck too."
  dashboard: ownership
  counted: Objects waiting
- check: stuck-rollout
  alert: PlumblineStuckRollout
  nature: condition
  summary: "The rollout of {object} is stuck"
  impact: "The version that was asked for is not the one that runs."
  dashboard: ownership
  counted: Workloads
- check: stuck-owner
  alert: PlumblineStuckOwner
  nature: condition
  summary: "{object} is stuck"
  impact: "What was asked of it is not in effect, and Kubernetes raises no error for that."
  dashboard: ownership
  counted: Objects waiting
- check: broken-webhook
  alert: PlumblineBrokenWebhook
  nature: condition
  summary: "A webhook of {name} cannot be called"
  impact: "The API server refuses every request that needs this webhook."
  dashboard: ownership
  counted: Webhooks
- check: force-delete
  alert: PlumblineForceDelete
  nature: incident
  summary: "{object} was force-deleted"
  impact: "Its processes may run on beside those of its replacement."
  dashboard: storms
  counted: Pods
- check: rollout-storm
  alert: PlumblineRolloutStorm
  nature: storm
  summary: "{object} is changed over and over"
  impact: "Its pods are replaced again and again."
  dashboard: storms
  counted: Changes
- check: runaway-growth
  alert: PlumblineRunawayGrowth
  nature: condition
  summary: "Objects pile up at {object}"
  impact: "They fill etcd, and slow down everything that lists them."
  dashboard: loops
  counted: Objects
- check: write-loop
  alert: PlumblineWriteLoop
  nature: storm
  summary: "{object} never comes to rest"
  impact: "The writes load the API server and etcd, and wake every controller that watches the object."
  dashboard: loops
  counted: Changes measured
- check: request-storm
  alert: PlumblineRequestStorm
  nature: storm
  summary: "{object} floods the API server with requests"
  impact: "The requests load the API server, and crowd out those of other clients."
  dashboard: loops
  counted: Requests
- check: event-storm
  alert: PlumblineEventStorm
  nature: storm
  summary: "{object} is in an event storm"
  impact: "The Events load etcd and bury those that matter."
  dashboard: storms
  counted: Events
- check: removed-api
  alert: PlumblineRemovedApi
  nature: usage
  summary: "A client{ in namespace} still calls {name}"
  impact: "The client breaks on a Kubernetes release that no longer serves this API."
  dashboard: upgrade
  counted: Uses
