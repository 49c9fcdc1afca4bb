# Made by scripts/generate. Do not edit.
builtIn:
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
withCredentials:
  bootstrap.cluster.x-k8s.io:
    withheld: ["kubeadmconfigs"]
    harmless: ["kubeadmconfigtemplates"]
  cluster.cattle.io:
    withheld: ["clusterauthtokens"]
    harmless: ["clusteruserattributes"]
  dex.coreos.com:
    withheld: ["*"]
    harmless: []
  k8s.keycloak.org:
    withheld: ["keycloakrealmimports"]
    harmless: ["keycloaks"]
  keycloak.org:
    withheld: ["keycloakclients","keycloakrealms","keycloakusers"]
    harmless: ["keycloakbackups","keycloaks"]
  machineconfiguration.openshift.io:
    withheld: ["controllerconfigs","machineconfigs"]
    harmless: ["containerruntimeconfigs","kubeletconfigs","machineconfigpools"]
  management.cattle.io:
    withheld: ["authconfigs","catalogs","clusterregistrationtokens","clusters","clustertemplaterevisions","clustertemplates","notifiers","samltokens","tokens","users"]
    harmless: ["features","globalrolebindings","globalroles","projects","roletemplates"]
  oauth.openshift.io:
    withheld: ["oauthaccesstokens","oauthauthorizetokens","oauthclients","useroauthaccesstokens"]
    harmless: ["oauthclientauthorizations"]
  project.cattle.io:
    withheld: ["sourcecodecredentials","sourcecodeproviderconfigs"]
    harmless: []
  route.openshift.io:
    withheld: ["routes"]
    harmless: []
