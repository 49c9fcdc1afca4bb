# The text of each check's alert. OBJECT stands for the kind, namespace and name; NAMESPACE for the
# label that holds the namespace.
- check: broken-owner-reference
  summary: OBJECT has a broken owner reference
  impact: The garbage collector leaks such a child, or deletes it while its owner lives.
  dashboard: ownership
- check: orphaned-child
  summary: OBJECT has lost its owner
  impact: Nothing manages it or will clean it up, and an orphaned pod can stop a drain.
  dashboard: ownership
- check: stuck-deletion
  summary: The deletion of OBJECT is stuck
  impact: Its name stays taken, and whatever waits for it is stuck too.
  dashboard: ownership
- check: stuck-rollout
  summary: The rollout of OBJECT is stuck
  impact: The version that was asked for is not the one that runs.
  dashboard: ownership
- check: force-delete
  summary: OBJECT was force-deleted
  impact: Its processes may run on beside those of its replacement.
  dashboard: storms
- check: rollout-storm
  summary: OBJECT is changed over and over
  impact: Its pods are replaced again and again.
  dashboard: storms
- check: event-storm
  summary: OBJECT is in an event storm
  impact: The Events load etcd and bury those that matter.
  dashboard: storms
- check: removed-api
  summary: A client{{ with $labels.NAMESPACE }} in {{ . }}{{ end }} still calls {{ $labels.name }}
  impact: The client breaks on a Kubernetes release that no longer serves this API.
  dashboard: upgrade
