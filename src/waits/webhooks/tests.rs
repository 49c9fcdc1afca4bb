use serde_json::{Value, json};

use super::{Call, Match, Mention, Obstacle, Operation, matching, named_in};
use crate::context::Mode;
use crate::k8s::resources::{NAMESPACES, NODES, PODS};
use crate::model::message::Message;
use crate::tests::objects::*;
use crate::tests::webhooks::*;
use crate::tests::world::World;

/// A dump, whose facts are there without waiting.
fn world_with(objects: &[Obj]) -> World {
    let mut world = World::new();
    let labels = json!({"tier": "gold"});
    world.put(&object("v1", "Namespace", "shop").with("/metadata/labels", labels.clone()));
    world.put(&pod("shop/web").with("/metadata/labels", labels).with("/status", Value::Null));
    world.put(&pod("unseen/web"));
    world.put(&widget("shop/web"));
    objects.iter().for_each(|object| _ = world.put(object));
    world.mode = Mode::Offline;
    world.restart();
    world
}

/// For a CREATE of the object at `resource namespace/name subresource`.
fn verdict(configuration: &Obj, (resource, address, subresource): (&str, &str, &str)) -> Match {
    world_with(std::slice::from_ref(configuration)).in_sweep(|sweep| {
        let (namespace, name) = address.split_once('/').unwrap_or(("", address));
        let entry = sweep.index.named(resource, namespace, name).unwrap();
        let call = Call { subresource, ..Call::on(Operation::Create, entry) };
        let found = matching(call, &mut sweep.investigate());
        found.first().map_or(Match::No, |(_, verdict)| *verdict)
    })
}

#[test]
fn rules_match_as_in_the_api_server() {
    let (pod, status) = ((PODS, "shop/web", ""), (PODS, "shop/web", "status"));
    for (field, value, call, expected) in [
        ("operations", json!(["*"]), pod, Match::Yes),
        ("operations", json!(["UPDATE", "DELETE"]), pod, Match::No),
        ("apiGroups", json!(["apps"]), pod, Match::No),
        ("apiVersions", json!(["v2"]), pod, Match::No),
        ("resources", json!(["*"]), pod, Match::Yes),
        ("resources", json!(["*"]), status, Match::No),
        ("resources", json!(["*/*"]), status, Match::Yes),
        ("resources", json!(["pods/*"]), pod, Match::Yes),
        ("resources", json!(["*/status"]), pod, Match::No),
        ("scope", json!("Namespaced"), pod, Match::Yes),
        ("scope", json!("Cluster"), pod, Match::No),
    ] {
        let webhook = validating("a").with(&format!("/webhooks/0/rules/0/{field}"), value.clone());
        assert_eq!(verdict(&webhook, call), expected, "{field}: {value} on {call:?}");
    }
}

#[test]
fn an_exact_match_on_one_of_two_versions_depends_on_the_client() {
    let rule = json!({"operations": ["*"], "apiGroups": ["*"], "apiVersions": ["v1beta1"], "resources": ["*"]});
    let webhook = validating("a").with("/webhooks/0/rules/0", rule);
    let call = ("widgets.example.com", "shop/web", "");
    assert_eq!(verdict(&webhook, call), Match::Yes);
    assert_eq!(verdict(&webhook.with("/webhooks/0/matchPolicy", "Exact"), call), Match::Maybe);
}

#[test]
fn selectors_match_as_far_as_labels_are_known() {
    let term = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let by_name = |operator| term("kubernetes.io/metadata.name", operator, &["unseen"]);
    let tier = |value| json!({"matchLabels": {"tier": value}});
    let (pod, unseen) = ((PODS, "shop/web", ""), (PODS, "unseen/web", ""));
    for (field, value, call, expected) in [
        ("namespaceSelector", tier("gold"), pod, Match::Yes),
        ("namespaceSelector", tier("tin"), pod, Match::No),
        ("namespaceSelector", tier("tin"), unseen, Match::Maybe),
        ("namespaceSelector", tier("tin"), (NODES, "node-1", ""), Match::Yes),
        ("namespaceSelector", tier("tin"), (NAMESPACES, "shop", ""), Match::No),
        ("namespaceSelector", by_name("In"), unseen, Match::Yes),
        ("namespaceSelector", by_name("NotIn"), unseen, Match::No),
        ("objectSelector", term("tier", "Exists", &[]), pod, Match::Yes),
        ("objectSelector", term("tier", "DoesNotExist", &[]), pod, Match::No),
        ("objectSelector", term("other", "NotIn", &["x"]), pod, Match::Yes),
        ("matchConditions", json!([{"expression": "false"}]), pod, Match::Maybe),
    ] {
        let webhook = validating("a").with("/webhooks/0/rules/0/resources", json!(["*"]));
        let webhook = webhook.with(&format!("/webhooks/0/{field}"), value.clone());
        assert_eq!(verdict(&webhook, call), expected, "{field}: {value} on {call:?}");
    }
}

#[test]
fn a_message_names_its_webhook_or_policy() {
    let twin = mutating("twin")
        .with("/webhooks/0/name", "a.example.com")
        .with("/webhooks/0/clientConfig/service/name", "other");
    let world = world_with(&[validating("a"), validating("b"), twin, converted_crd()]);
    let named = |text| {
        world.in_sweep(|sweep| {
            let mention = named_in(sweep.context.cluster, &Message::new(text))?;
            let holder = mention.webhook().map_or("?", |webhook| &*webhook.entry.object.name);
            Some(match &mention {
                Mention::Failed { name, .. } => format!("{name} of {holder} failed"),
                Mention::Denied { name, .. } => format!("{name} of {holder} denied"),
                Mention::ConversionFailed { kind, .. } => format!("{kind} of {holder}"),
                Mention::PolicyDenied { name } => format!("policy {name}"),
            })
        })
    };
    for (text, expected) in [
        (
            r#"failed calling webhook "a.example.com": Post "https://backend.hooks.svc:443/": EOF"#,
            Some("a.example.com of a failed"),
        ),
        (
            r#"admission webhook "a.example.com" denied the request"#,
            Some("a.example.com of ? denied"),
        ),
        (
            r#"admission webhook "b.example.com" denied the request: failed calling webhook "c""#,
            Some("b.example.com of b denied"),
        ),
        (
            "conversion webhook for example.com/v1, Kind=Widget failed: Post",
            Some("Widget of widgets.example.com"),
        ),
        ("ValidatingAdmissionPolicy 'tidy' with binding 'all' denied request", Some("policy tidy")),
        (r#"failed calling webhook "not a name": EOF"#, None),
        ("exceeded quota: small", None),
    ] {
        assert_eq!(named(text).as_deref(), expected, "{text}");
    }
}

#[test]
fn a_broken_webhook_that_is_surely_called_comes_before_any_other_obstacle() {
    let broken = |name| validating(name).with("/webhooks/0/clientConfig/service/name", "gone");
    let lenient = broken("a-lenient").with("/webhooks/0/failurePolicy", "Ignore");
    let conditional = broken("c-conditional").with("/webhooks/0/matchConditions", json!([{}]));
    let mut objects = vec![backend(), endpoints(&[Some(true)])];
    for (webhook, expected) in [
        (lenient, None),
        (validating("b-healthy"), Some("b-healthy may deny")),
        (conditional, Some("c-conditional may fail")),
        (broken("d-strict"), Some("d-strict fails")),
    ] {
        objects.push(webhook);
        let found = world_with(&objects).in_sweep(|sweep| {
            let call = Call::on(Operation::Create, sweep.index.named(PODS, "shop", "web")?);
            let obstacle = Obstacle::to(call, &mut sweep.investigate())?;
            let verdict = match obstacle {
                Obstacle::Broken { is_certain: true, .. } => "fails",
                Obstacle::Broken { .. } => "may fail",
                _ => "may deny",
            };
            Some(format!("{} {verdict}", obstacle.webhook()?.entry.object.name))
        });
        assert_eq!(found.as_deref(), expected);
    }
}
