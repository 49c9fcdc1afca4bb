//! Webhooks that cannot be called. The lab's cluster IPs are on loopback, and the API server never
//! dials an endpoint's own address.

use crate::cluster::cases::*;

#[test]
fn a_webhook_that_cannot_be_called_is_reported_until_it_can() {
    SHARED.run(rows![
        service_comes_back,
        dead_injector,
        ready_but_not_listening,
        dead_converter,
        external_name_and_url,
        a_webhooks_ca_has_expired
    ]);
}

fn backend(case: &Case, spec: Value) -> Value {
    objects::object("v1", "Service", &case.ns, "backend").with(json!({"spec": spec}))
}

fn broken(case: &Case) -> Query {
    Query::check("broken-webhook").field("/namespace", case.ns.as_str())
}

fn service_comes_back(case: &Case) {
    let case = &case.shipped();
    let webhook = case.create(objects::webhook(&case.ns, "DELETE", "podtemplates"));
    let finding = case.expect(&broken(case).reason("no-service").saying("DELETE of podtemplates"));
    case.run_fix(&finding);

    case.create(backend(case, json!({"ports": [{"port": 443}]})));
    let endpoints = |ready: bool| json!({"endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": ready}}]});
    let slice = objects::object("discovery.k8s.io/v1", "EndpointSlice", &case.ns, "backend")
        .with(json!({"metadata": {"labels": {"kubernetes.io/service-name": "backend"}}, "addressType": "IPv4"}));
    let slice = case.create(slice.with(endpoints(false)));
    case.expect(&broken(case).reason("no-endpoints").field("/id", finding["id"].clone()));
    case.admin().patch(&slice, endpoints(true));
    case.expect_end(&finding);
    case.admin().delete(&webhook);
}

fn dead_injector(case: &Case) {
    let case = &case.shipped();
    let webhook = case.create(objects::webhook(&case.ns, "CREATE", "pods"));
    case.expect(&broken(case).reason("no-service").saying("CREATE of pods"));
    let apps = ["a", "b", "c", "d"].map(|name| case.create(objects::deployment(&case.ns, name, 1)));
    let held_up =
        ["a", "b", "c", "d"].iter().fold(broken(case), |it, app| it.involving("Deployment", app));
    let finding = case.expect(&held_up.saying("backend does not exist"));
    case.let_time_pass();
    case.expect_none(|| case.matching(&Query::check("stuck-rollout").namespace(&case.ns)));
    assert!(!finding.says("quota") && !finding.says("undo"), "{finding:?}");
    apps.iter().chain([&webhook]).for_each(|object| _ = case.admin().delete(object));
    case.expect_end(&finding);
}

/// The API server dials the Service's cluster IP, on a port that nothing listens on.
fn ready_but_not_listening(case: &Case) {
    let case = &case.shipped();
    let port = free_port();
    case.create(backend(case, json!({"ports": [{"port": port}]})));
    case.create(objects::object("discovery.k8s.io/v1", "EndpointSlice", &case.ns, "backend").with(json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "backend"}}, "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": true}}], "ports": [{"port": port}],
    })));
    let client = json!({"service": {"namespace": case.ns, "name": "backend", "port": port}});
    let configuration = webhook(case, ("", "pods"), "CREATE", client);
    let trial = format!("/api/v1/namespaces/{}/pods?dryRun=All", case.ns);
    wait_until("the webhook to apply", || {
        let answer = case.admin().request("POST", &trial, Some(&objects::pod(&case.ns, "trial")));
        answer.text.contains("connection refused")
    });
    // Without an audit log, nothing shows yet that a call has failed.
    let of_webhook =
        Query::check("broken-webhook").involving("ValidatingWebhookConfiguration", &case.ns);
    case.let_time_pass();
    case.expect_none(|| case.matching(&of_webhook));

    let app = case.create(objects::deployment(&case.ns, "app", 1));
    let finding =
        case.expect(&of_webhook.clone().reason("call-fails").involving("Deployment", "app"));
    let is_held_up = |object: &Value| object["kind"] == "Deployment" && object["role"] == "held-up";
    assert!(finding.objects().any(is_held_up), "{finding:?}");
    case.let_time_pass();
    case.expect_none(|| case.matching(&Query::check("stuck-rollout").namespace(&case.ns)));
    assert_eq!(case.matching(&of_webhook).len(), 1);
    case.admin().delete(&app);
    case.admin().delete(&configuration);
    case.expect_end(&finding);
}

/// The CRD has no objects, so nothing is converted and no other case is disturbed.
fn dead_converter(case: &Case) {
    let case = &case.shipped();
    let client = json!({"service": {"namespace": case.ns, "name": "backend"}});
    let webhook = json!({"clientConfig": client, "conversionReviewVersions": ["v1"]});
    let crd = objects::crd("converted.example.com", "Gadget", &["v1", "v2"])
        .with(json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}}));
    let crd = case.lab.install_crd(crd);
    let finding = case.expect(&broken(case).reason("no-service").name(crd.name()));
    case.admin()
        .patch(&crd, json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}));
    case.expect_end(&finding);
}

/// Nothing here deletes a PodTemplate, so neither webhook is called.
fn external_name_and_url(case: &Case) {
    let service =
        case.create(backend(case, json!({"type": "ExternalName", "externalName": "localhost"})));
    let mut both = objects::webhook(&case.ns, "DELETE", "podtemplates");
    let by_url = json!({"name": "url.lab.example", "clientConfig": {"service": null, "url": "https://127.0.0.1:1/"}});
    let by_url = both["webhooks"][0].clone().with(by_url);
    both["webhooks"].as_array_mut().unwrap().push(by_url);
    let both = case.create(both);
    case.let_time_pass();
    case.let_time_pass();
    case.expect_none(|| case.matching(&Query::check("broken-webhook").name(&case.ns)));
    case.admin().delete(&service);
    case.expect(&broken(case).reason("no-service"));
    case.admin().delete(&both);
}

/// Nothing that the webhook matches is written, so the API server never calls it.
fn a_webhooks_ca_has_expired(case: &Case) {
    let selector = json!({"spec": {"selector": {"app": "guard"}, "ports": [{"port": 443}]}});
    case.create(objects::object("v1", "Service", &case.ns, "guard").with(selector));
    case.create(objects::object("discovery.k8s.io/v1", "EndpointSlice", &case.ns, "guard").with(json!({
        "metadata": {"labels": {"kubernetes.io/service-name": "guard"}}, "addressType": "IPv4",
        "endpoints": [{"addresses": ["192.0.2.1"], "conditions": {"ready": true}}], "ports": [{"port": 443}],
    })));
    let client = json!({"service": {"namespace": case.ns, "name": "guard"}, "caBundle": Authority::expired().base64()});
    let configuration = webhook(case, ("", "pods"), "CREATE", client);
    let finding =
        case.expect(&Query::check("broken-webhook").reason("expired-ca").saying(&case.ns));
    assert_not_destructive(&finding);
    case.admin().delete(&configuration);
}
