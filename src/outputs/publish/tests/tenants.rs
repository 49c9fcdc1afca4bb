//! Everything of another namespace has "secret" in its name.

use hashbrown::HashSet;

use super::published_in;
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, Effect};
use crate::finding::text::{Text, text};
use crate::finding::{Actor, Evidence, EvidenceSource, Finding, Fix, ObjectRef, Role};
use crate::outputs::publish::tenant::{Notice, Tenant};
use crate::tests::objects::{config_map, event, object, widget};
use crate::tests::world::{World, says};

fn finding() -> Finding {
    Finding {
        check: "force-delete",
        reason: "grace-zero",
        object: ObjectRef::new("v1", "Pod", "shop", "web"),
        namespaces: ["shop".to_owned()].into(),
        count: 7,
        summary: "Pod shop/web is in trouble.".to_owned(),
        cause: "It was deleted.".to_owned(),
        short_cause: "deleted".to_owned(),
        fix: Fix {
            text: "Look at it.".to_owned(),
            command: Some("kubectl -n shop get pods/web".to_owned()),
            destructive: false,
        },
        ..Finding::default()
    }
}

/// Unless it has an explanation, all its text counts as the cluster's, which must be searched.
fn notice_among(known: &[&str], finding: &Finding) -> Notice {
    let Finding { summary, cause, short_cause, fix, explanation, .. } = finding.clone();
    let command = fix.command.map(|command| (Effect::Look, command.into()));
    let as_values = Explanation {
        summary: summary.into(),
        cause: cause.into(),
        short_cause: short_cause.into(),
        fix: Advice { text: fix.text.into(), command },
        ..Explanation::default()
    };
    let finding =
        Finding { explanation: explanation.or(Some(as_values.into())), ..finding.clone() };
    let namespaces: HashSet<&str> = known.iter().copied().collect();
    let tenant = Tenant { namespace: "shop", namespaces: &namespaces, gets_messages: true };
    let notice = tenant.notice(&finding);
    assert!(!format!("{notice:?}").contains("secret"), "{notice:#?}");
    notice
}

fn notice(finding: &Finding) -> Notice {
    notice_among(&["shop", "secret", "secret-2", "default", "storage", "cert-manager"], finding)
}

#[test]
fn a_cause_that_two_namespaces_share_tells_each_only_of_its_own() {
    let mut world = World::new();
    let owner = world.put(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "owner"));
    // In both orders, since a finding is worded around its first object.
    for address in ["a-secret/secret-child", "shop/web", "z-secret/secret-too"] {
        world.put(&config_map(address).owned_by(&owner.with("/apiVersion", "v1")));
    }
    world.wait(120.0);
    world.expect(&["warning unresolvable-type secret-child ×3"]);
    let plan = world.plan();
    let published = published_in(&plan, "shop");
    assert!(!published.contains("secret") && !published.contains("count"), "{published}");
    says(&published, &["ConfigMap shop/web", "unresolvable-type"]);
    let first = published_in(&plan, "a-secret");
    assert!(!["shop", "z-secret", "2 other"].iter().any(|word| first.contains(word)), "{first}");
    assert_eq!(plan.events.len(), 3);
    says(&plan.reports[""][0].message, &["a-secret/secret-child and 2 other"]);
}

#[test]
fn an_owner_in_another_namespace_is_not_named() {
    let mut world = World::new();
    let owner = world.put(&widget("secret/secret-owner"));
    let local = world.put(&config_map("shop/local"));
    world.put(&config_map("shop/web").owned_by(&local).owned_by(&owner));
    world.wait(120.0);
    world.expect(&["warning wrong-scope web ×1"]);
    let plan = world.plan();
    let published = published_in(&plan, "shop");
    assert!(published.contains("shop/web") && !published.contains("secret"), "{published}");
    assert_eq!(published_in(&plan, "secret"), "[[],null]");
}

#[test]
fn a_cluster_scoped_objects_event_names_no_namespace() {
    let mut world = World::new();
    let owner = world.put(&widget("secret/secret-owner"));
    world.put(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "system:x").owned_by(&owner));
    world.wait(120.0);
    let plan = world.plan();
    let [event] = &plan.events[..] else { panic!() };
    assert_eq!(event.regarding.name, "system:x");
    assert!(!event.note.contains("secret") && !event.name.contains(':'), "{}", event.note);
    says(&plan.reports[""][0].message, &["secret-owner"]);
}

#[test]
fn a_user_is_named_only_if_it_is_the_namespaces_own_account() {
    for (user, shown) in [
        ("system:serviceaccount:shop:cleaner", "system:serviceaccount:shop:cleaner"),
        ("system:serviceaccount:secret:cleaner", "An account from outside this namespace"),
        ("secret@example.com", "An account from outside this namespace"),
    ] {
        let mut finding = finding();
        finding.summary = format!("{user} force-deleted Pod shop/web.");
        finding.short_cause = format!("forced by {user}");
        finding.actors.push(Actor { user: Some(user.to_owned()), ..Actor::default() });
        assert_eq!(notice(&finding).summary, format!("{shown} force-deleted Pod shop/web."));
    }
}

#[test]
fn an_outsiders_pod_workload_image_and_agent_are_withheld() {
    let actor = Actor {
        user: Some("system:serviceaccount:ops:cleaner".to_owned()),
        impersonating: Some("secret-person".to_owned()),
        pod: Some("secret-pod".to_owned()),
        workload: Some("Deployment/secret-app".to_owned()),
        image: Some("registry.example/secret:1".to_owned()),
        user_agent: Some("secret-agent/1.0 (linux)".to_owned()),
        ..Actor::default()
    };
    let Actor { impersonating, pod, workload, image, user_agent, .. } = actor.clone();
    for trace in [impersonating, pod, workload, image, user_agent].into_iter().flatten() {
        let cause = format!("It came from {trace}.");
        notice(&Finding { cause, actors: vec![actor.clone()], ..finding() });
    }
}

#[test]
fn a_cause_that_rests_on_or_quotes_anything_outside_is_withheld_with_its_fix() {
    let quoting = |object| Finding {
        evidence: vec![Evidence {
            source: EvidenceSource::Event,
            object,
            text: String::new(),
            at: None,
            file: None,
        }],
        ..finding()
    };
    let controller = ObjectRef::new("apps/v1", "Deployment", "ops", "controller");
    for mut finding in [
        quoting(controller.clone()),
        quoting(ObjectRef::new("v1", "PersistentVolume", "", "pv-1")),
        Finding { related: vec![controller.in_role(Role::Blocker)], ..finding() },
    ] {
        finding.cause = "It says: the secretive password is wrong.".to_owned();
        let notice = notice(&finding);
        assert_eq!(
            (notice.summary, notice.fix, notice.command),
            (finding.summary, String::new(), None)
        );
        says(&notice.cause, &["Cause: deleted."]);
    }
}

#[test]
fn a_namespace_that_only_the_words_name_is_found() {
    let unmistakable = [
        "Service secret/backend is down.",
        "It called https://backend.secret.svc:443/check.",
        "It came from system:serviceaccount:secret:cleaner.",
        "Run kubectl -n secret get pods.",
        "GET /api/v1/namespaces/secret/pods failed.",
        "It is in namespace \"secret\".",
    ];
    for cause in unmistakable {
        notice_among(&[], &Finding { cause: cause.to_owned(), ..finding() });
    }
    for text in
        unmistakable.into_iter().chain(["It runs in secret.", "See secret-2.", "by secret/x"])
    {
        let fix = Fix { text: text.to_owned(), ..Fix::default() };
        let [summary, cause, short_cause] = [text; 3].map(String::from);
        notice(&Finding { summary, cause, short_cause, ..finding() });
        notice(&Finding { fix, ..finding() });
        let fix = Fix { command: Some(text.to_owned()), ..finding().fix };
        notice(&Finding { fix, ..finding() });
    }
}

#[test]
fn a_span_is_judged_by_where_it_comes_from_and_our_own_words_are_never_searched() {
    let told = |cause: Text| {
        let explanation = Some(Explanation { cause, ..Explanation::default() }.into());
        notice_among(&["storage"], &Finding { explanation, ..finding() }).cause
    };
    assert_eq!(told(text!("Its data is in storage.")), "Its data is in storage.");
    assert_eq!(
        told(text!("It runs beside " {Text::namespace("shop")} ".")),
        "It runs beside shop."
    );
    assert_eq!(
        told(text!("It was " {Text::user("secret")} ".")),
        "It was an account from outside this namespace."
    );
    let pod = ObjectRef::new("v1", "Pod", "secret", "web");
    for foreign in [Text::namespace("secret"), text!({ pod }), Text::value("is in storage")] {
        says(&told(text!("Beside " {foreign} ".")), &["not for this namespace alone"]);
    }
}

#[test]
fn words_that_only_look_like_a_namespace_withhold_nothing() {
    for cause in [
        "The default storage class is missing.",
        "Deployment apps/v1 and the Finalizer storage.example.com/hold are in shop.",
        "The namespace controller waits for backend.shop.svc.",
        "It was written by cert-manager.",
    ] {
        let actors = vec![Actor::manager("cert-manager")];
        let finding = Finding { cause: cause.to_owned(), actors, ..finding() };
        assert_eq!(notice(&finding), Notice::unabridged(&finding));
    }
}

#[test]
fn another_namespaces_events_are_neither_published_here_nor_counted_here() {
    let mut world = World::new();
    let web = world.put(&widget("shop/web"));
    world.put(&event("one", &web, "Failed", 1));
    let forged = event("forged", &web, "Failed", 50).with("/message", "a secret text");
    world.put(&forged.with("/metadata/namespace", "secret"));
    for number in 0..1001 {
        world.put(&event(&format!("e{number}"), &widget("secret/w"), "Failed", 1));
        world.wait(0.01);
    }
    world.wait(2.0);
    assert!(world.started.iter().all(|finding| finding.namespace == "secret"));
    let plan = world.plan();
    assert_eq!(published_in(&plan, "shop"), "[[],null]");
    says(&published_in(&plan, "secret"), &["1002 new Events"]);
}
