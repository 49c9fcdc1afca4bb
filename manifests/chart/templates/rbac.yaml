{{- define "plumbline.roleRules" -}}
{{- /* The core group is spelt out, because `*` would include Secrets. */}}
- apiGroups: [""]
  resources:
    - configmaps
    - endpoints
    - events
    - limitranges
    - persistentvolumeclaims
    - pods
    - podtemplates
    - replicationcontrollers
    - resourcequotas
    - serviceaccounts
    - services
    {{- if not .Values.namespaces }}
    - namespaces
    - nodes
    - persistentvolumes
    {{- end }}
    {{- if dig "resources" "watchSecrets" false .Values.config }}
    - secrets
    {{- end }}
  verbs: [list, watch]
- apiGroups:
    - admissionregistration.k8s.io
    - apiextensions.k8s.io
    - apiregistration.k8s.io
    - apiserver.openshift.io
    - apps
    - autoscaling
    - batch
    - certificates.k8s.io
    - coordination.k8s.io
    - discovery.k8s.io
    - flowcontrol.apiserver.k8s.io
    - internal.apiserver.k8s.io
    - networking.k8s.io
    - node.k8s.io
    - policy
    - rbac.authorization.k8s.io
    - resource.k8s.io
    - scheduling.k8s.io
    - storage.k8s.io
    - storagemigration.k8s.io
    {{- range .Values.rbac.extraApiGroups }}
    - {{ quote . }}
    {{- end }}
  resources: ["*"]
  verbs: [list, watch]
{{- if not .Values.namespaces }}
- nonResourceURLs: [/metrics]
  verbs: [get]
{{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.namespaces) }}
{{- range .Values.namespaces | default (list "") }}
{{- $metadata := include "plumbline.metadata" (dict "root" $ "namespace" . "clusterScoped" (empty .)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- include "plumbline.roleRules" $ | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "plumbline.name" $ }}
subjects:
  - kind: ServiceAccount
    name: {{ include "plumbline.name" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
