---
# Source: orchard/templates/pdb.yaml
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata:
  name: press
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: press}
---
# Source: orchard/templates/secret.yaml
apiVersion: v1
kind: Secret
metadata:
  name: press
stringData:
  password: not-for-the-report
---
# Source: orchard/templates/workloads.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: press
  creationTimestamp: null
  finalizers: [example.test/hold]
spec:
  replicas: 3
  selector:
    matchLabels: {app: press}
  template:
    metadata:
      labels: {app: press}
    spec:
      terminationGracePeriodSeconds: 0
      containers: [{name: press, image: "press:1"}]
status: {}
---
# Source: orchard/templates/workloads.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cellar
spec:
  replicas: 2
  template:
    spec:
      containers: [{name: cellar, image: "cellar:1"}]
---
# Source: orchard/templates/workloads.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: picker
spec:
  template:
    spec:
      containers: [{name: picker, image: "picker:1"}]
---
# Source: orchard/templates/tests/pod.yaml
apiVersion: v1
kind: Pod
metadata:
  name: press-test
  generateName: press-
  labels: {pod-template-hash: abc}
spec:
  containers: [{name: test, image: "test:1"}]
---
# Source: orchard/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: press
webhooks:
  - name: press.example.test
    clientConfig:
      service: {namespace: orchard, name: press}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
---
# Source: orchard/templates/ingress.yaml
apiVersion: extensions/v1beta1
kind: Ingress
metadata:
  name: press
  namespace: orchard
spec:
  backend: {serviceName: press, servicePort: 80}
---
apiVersion: batch/v1beta1
kind: CronJob
metadata:
  generateName: harvest-
spec:
  schedule: "0 3 * * *"
