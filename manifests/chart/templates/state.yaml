{{/* Takes the root and a replica's number. The first keeps its claim when others are added. */}}
{{- define "plumbline.claim" -}}
{{- with (first .).Values.persistence.existingClaims -}}
{{- if ne (len .) (int (first $).Values.replicas) -}}
{{- fail "persistence.existingClaims must name one claim for each replica" -}}
{{- end -}}
{{ index . (last $) }}
{{- else -}}
{{ include "plumbline.name" (first .) }}-state-{{ last . }}
{{- end -}}
{{- end }}

{{/* Empty for none. A new volume belongs to root, but OpenShift refuses a group outside the
namespace's range, and sets one itself. */}}
{{- define "plumbline.fsGroup" -}}
{{- if (.Values.persistence).enabled -}}
{{- $group := dig "fsGroup" "auto" .Values.persistence -}}
{{- $openShift := or (.Capabilities.APIVersions.Has "security.openshift.io/v1") (ne .Values.openshift.monitoring "none") (.Values.route).enabled -}}
{{- if not (kindIs "string" $group) }}{{ int64 $group }}{{ else if and (eq $group "auto") (not $openShift) }}65532{{ end -}}
{{- end -}}
{{- end }}

{{- $persistence := .Values.persistence | default dict }}
{{- if and $persistence.enabled (not $persistence.existingClaims) }}
{{- range until (int .Values.replicas) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "plumbline.metadata" (dict "root" $ "suffix" (printf "-state-%d" .) "annotations" $persistence.annotations) | nindent 2 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $persistence.size | default "1Gi" }}
{{- end }}
{{- end }}
