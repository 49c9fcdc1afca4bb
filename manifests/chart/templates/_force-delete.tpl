{{/* What the webhook and the policy share: which requests are force deletes. */}}

{{/* Takes whether to include evictions. */}}
{{- define "plumbline.forceDelete.resources" -}}
- apiGroups: [""]
  apiVersions: [v1]
  operations: [DELETE]
  resources: [pods]
{{- if . }}
- apiGroups: [""]
  apiVersions: [v1]
  operations: [CREATE]
  resources: [pods/eviction]
{{- end }}
{{- end }}

{{- define "plumbline.forceDelete.namespaces" -}}
{{- with .Values.namespaces -}}
matchExpressions:
  - key: kubernetes.io/metadata.name
    operator: In
    values: {{ toJson . }}
{{- else -}}
{}
{{- end }}
{{- end }}

{{/* request.options holds the effective grace period, not the one asked for. It is 0 for a plain
delete of a pod that is unscheduled, has finished or says 0 in its spec. */}}
{{- define "plumbline.forceDelete.conditions" -}}
- name: grace-period-is-zero
  expression: >-
    request.operation == 'DELETE'
    ? has(request.options.gracePeriodSeconds) && request.options.gracePeriodSeconds == 0
    : has(object.deleteOptions) && has(object.deleteOptions.gracePeriodSeconds)
    && object.deleteOptions.gracePeriodSeconds == 0
- name: not-by-a-node
  expression: "!(has(request.userInfo.groups) && 'system:nodes' in request.userInfo.groups)"
- name: pod-may-be-running
  expression: >-
    request.operation != 'DELETE' || (has(oldObject.spec.nodeName)
    && !(oldObject.status.phase in ['Succeeded', 'Failed'])
    && !(has(oldObject.metadata.annotations) && 'kubernetes.io/config.mirror' in oldObject.metadata.annotations))
- name: pod-had-a-grace-period
  expression: >-
    request.operation != 'DELETE' || (has(oldObject.metadata.deletionGracePeriodSeconds)
    ? oldObject.metadata.deletionGracePeriodSeconds != 0
    : oldObject.spec.terminationGracePeriodSeconds != 0)
{{- end }}

{{/* Takes globs, and gives a CEL expression for whether the user matches one. */}}
{{- define "plumbline.forceDelete.userMatches" -}}
{{- $patterns := list -}}
{{- range . }}{{ $patterns = append $patterns (regexQuoteMeta . | replace `\*` ".*" | replace `\?` ".") }}{{ end -}}
request.userInfo.username.matches({{ printf "^(%s)$" (join "|" $patterns) | toJson }})
{{- end }}
