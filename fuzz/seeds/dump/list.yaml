apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    creationTimestamp: "2026-01-01T08:00:00Z"
    name: node-1
    resourceVersion: "7"
    uid: node-node-1
  status:
    conditions:
    - lastHeartbeatTime: "2026-01-01T12:00:00Z"
      status: "True"
      type: Ready
    nodeInfo:
      kubeletVersion: v1.24.3
- apiVersion: operator.openshift.io/v1
  kind: KubeDescheduler
  metadata:
    creationTimestamp: "2026-01-01T08:00:00Z"
    name: cluster
    namespace: shop
    resourceVersion: "7"
    uid: kubedescheduler-cluster
- apiVersion: v1
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-01-01T08:00:00Z"
    name: policy
    namespace: shop
    ownerReferences:
    - apiVersion: v1
      blockOwnerDeletion: true
      controller: true
      kind: KubeDescheduler
      name: cluster
      uid: kubedescheduler-cluster
    resourceVersion: "7"
    uid: configmap-policy
- apiVersion: v1
  kind: ConfigMap
  metadata:
    creationTimestamp: "2026-01-01T08:00:00Z"
    deletionGracePeriodSeconds: 0
    deletionTimestamp: "2026-01-01T08:00:00Z"
    finalizers:
    - example.com/backup
    name: held
    namespace: shop
    resourceVersion: "7"
    uid: configmap-held
- apiVersion: apps/v1
  kind: Deployment
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "9"
    creationTimestamp: "2026-01-01T08:00:00Z"
    generation: 9
    name: web
    namespace: shop
    resourceVersion: "7"
    uid: deployment-web
  spec:
    replicas: 2
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - env:
          - name: A
            value: b
          image: registry.example/app:1
          name: app
        volumes:
        - configMap:
            name: policy
          name: c
  status:
    conditions:
    - lastTransitionTime: "2026-01-01T08:00:00Z"
      reason: ProgressDeadlineExceeded
      status: "False"
      type: Progressing
    observedGeneration: 9
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    annotations:
      deployment.kubernetes.io/revision: "9"
    creationTimestamp: "2026-01-01T08:00:00Z"
    name: web-1
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: Deployment
      name: web
      uid: deployment-web
    resourceVersion: "7"
    uid: replicaset-web-1
  spec:
    template:
      metadata:
        labels:
          app: web
      spec:
        containers:
        - env:
          - name: A
            value: b
          image: registry.example/app:1
          name: app
        volumes:
        - configMap:
            name: policy
          name: c
- apiVersion: v1
  kind: Pod
  metadata:
    creationTimestamp: "2026-01-01T08:00:00Z"
    name: old-x2k4p
    namespace: shop
    ownerReferences:
    - apiVersion: apps/v1
      blockOwnerDeletion: true
      controller: true
      kind: ReplicaSet
      name: old
      uid: replicaset-old
    resourceVersion: "7"
    uid: pod-old-x2k4p
  spec:
    containers:
    - env:
      - name: A
        value: b
      image: registry.example/app:1
      name: app
    nodeName: node-1
    volumes:
    - configMap:
        name: policy
      name: c
  status:
    phase: Running
- apiVersion: v1
  count: 90
  firstTimestamp: "2026-01-01T11:55:00Z"
  involvedObject:
    apiVersion: apps/v1
    kind: Deployment
    name: web
    namespace: shop
    uid: deployment-web
  kind: Event
  lastTimestamp: "2026-01-01T12:00:00Z"
  metadata:
    creationTimestamp: "2026-01-01T08:00:00Z"
    name: web.1
    namespace: shop
    resourceVersion: "7"
    uid: event-web.1
  reason: SyncFailed
  source:
    component: operator
  type: Warning
kind: List
metadata:
  resourceVersion: ""
