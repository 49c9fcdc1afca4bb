//! From the released charts to this one, by the changelog's command, and where the history is kept.
//! `released/` holds the charts of commits 6a196b4 and 73c6291.

use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Lab, User, Value, eventually, http_agent, json, tool};

use crate::install::chart::everything_released;
use crate::install::support::helm::helm_on;
use crate::install::support::pod;
use crate::support::{in_repository, items, read, run};

const FIRST: &str = "tests/install/released/first.tgz";
const SECOND: &str = "tests/install/released/second.tgz";
const CURRENT: &str = "manifests/chart";

/// A Helm release in the namespace of its name.
struct Release<'a> {
    lab: &'a Lab,
    name: &'a str,
    installer: User,
}

impl<'a> Release<'a> {
    fn new(lab: &'a Lab, name: &'a str) -> Self {
        lab.namespace(name);
        Self { lab, name, installer: User::person("admin") }
    }

    fn helm(&self, chart: &str, flags: &[&str], values: &Value) -> Result<String, String> {
        let args = ["upgrade", "--install", "--namespace", self.name, self.name];
        let kubeconfig = self.lab.kubeconfig(&self.installer);
        helm_on(chart, &[&args[..], flags].concat(), values, Some(&kubeconfig))
    }

    fn install(&self, chart: &str, values: &Value) -> String {
        self.helm(chart, &[], values).unwrap_or_else(|error| panic!("{chart}: {error}"))
    }

    fn upgrade_as_the_changelog_says(&self) {
        let changelog = read("CHANGELOG.md");
        let command = "helm upgrade plumbline manifests/chart --namespace plumbline ";
        let flags = changelog.lines().find_map(|line| line.strip_prefix(command)).unwrap();
        self.helm(CURRENT, &Vec::from_iter(flags.split(' ')), &json!({})).unwrap();
    }

    fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        self.lab.admin().list(api_version, kind, self.name)
    }

    /// The claim that each Deployment mounts, or null. No other claim exists.
    fn claims(&self) -> Value {
        let mounted = Vec::from_iter(self.list("apps/v1", "Deployment").iter().map(|deployment| {
            let state = &deployment["spec"]["template"]["spec"]["volumes"][1];
            state["persistentVolumeClaim"]["claimName"].as_str().map(String::from)
        }));
        let mut made = self.list("v1", "PersistentVolumeClaim");
        made.retain(|claim| claim["metadata"]["deletionTimestamp"].is_null());
        assert!(mounted.iter().flatten().eq(made.iter().map(|claim| claim.name())), "{made:?}");
        json!(mounted)
    }

    /// Runs one of the new pods. `host` is a name under which a proxy would ask for the page.
    fn is_scraped_and_keeps_its_page_to_itself(&self, host: &str) {
        let is_new = |pod: &Value| pod["spec"].to_string().contains("--metrics-listen");
        let new = eventually("a new pod", || self.list("v1", "Pod").into_iter().find(is_new));
        let plumbline = pod::start(self.lab, &new, &[]);
        let status = |address: &str, host: &str, path: &str| {
            let url = format!("http://{address}:{}{path}", plumbline.port());
            http_agent(None).get(url).header("host", host).call().unwrap().status().as_u16()
        };
        for path in ["/metrics", "/healthz", "/readyz"] {
            assert_eq!(status(pod::ADDRESS, "plumbline.plumbline.svc:9753", path), 200, "{path}");
        }
        for path in ["/", "/api/v1/findings"] {
            assert_eq!(status(pod::ADDRESS, "localhost", path), 404, "{path}");
            assert_eq!(status("127.0.0.1", host, path), 200, "{path}");
            assert_eq!(status("127.0.0.1", "other.example", path), 403, "{path}");
        }
        let covered = plumbline.metric("plumbline_resource_covered", &[("resource", "pods")]);
        assert_eq!(covered, Some(1.0));
        let state = self.lab.folder().path().join(new.uid()).join("var/lib/plumbline");
        assert_ne!(state.read_dir().unwrap().count(), 0, "nothing is stored");
    }
}

fn storage_class(name: &str, provisioner: &str, is_default: bool) -> Value {
    let annotations =
        json!({"storageclass.kubernetes.io/is-default-class": is_default.to_string()});
    json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": provisioner,
        "metadata": {"name": name, "annotations": annotations},
    })
}

/// The default StorageClass is the whole cluster's, so these share a lab in turn.
#[test]
fn each_released_chart_upgrades_and_the_history_gets_a_claim_wherever_one_can_be_had() {
    let monitoring = ["ServiceMonitor", "PrometheusRule"]
        .map(|kind| objects::crd("monitoring.coreos.com", kind, &["v1"]));
    let route = objects::crd("route.openshift.io", "Route", &["v1"]);
    let lab = &Lab::builder().crds(monitoring).crds([route]).start();
    lab.admin().create(storage_class("optional", "csi.example.com", false));
    without_a_class_that_makes_volumes_there_is_no_claim(lab);

    let class = lab.admin().create(storage_class("standard", "csi.example.com", true));
    let first = the_first_chart_upgrades(lab);
    the_second_chart_upgrades_with_every_option_after_aks_has_edited_the_webhook(lab);
    a_namespaces_admin_can_install_and_a_choice_wins(lab);

    lab.admin().delete(&class);
    first.upgrade_as_the_changelog_says();
    assert_eq!(first.claims(), json!(["first-plumbline-state-0", "first-plumbline-state-1"]));
}

fn without_a_class_that_makes_volumes_there_is_no_claim(lab: &Lab) {
    let release = Release::new(lab, "bare");
    release.install(SECOND, &json!({}));
    release.upgrade_as_the_changelog_says();
    assert_eq!(release.claims(), json!([null]));
    for provisioner in ["kubernetes.io/no-provisioner", "kubernetes.io/aws-ebs"] {
        let class = lab.admin().create(storage_class("idle", provisioner, true));
        let notes = release.install(CURRENT, &json!({}));
        assert!(notes.contains("The history will not outlive the pod"), "{notes}");
        assert_eq!(release.claims(), json!([null]), "{provisioner}");
        lab.admin().delete(&class);
    }
}

fn the_first_chart_upgrades(lab: &Lab) -> Release<'_> {
    let mut show = Command::new(tool("helm"));
    let values = run(show.env_clear().args(["show", "values"]).arg(in_repository(FIRST)));
    let values: Value = serde_saphyr::from_str(&values).unwrap();
    let release = Release::new(lab, "first");
    release.install(FIRST, &values.with(json!({"replicas": 2, "image": {"tag": "0.1.0"}})));
    let error = release.helm(CURRENT, &["--reuse-values"], &json!({})).unwrap_err();
    assert!(error.contains("--reset-then-reuse-values"), "{error}");

    release.upgrade_as_the_changelog_says();
    assert_eq!(release.claims(), json!(["first-plumbline-state-0", "first-plumbline-state-1"]));
    release.is_scraped_and_keeps_its_page_to_itself("localhost:9753");
    release
}

fn the_second_chart_upgrades_with_every_option_after_aks_has_edited_the_webhook(lab: &Lab) {
    let release = Release::new(lab, "second");
    let token = json!({"stringData": {"token": "a-token-for-the-sender"}});
    lab.admin().create(objects::object("v1", "Secret", "second", "audit").with(token));
    let values = everything_released().with(json!({
        "namespaces": ["second"],
        "priorityClassName": null,
        "service": {"extraPorts": [{"name": "proxy", "port": 4180}]},
        "route": {"enabled": true, "port": "proxy"},
    }));
    release.install(SECOND, &values);
    let route = objects::object("route.openshift.io/v1", "Route", "second", "second-plumbline");
    lab.admin().patch(&route, json!({"spec": {"host": "chosen.apps.example"}}));
    let exclusion =
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let edit = json!([{"op": "add", "path": "/webhooks/0/namespaceSelector", "value": {"matchExpressions": [exclusion]}}]);
    lab.kubectl(&[
        "patch",
        "validatingwebhookconfiguration/second-plumbline",
        "--field-manager=admissionsenforcer",
        "--type=json",
        &format!("--patch={edit}"),
    ]);

    release.upgrade_as_the_changelog_says();
    assert_eq!(items(&release.claims())[1], "second-plumbline-state-1");
    release.is_scraped_and_keeps_its_page_to_itself("chosen.apps.example");
}

fn a_namespaces_admin_can_install_and_a_choice_wins(lab: &Lab) {
    let installer = User::person("tenant").unprivileged();
    let release = Release { installer, ..Release::new(lab, "tenant") };
    let grant = "create rolebinding tenant -n tenant --clusterrole=cluster-admin --user=tenant";
    lab.kubectl(&Vec::from_iter(grant.split(' ')));
    let values = |persistence| json!({"namespaces": ["tenant"], "persistence": persistence});
    release.install(CURRENT, &values(json!({})));
    assert_eq!(release.claims(), json!([null]));
    release.install(CURRENT, &values(json!({"storageClassName": "optional"})));
    assert_eq!(release.claims(), json!(["tenant-plumbline-state-0"]));
    release.install(CURRENT, &values(json!({"enabled": false})));
    assert_eq!(release.claims(), json!([null]));
}
