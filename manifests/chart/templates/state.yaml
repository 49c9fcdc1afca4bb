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

{{/* Empty for an emptyDir. The cluster is asked once, so that every template gets the same answer. */}}
{{- define "plumbline.isPersistent" -}}
{{- if not (hasKey . "isPersistent") -}}
  {{- $_ := set . "isPersistent" (include "plumbline.choosePersistence" .) -}}
{{- end -}}
{{- .isPersistent -}}
{{- end }}

{{- define "plumbline.choosePersistence" -}}
{{- $persistence := .Values.persistence -}}
{{- if kindIs "bool" $persistence.enabled -}}
  {{- if $persistence.enabled }}yes{{ end -}}
{{- else if or $persistence.existingClaims $persistence.storageClassName -}}
  yes
{{- else -}}
  {{- /* A claim that exists stays, whatever has become of the class. */ -}}
  {{- with lookup "v1" "PersistentVolumeClaim" .Release.Namespace (include "plumbline.claim" (list . 0)) -}}
    {{- if .metadata.deletionTimestamp -}}
      {{- fail (printf "the claim %s is being deleted; try again when it is gone" .metadata.name) -}}
    {{- end -}}
    yes
  {{- else -}}
    {{- if include "plumbline.mayListStorageClasses" . }}{{ include "plumbline.hasDefaultStorage" . }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* A lookup that is forbidden fails the install, and a template cannot ask first. But the chart's
role lists storage.k8s.io, and RBAC lets an installer grant only what it holds. It holds that across
the cluster if it makes a ClusterRole, or a Role where no RoleBinding could have given it the right. */}}
{{- define "plumbline.mayListStorageClasses" -}}
{{- if .Values.rbac.create -}}
  {{- $isClusterWide := empty .Values.namespaces -}}
  {{- range .Values.namespaces -}}
    {{- if not $isClusterWide -}}
      {{- $isClusterWide = true -}}
      {{- range (lookup "rbac.authorization.k8s.io/v1" "RoleBinding" . "").items -}}
        {{- if ne (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "plumbline" }}{{ $isClusterWide = false }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- if $isClusterWide }}yes{{ end -}}
{{- end -}}
{{- end }}

{{/* Whether a claim that names no class gets a volume. Of several default classes the newest counts. */}}
{{- define "plumbline.hasDefaultStorage" -}}
{{- $newest := "" -}}
{{- $provisioner := "" -}}
{{- range (lookup "storage.k8s.io/v1" "StorageClass" "" "").items -}}
  {{- $marks := pick (.metadata.annotations | default dict) "storageclass.kubernetes.io/is-default-class" "storageclass.beta.kubernetes.io/is-default-class" -}}
  {{- if and (has "true" (values $marks)) (gt .metadata.creationTimestamp $newest) -}}
    {{- $newest = .metadata.creationTimestamp -}}
    {{- $provisioner = .provisioner -}}
  {{- end -}}
{{- end -}}
{{- if eq $provisioner "kubernetes.io/aws-ebs" -}}
  {{- /* EKS has this class whether or not the driver that serves it is installed. */ -}}
  {{- range (lookup "storage.k8s.io/v1" "CSIDriver" "" "").items -}}
    {{- if eq .metadata.name "ebs.csi.aws.com" }}yes{{ end -}}
  {{- end -}}
{{- else if not (has $provisioner (list "" "kubernetes.io/no-provisioner")) -}}
  yes
{{- end -}}
{{- end }}

{{/* Empty for none. A new volume belongs to root, but OpenShift refuses a group outside the
namespace's range, and sets one itself. */}}
{{- define "plumbline.fsGroup" -}}
{{- if include "plumbline.isPersistent" . -}}
{{- $group := .Values.persistence.fsGroup -}}
{{- if not (kindIs "string" $group) }}{{ int64 $group }}{{ else if and (eq $group "auto") (not (include "plumbline.isOpenShift" .)) }}65532{{ end -}}
{{- end -}}
{{- end }}

{{- $persistence := .Values.persistence }}
{{- if and (include "plumbline.isPersistent" .) (not $persistence.existingClaims) }}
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
      storage: {{ $persistence.size }}
{{- end }}
{{- end }}
