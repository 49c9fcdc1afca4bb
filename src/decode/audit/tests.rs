use serde_json::{Value, json};

use super::log::RECORD_START;
use super::*;
use crate::k8s::release::Release;
use crate::model::request::{
    Action, ApiCall, DeleteRoute, Grace, PodDelete, Request, WriteRequest, WriteVerb,
};
use crate::model::time::Wall;
use crate::model::uid::Uid;

const POD: &str = "/api/v1/namespaces/shop/pods/web-0";

/// A delete at Metadata level, with `changes` laid over it.
fn record(changes: Value) -> Value {
    let mut record = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "level": "Metadata", "auditID": "a1",
        "stage": "ResponseComplete", "requestURI": POD, "verb": "delete", "userAgent": "reaper/1",
        "user": {"username": "reaper", "extra": {"authentication.kubernetes.io/pod-name": ["r-1"]}},
        "objectRef": {"resource": "pods", "namespace": "shop", "name": "web-0", "apiVersion": "v1"},
        "responseStatus": {"code": 200},
        "requestReceivedTimestamp": "2026-01-01T10:00:00.1Z", "stageTimestamp": "2026-01-01T10:00:00.2Z",
    });
    for (name, value) in changes.as_object().unwrap() {
        record[name] = value.clone();
    }
    record
}

fn forced() -> Value {
    record(json!({"level": "Request", "requestObject": {"gracePeriodSeconds": 0}}))
}

/// Without the records of writes, which have tests of their own.
fn read(text: &str) -> (Vec<Request>, Tally) {
    let (mut requests, tally) = read_all(text);
    requests.retain(|request| !matches!(request.action, Action::Write(_) | Action::Call(_)));
    (requests, tally)
}

fn read_all(text: &str) -> (Vec<Request>, Tally) {
    let (mut requests, mut tally) = (Vec::new(), Tally::default());
    tally.read_stream(&mut text.as_bytes(), &mut |request| requests.push(request)).unwrap();
    (requests, tally)
}

fn actions(changes: Value) -> Vec<Action> {
    let (requests, tally) = read(&record(changes).to_string());
    assert_eq!((tally.records, tally.skipped), (1, 0));
    requests.into_iter().map(|request| request.action).collect()
}

fn delete(changes: Value) -> Option<PodDelete> {
    actions(changes).pop().map(|action| match action {
        Action::DeletePods(delete) => delete,
        other => panic!("{other:?}"),
    })
}

#[test]
fn the_grace_period_is_read_where_the_server_reads_it() {
    let zero_in_query = format!("{POD}?propagationPolicy=Background&gracePeriodSeconds=0");
    let cases = [
        (json!({}), Grace::Unseen),
        (json!({"requestURI": zero_in_query}), Grace::Zero),
        (json!({"level": "Request"}), Grace::NotZero),
        (json!({"level": "Request", "requestURI": zero_in_query}), Grace::Zero),
        (json!({"requestURI": zero_in_query, "requestObject": {}}), Grace::NotZero),
        (json!({"requestObject": {"gracePeriodSeconds": 0}}), Grace::Zero),
        (json!({"requestObject": {"gracePeriodSeconds": 1}}), Grace::NotZero),
        (
            json!({"requestObject": {"gracePeriodSeconds": "0"}, "responseStatus": {"code": 200.0}}),
            Grace::Zero,
        ),
        (json!({"requestObject": {"gracePeriodSeconds": "n/a"}}), Grace::Unseen),
        (json!({"requestObject": {"gracePeriodSeconds": -5}}), Grace::NotZero),
        (
            json!({"level": "Request", "requestObject": "skipped-too-big-size-object"}),
            Grace::Unseen,
        ),
        (
            json!({"level": "Request", "annotations": {"audit.k8s.io/truncated": "true"}}),
            Grace::Unseen,
        ),
    ];
    for (changes, grace) in cases {
        assert_eq!(delete(changes.clone()).unwrap().grace, grace, "{changes}");
    }
}

#[test]
fn what_deleted_no_pod_is_left_out() {
    let eviction = json!({"resource": "pods", "subresource": "eviction", "name": "web-0"});
    let cases = [
        json!({"responseStatus": {"code": 403}}),
        json!({"responseStatus": {"code": 404}}),
        json!({"responseStatus": {"code": 409}}),
        json!({"stage": "RequestReceived", "responseStatus": null}),
        json!({"requestURI": format!("{POD}?dryRun=All")}),
        json!({"requestObject": {"gracePeriodSeconds": 0, "dryRun": ["All"]}}),
        json!({"verb": "create", "objectRef": eviction, "requestObject": {"deleteOptions": {"dryRun": ["All"]}}}),
        json!({"verb": "create", "objectRef": eviction, "responseStatus": {"code": 429}}),
        json!({"objectRef": {"resource": "pods", "apiGroup": "metrics.k8s.io"}}),
        json!({"objectRef": {"resource": "configmaps"}}),
        json!({"verb": "get"}),
    ];
    for changes in cases {
        assert_eq!(actions(changes.clone()), [], "{changes}");
    }
}

#[test]
fn an_answer_that_holds_the_pods_says_which_were_running() {
    let pod = |name: &str, phase: &str| json!({"metadata": {"name": name, "uid": name}, "spec": {"nodeName": "n"}, "status": {"phase": phase}});
    let direct = delete(json!({"responseObject": pod("web-0", "Failed")})).unwrap();
    assert_eq!((direct.uid, direct.was_live), (Some(Uid::of("web-0")), Some(false)));

    let list = json!({"kind": "PodList", "items": [pod("a", "Running"), pod("b", "Succeeded")]});
    let target = json!({"resource": "pods", "namespace": "shop"});
    let changes = json!({"verb": "deletecollection", "objectRef": target, "responseObject": list});
    let (requests, _) = read(&record(changes).to_string());
    let pods = requests.iter().map(|request| match &request.action {
        Action::DeletePods(it) => (it.name.as_deref(), it.route, it.was_live),
        other => panic!("{other:?}"),
    });
    let expected = [("a", true), ("b", false)]
        .map(|(name, live)| (Some(name), DeleteRoute::Collection, Some(live)));
    assert_eq!(pods.collect::<Vec<_>>(), expected);
    assert_ne!(requests[0].id, requests[1].id);
}

#[test]
fn a_removed_api_is_known_by_annotation_or_by_name() {
    let call = |version: &str, mut changes: Value| {
        changes["verb"] = json!("watch");
        changes["objectRef"] =
            json!({"resource": "cronjobs", "apiGroup": "batch", "apiVersion": version});
        actions(changes).pop().map(|action| match action {
            Action::CallApi(ApiCall { removed_in, unserved, .. }) => (removed_in, unserved),
            other => panic!("{other:?}"),
        })
    };
    let [served, gone] = [false, true].map(|unserved| Some((Some(Release::v1(25)), unserved)));
    let marked = json!({"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.25"});
    assert_eq!(call("v1beta1", json!({"stage": "ResponseStarted"})), served);
    assert_eq!(call("v9", json!({"annotations": marked})), served);
    assert_eq!(call("v1beta1", json!({"responseStatus": {"code": 404}})), gone);
    let missing = json!({"code": 404, "details": {"name": "nightly"}});
    assert_eq!(call("v1beta1", json!({"responseStatus": missing})), served);
    assert_eq!(call("v1beta1", json!({"responseStatus": {"code": 403}})), None);
    assert_eq!(
        call("v1", json!({"annotations": {"k8s.io/deprecated": "true"}})),
        Some((None, false))
    );
    assert_eq!(call("v1", json!({})), None);
}

#[test]
fn every_envelope_gives_the_request_of_the_bare_record() {
    let (event, text) = (forced(), forced().to_string());
    let expected = read(&text).0;
    let caller = &expected[0].caller;
    assert_eq!((&*caller.user, caller.pod.as_deref()), ("reaper", Some("r-1")));
    let column = |name: &str| event[name].to_string();
    let other_log = json!({"message": "I0101 \"Request\" auditID=\"a0\""});
    let envelopes = [
        json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": [event]}),
        json!([event]),
        json!({"events": [other_log, {"timestamp": 1, "message": text}], "nextToken": "x"}),
        json!({"messageType": "DATA_MESSAGE", "logEvents": [{"id": "1", "message": text}]}),
        json!([{"@timestamp": "2026-01-01 10:00:00", "@message": event}]),
        json!({"results": [[{"field": "@ptr", "value": "x"}, {"field": "@message", "value": text}]]}),
        json!({"records": [{"category": "kube-audit", "properties": {"log": text}}]}),
        json!({"level": 4, "properties": {"log": text, "stream": "stdout"}}),
        json!([{"Level": "", "log_s": text}]),
        json!([{
            "AuditId": "a1", "Stage": "ResponseComplete", "Level": "Request", "Verb": "delete",
            "RequestUri": POD, "UserAgent": "reaper/1", "User": column("user"), "Annotations": "None",
            "ObjectRef": column("objectRef"), "ResponseStatus": event["responseStatus"],
            "RequestObject": column("requestObject"), "ResponseObject": "None",
            "RequestReceivedTime": "2026-01-01T10:00:00.1Z", "StageReceivedTime": "2026-01-01T10:00:00.2Z",
        }]),
    ];
    let prefixed = [
        format!("2026-01-01T10:00:00.000Z {text}"),
        format!("\u{feff}{text}\r\n"),
        format!("{}{text}", json!({"messageType": "CONTROL_MESSAGE", "logEvents": []})),
    ];
    let forms = envelopes.iter().flat_map(|it| [it.to_string(), format!("{it:#}")]);
    for form in forms.chain(prefixed) {
        let (requests, tally) = read(&form);
        assert_eq!((&requests, tally.records, tally.skipped), (&expected, 1, 0), "{form}");
    }
}

#[test]
fn a_gke_entry_is_read_like_a_record() {
    let entry = |method: &str, name: &str, code: u32| {
        let payload = json!({
            "serviceName": "k8s.io", "methodName": method, "resourceName": name, "status": {"code": code},
            "authenticationInfo": {"principalEmail": "reaper"},
            "request": {"deleteOptions": {"gracePeriodSeconds": 0.0}},
        });
        let entry =
            json!({"insertId": "i", "timestamp": "2026-01-01T10:00:00Z", "protoPayload": payload});
        read(&entry.to_string()).0.pop()
    };
    let evict = |code| {
        entry(
            "io.k8s.core.v1.pods.eviction.create",
            "core/v1/namespaces/shop/pods/web-0/eviction",
            code,
        )
    };
    let request = evict(0).unwrap();
    let Action::DeletePods(delete) = &request.action else { panic!("{request:?}") };
    assert_eq!((&*request.caller.user, delete.name.as_deref()), ("reaper", Some("web-0")));
    assert_eq!((delete.route, delete.grace), (DeleteRoute::Eviction, Grace::Zero));
    assert_eq!(evict(7), None);

    let request = entry("io.k8s.batch.v1beta1.cronjobs.list", "batch/v1beta1/cronjobs", 0).unwrap();
    let Action::CallApi(call) = &request.action else { panic!("{request:?}") };
    assert_eq!((call.api.to_string().as_str(), &*call.verb), ("cronjobs.v1beta1.batch", "list"));
}

#[test]
fn a_line_cut_anywhere_is_counted_and_costs_no_other() {
    let text = forced().to_string();
    for cut in 1..text.len() {
        let (requests, tally) = read(&format!("{text}\n{}\n{text}\n", &text[..cut]));
        assert_eq!((requests.len(), tally.skipped), (2, 1), "{}", &text[..cut]);
    }
    let (requests, tally) = read(&format!("lock acquired\n{}\n\n{text}\n", &text[40..]));
    assert_eq!((requests.len(), tally.skipped, tally.first_skipped_line), (1, 2, Some(1)));

    let restarted = format!(
        "{RECORD_START}v1\",\"lev{RECORD_START}v1\",{}",
        &text.replace("\"apiVersion\":\"audit.k8s.io/v1\",", "")[1..]
    );
    let truncated = json!({"message": format!("{}[Truncated...]", &text[..100])});
    let (requests, tally) = read(&format!("{restarted}\n{truncated}\n"));
    assert_eq!((requests.len(), tally.skipped), (1, 2));
}

#[test]
fn a_review_names_the_pod_of_a_collection_and_no_dry_run() {
    let review = |mut request: Value| {
        request["uid"] = json!("u1");
        request["resource"] = json!({"group": "", "resource": "pods"});
        let body = json!({"request": request}).to_string();
        let review = admission::decode(body.as_bytes(), Wall::default());
        assert_eq!(review.uid, "u1");
        review.request.map(|request| request.action)
    };
    let pod = json!({"metadata": {"name": "web-0", "uid": "p"}, "spec": {"nodeName": "n"}});
    let zero = json!({"gracePeriodSeconds": 0});
    let Some(Action::DeletePods(delete)) =
        review(json!({"operation": "DELETE", "options": zero, "oldObject": pod}))
    else {
        panic!("no delete")
    };
    assert_eq!((delete.name.as_deref(), delete.route), (Some("web-0"), DeleteRoute::Collection));

    let dry = json!({"deleteOptions": {"gracePeriodSeconds": 0, "dryRun": ["All"]}});
    assert_eq!(
        review(json!({"operation": "CREATE", "subResource": "eviction", "object": dry})),
        None
    );
    assert_eq!(review(json!({"operation": "DELETE", "options": zero, "dryRun": true})), None);
    assert_eq!(review(json!({"operation": {}})), None);
}

fn write(changes: Value) -> Option<WriteRequest> {
    read_all(&record(changes).to_string()).0.into_iter().find_map(|request| match request.action {
        Action::Write(write) => Some(write),
        _ => None,
    })
}

#[test]
fn every_write_is_passed_on_at_metadata_level() {
    let target = json!({"resource": "widgets", "apiGroup": "example.com", "apiVersion": "v1",
        "namespace": "shop", "name": "a", "subresource": "status", "resourceVersion": "7"});
    let refused = json!({"verb": "update", "objectRef": target, "responseStatus": {"code": 409}});
    let expected = WriteRequest {
        verb: WriteVerb::Update,
        resource: "widgets.example.com".into(),
        version: "v1".into(),
        subresource: "status".into(),
        namespace: "shop".into(),
        name: "a".into(),
        code: 409,
        refusal: None,
        mutated_by: None,
        resource_version: Some(crate::model::value_hash("7")),
    };
    assert_eq!(write(refused), Some(expected));
    for verb in ["create", "update", "patch", "delete", "deletecollection"] {
        assert_eq!(write(json!({"verb": verb})).unwrap().verb.name(), verb);
    }
    let namespace = json!({"resource": "namespaces", "namespace": "shop", "name": "shop"});
    assert_eq!(write(json!({"objectRef": namespace})).unwrap().namespace, "");
}

#[test]
fn what_stores_nothing_or_is_renewed_by_design_is_no_write() {
    let create = |target: Value| json!({"verb": "create", "objectRef": target});
    let cases = [
        json!({"verb": "get"}),
        json!({"verb": "patch", "stage": "RequestReceived"}),
        json!({"verb": "patch", "requestURI": format!("{POD}?dryRun=All")}),
        json!({"requestObject": {"dryRun": ["All"]}}),
        create(json!({"resource": "leases", "apiGroup": "coordination.k8s.io"})),
        create(json!({"resource": "events"})),
        create(json!({"resource": "tokenreviews", "apiGroup": "authentication.k8s.io"})),
        create(json!({"resource": "pods", "subresource": "exec", "name": "a"})),
        create(json!({"resource": "serviceaccounts", "subresource": "token", "name": "a"})),
        create(Value::Null),
    ];
    for changes in cases {
        assert_eq!(write(changes.clone()), None, "{changes}");
    }
}
