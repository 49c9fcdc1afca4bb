//! What the chart lets an operator add to the pod and put in front of it.

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Query, Value, json, wait_until};

use crate::install::chart::everything;

use crate::install::support::helm::{helm, install, of_kind, render};
use crate::install::support::pod;
use crate::support::{LAB, items, text};

fn pod_spec(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

#[test]
fn a_pod_with_a_proxy_reads_a_mounted_audit_log_under_an_existing_account() {
    LAB.namespace("custom");
    LAB.admin().apply(objects::object("v1", "ServiceAccount", "custom", "existing"));
    let proxy = json!({"name": "proxy", "image": objects::IMAGE});
    let values = json!({
        "namespaces": ["custom"],
        "config": {"settle": "0s"},
        "serviceAccount": {"create": false, "name": "existing"},
        "extraContainers": [proxy],
        "extraVolumes": [{"name": "logs", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "logs", "mountPath": "/logs"}],
        "extraArgs": ["--audit-log=/logs"],
    });
    install(&LAB, "custom", &values);
    let pod = pod::pods(&LAB, "custom", 1).remove(0);
    assert_eq!(pod["spec"]["serviceAccountName"], "existing");
    assert_eq!(pod["spec"]["containers"][1]["name"], "proxy");

    let plumbline = pod::start(&LAB, &pod, &[]);
    let log = LAB.folder().path().join(pod.uid()).join("logs/audit.log");
    let mut records = String::new();
    wait_until("a finding from the log", || {
        let record = json!({
            "kind": "Event", "apiVersion": "audit.k8s.io/v1", "stage": "ResponseComplete", "verb": "list",
            "auditID": records.len().to_string(), "responseStatus": {"code": 200},
            "requestURI": "/apis/policy/v1beta1/poddisruptionbudgets",
            "objectRef": {"apiGroup": "policy", "apiVersion": "v1beta1", "resource": "poddisruptionbudgets"},
            "user": {"username": "system:serviceaccount:custom:old"},
            "annotations": {"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.25"},
            "requestReceivedTimestamp": objects::now(), "stageTimestamp": objects::now(),
        });
        records += &format!("{record}\n");
        std::fs::write(&log, &records).unwrap();
        !plumbline.matching(&Query::check("removed-api")).is_empty()
    });
    assert!(plumbline.metric("plumbline_resource_covered", &[("resource", "pods")]) == Some(1.0));
}

#[test]
fn the_ingress_reaches_the_proxy_and_the_page_stays_closed_to_it() {
    let objects = render(&everything().with(json!({"externalURL": null})));
    let rule = &of_kind(&objects, "Ingress")[0]["spec"]["rules"][0];
    let backend = &rule["http"]["paths"][0]["backend"]["service"];
    let service =
        of_kind(&objects, "Service").into_iter().find(|service| backend["name"] == service.name());
    assert_eq!(
        service.unwrap()["spec"]["ports"][1],
        json!({"name": backend["port"]["name"], "port": 4180})
    );

    let admitted = &of_kind(&objects, "NetworkPolicy")[0]["spec"]["ingress"];
    assert_eq!(items(&admitted[0]["from"]).len(), 1, "{admitted}");
    assert_eq!(admitted[1], json!({"ports": [{"port": 4180}], "from": [{"podSelector": {}}]}));
    let rules = of_kind(&objects, "PrometheusRule")[0].to_string();
    assert!(rules.contains("https://plumbline.example/{{"));
    assert!(!rules.contains("localhost"));
}

#[test]
fn the_page_keeps_to_localhost_and_its_own_host_names_unless_it_is_exposed() {
    let listeners = |values: Value| {
        let objects = render(&values);
        let args = &pod_spec(of_kind(&objects, "Deployment")[0])["containers"][0]["args"];
        let args = items(args).iter().map(text).skip(1);
        Vec::from_iter(args.take_while(|arg| !arg.starts_with("--config"))).join(" ")
    };
    let private = "--listen=127.0.0.1:9753 --metrics-listen=[::]:9753";
    assert_eq!(listeners(json!({})), private);
    assert_eq!(listeners(json!({"page": {"exposed": true}})), "--listen=[::]:9753");
    let hosts = json!({
        "externalURL": "https://p.{cluster}.example:8443/plumbline",
        "route": {"enabled": true, "host": "route.example", "port": "proxy"},
    });
    assert_eq!(
        listeners(everything().with(hosts)),
        format!(
            "{private} --allow-host=p.*.example --allow-host=plumbline.example --allow-host=route.example"
        )
    );
}

#[test]
fn the_intake_admits_an_api_server_by_what_the_network_knows_it_as() {
    let policies = |api: &str, network_policy: Value| {
        let intake = json!({"audit": {"enabled": true, "tokenSecret": "audit"}});
        let values = json!({"intake": intake, "networkPolicy": network_policy});
        let args = ["template", "--api-versions", api, "-s", "templates/networkpolicy.yaml", "p"];
        let objects: Vec<Value> =
            serde_saphyr::from_multiple(&helm(&args, &values, None).unwrap()).unwrap();
        let cilium =
            objects.get(1).map(|policy| policy["spec"]["ingress"][0]["fromEntities"].clone());
        (objects[0]["spec"]["ingress"][1]["from"].clone(), cilium)
    };
    let labelled =
        |key: &str, value: &str| json!({"namespaceSelector": {"matchLabels": {key: value}}});
    let tunnel = labelled("kubernetes.io/metadata.name", "kube-system");
    let outside =
        json!([tunnel, {"ipBlock": {"cidr": "0.0.0.0/0"}}, {"ipBlock": {"cidr": "::/0"}}]);
    assert_eq!(policies("v1", json!({})), (outside.clone(), None));
    let cilium = "cilium.io/v2/CiliumNetworkPolicy";
    assert_eq!(
        policies(cilium, json!({})),
        (outside, Some(json!(["kube-apiserver", "host", "remote-node"])))
    );
    let shipper = labelled("kubernetes.io/metadata.name", "logging");
    assert_eq!(
        policies("security.openshift.io/v1", json!({"auditFrom": [shipper]})).0,
        json!([tunnel, labelled("policy-group.network.openshift.io/host-network", ""), shipper])
    );
    let own = json!([{"ipBlock": {"cidr": "192.0.2.0/28"}}]);
    assert_eq!(policies(cilium, json!({"intakeFrom": own})), (own, None));
}

#[test]
fn a_route_to_the_page_admits_the_router() {
    let objects = render(
        &json!({"route": {"enabled": true, "host": "page.example"}, "page": {"exposed": true}}),
    );
    assert_eq!(
        of_kind(&objects, "Route")[0]["spec"],
        json!({
            "host": "page.example", "to": {"kind": "Service", "name": "plumbline"}, "port": {"targetPort": "http"},
            "tls": {"termination": "edge", "insecureEdgeTerminationPolicy": "Redirect"},
        })
    );
    let policy = of_kind(&objects, "NetworkPolicy")[0].to_string();
    assert!(policy.contains("policy-group.network.openshift.io/ingress"));
}

#[test]
fn common_labels_are_everywhere_but_in_selectors_and_the_intake_moves_to_its_port() {
    let objects = render(&everything());
    for object in &objects {
        assert_eq!(object["metadata"]["labels"]["cost-center"], "42", "{object}");
        assert!(!object["spec"]["selector"].to_string().contains("cost-center"), "{object}");
    }
    let deployment = of_kind(&objects, "Deployment")[0];
    assert_eq!(deployment["spec"]["template"]["metadata"]["labels"]["cost-center"], "42");
    let spread = &pod_spec(deployment)["topologySpreadConstraints"][0];
    assert_eq!(spread["topologyKey"], "zone");
    assert_eq!(spread["labelSelector"]["matchLabels"]["app.kubernetes.io/name"], "plumbline");

    let container = &pod_spec(deployment)["containers"][0];
    assert_eq!(container["env"][1]["name"], "TZ");
    assert_eq!(container["ports"][1], json!({"name": "intake", "containerPort": 10250}));
    assert!(items(&container["args"]).contains(&json!("--intake-listen=[::]:10250")));
    assert_eq!(
        of_kind(&objects, "NetworkPolicy")[0]["spec"]["ingress"][2]["ports"][0]["port"],
        10250
    );
    let endpoint = &of_kind(&objects, "ServiceMonitor")[0]["spec"]["endpoints"][0];
    assert_eq!(endpoint["metricRelabelings"][0]["action"], "labeldrop");
}

#[test]
fn no_two_processes_share_a_claim() {
    let claims = |replicas: usize| {
        let objects = render(&json!({"replicas": replicas, "persistence": {"enabled": true}}));
        let claim = |deployment: &Value| {
            assert_eq!(deployment["spec"]["replicas"], 1);
            assert_eq!(deployment["spec"]["strategy"], json!({"type": "Recreate"}));
            pod_spec(deployment)["volumes"][1]["persistentVolumeClaim"]["claimName"].clone()
        };
        let mounted = Vec::from_iter(of_kind(&objects, "Deployment").into_iter().map(claim));
        let made = of_kind(&objects, "PersistentVolumeClaim");
        assert_eq!(mounted, Vec::from_iter(made.iter().map(|claim| claim.name())));
        mounted
    };
    assert_eq!(claims(1), ["plumbline-state-0"]);
    assert_eq!(claims(2), ["plumbline-state-0", "plumbline-state-1"]);
}

#[test]
fn a_claim_gets_the_images_group_except_on_openshift() {
    for (api, group, expected) in [
        ("v1", json!("auto"), json!(65532)),
        ("security.openshift.io/v1", json!("auto"), Value::Null),
        ("security.openshift.io/v1", json!(1000650000), json!(1000650000)),
        ("v1", json!("none"), Value::Null),
    ] {
        let values = json!({"persistence": {"enabled": true, "fsGroup": group}});
        let args =
            ["template", "--api-versions", api, "-s", "templates/deployment.yaml", "plumbline"];
        let deployment: Value =
            serde_saphyr::from_str(&helm(&args, &values, None).unwrap()).unwrap();
        assert_eq!(pod_spec(&deployment)["securityContext"]["fsGroup"], expected, "{api} {group}");
    }
}
