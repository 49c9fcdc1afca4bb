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
  addon.open-cluster-management.io:
    withheld: ["addontemplates"]
    harmless: ["addondeploymentconfigs","clustermanagementaddons","managedclusteraddons"]
  bootstrap.cluster.x-k8s.io:
    withheld: ["kubeadmconfigs","kubeadmconfigtemplates","rke2configs","rke2configtemplates"]
    harmless: []
  build.openshift.io:
    withheld: ["buildconfigs","builds"]
    harmless: []
  cluster.cattle.io:
    withheld: ["clusterauthtokens"]
    harmless: ["clusteruserattributes"]
  controlplane.cluster.x-k8s.io:
    withheld: ["kubeadmcontrolplanes","kubeadmcontrolplanetemplates","rke2controlplanes","rke2controlplanetemplates"]
    harmless: []
  dex.coreos.com:
    withheld: ["*"]
    harmless: []
  fleet.cattle.io:
    withheld: ["bundledeployments","bundles","clusterregistrations","contents","helmops"]
    harmless: ["bundlenamespacemappings","clustergroups","clusterregistrationtokens","clusters","gitreporestrictions","gitrepos","imagescans"]
  frrk8s.metallb.io:
    withheld: ["frrconfigurations"]
    harmless: ["bgpsessionstates","frrk8sconfigurations","frrnodestates"]
  hive.openshift.io:
    withheld: ["clusterprovisions","selectorsyncsets","syncsets"]
    harmless: ["checkpoints","clusterclaims","clusterdeploymentcustomizations","clusterdeployments","clusterdeprovisions","clusterimagesets","clusterpools","clusterrelocates","clusterstates","dnszones","hiveconfigs","machinepoolnameleases","machinepools","selectorsyncidentityproviders","syncidentityproviders"]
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
  metallb.io:
    withheld: ["bgppeers"]
    harmless: ["bfdprofiles","bgpadvertisements","communities","configurationstates","ipaddresspools","l2advertisements","servicebgpstatuses","servicel2statuses"]
  oauth.openshift.io:
    withheld: ["oauthaccesstokens","oauthauthorizetokens","oauthclients","useroauthaccesstokens"]
    harmless: ["oauthclientauthorizations"]
  project.cattle.io:
    withheld: ["sourcecodecredentials","sourcecodeproviderconfigs"]
    harmless: []
  route.openshift.io:
    withheld: ["routes"]
    harmless: []
  work.karmada.io:
    withheld: ["works"]
    harmless: ["clusterresourcebindings","resourcebindings"]
  work.open-cluster-management.io:
    withheld: ["manifestworkreplicasets","manifestworks"]
    harmless: ["appliedmanifestworks"]
