# Made by scripts/generate. Do not edit.
- check: broken-owner-reference
  alert: PlumblineBrokenOwnerReference
  summary: "{object} has a broken owner reference"
  dashboard: ownership
- check: orphaned-child
  alert: PlumblineOrphanedChild
  summary: "{object} has lost its owner"
  dashboard: ownership
- check: stuck-deletion
  alert: PlumblineStuckDeletion
  summary: "The deletion of {object} is stuck"
  dashboard: ownership
- check: stuck-rollout
  alert: PlumblineStuckRollout
  summary: "The rollout of {object} is stuck"
  dashboard: ownership
- check: stuck-owner
  alert: PlumblineStuckOwner
  summary: "{object} is stuck"
  dashboard: ownership
- check: broken-webhook
  alert: PlumblineBrokenWebhook
  summary: "A webhook of {name} cannot be called"
  dashboard: ownership
- check: force-delete
  alert: PlumblineForceDelete
  summary: "{object} was force-deleted"
  dashboard: storms
- check: rollout-storm
  alert: PlumblineRolloutStorm
  summary: "{object} is changed over and over"
  dashboard: storms
- check: runaway-growth
  alert: PlumblineRunawayGrowth
  summary: "Objects pile up at {object}"
  dashboard: loops
- check: write-loop
  alert: PlumblineWriteLoop
  summary: "{object} never comes to rest"
  dashboard: loops
- check: request-storm
  alert: PlumblineRequestStorm
  summary: "{object} floods the API server with requests"
  dashboard: loops
- check: event-storm
  alert: PlumblineEventStorm
  summary: "{object} is in an event storm"
  dashboard: storms
- check: removed-api
  alert: PlumblineRemovedApi
  summary: "A client{ in namespace} still calls {name}"
  dashboard: upgrade
