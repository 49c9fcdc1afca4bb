# Made from manifests/chart by scripts/generate. Do not edit.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: plumbline
  namespace: "plumbline"
  labels:
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: plumbline
      app.kubernetes.io/instance: "plumbline"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 9753
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
  name: plumbline
  namespace: plumbline
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plumbline
  namespace: "plumbline"
  labels:
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
data:
  config.yaml: |
    version: 1
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: plumbline
  labels:
    app.kubernetes.io/component: reader
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
rules:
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
      - namespaces
      - nodes
      - persistentvolumes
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
    resources: ["*"]
    verbs: [list, watch]
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: plumbline
  labels:
    app.kubernetes.io/component: reader
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "plumbline"
subjects:
  - kind: ServiceAccount
    name: "plumbline"
    namespace: "plumbline"
---
apiVersion: v1
kind: Service
metadata:
  name: plumbline
  namespace: "plumbline"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/instance: "plumbline"
  ports:
    - name: http
      port: 9753
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plumbline
  namespace: "plumbline"
  labels:
    app.kubernetes.io/instance: plumbline
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/version: 0.2.0
spec:
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: plumbline
      app.kubernetes.io/instance: "plumbline"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: plumbline
        app.kubernetes.io/name: plumbline
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: state
    spec:
      serviceAccountName: "plumbline"
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: plumbline
          image: localhost/plumbline:0.2.0
          imagePullPolicy: IfNotPresent
          args:
            - watch
            - --listen=127.0.0.1:9753
            - --metrics-listen=[::]:9753
            - --config=/etc/plumbline/config/config.yaml
            - --state-dir=/var/lib/plumbline
            - --log-format=json
          env:
            - name: PLUMBLINE_MEMORY_LIMIT
              valueFrom:
                resourceFieldRef: {resource: limits.memory, divisor: "1"}
          ports:
            - name: http
              containerPort: 9753
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: config
              mountPath: /etc/plumbline/config
              readOnly: true
            - name: state
              mountPath: /var/lib/plumbline
      volumes:
        - name: config
          configMap:
            name: plumbline
        - name: state
          emptyDir: {}
      nodeSelector:
        kubernetes.io/os: linux
