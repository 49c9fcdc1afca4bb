//! What objects and CRDs show by themselves, with no call to go by.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{BUDGETS, call, counts};
use crate::k8s::release::Release;
use crate::model::api_use::{ApiName, ServerCount};
use crate::model::catalog::{ApiType, Catalog, Extent};
use crate::model::observation::Observation;
use crate::tests::objects::*;
use crate::tests::world::{World, says};

const OLD: &str = "policy/v1beta1";
const NEW: &str = "policy/v1";
const EARLIER: &str = "2025-06-01T10:00:00Z";
const LATER: &str = "2025-07-01T10:00:00Z";
const APPLIED: &str = "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration";
const ROBOT: &str = "system:serviceaccount:delivery:robot";

/// With PDBs, and Widgets whose v1beta1 is deprecated.
fn world_at(minor: u16, config: &str) -> World {
    let mut world = World::with_config(config);
    let mut types = world.catalog.types().to_vec();
    for api in types.iter_mut().filter(|api| api.kind == "Widget") {
        Arc::make_mut(api).deprecated_versions = Some(vec!["v1beta1".into()]);
    }
    let pdbs = ApiType::new("policy", "v1", "PodDisruptionBudget", "poddisruptionbudgets", true);
    types.push(Arc::new(pdbs));
    world.catalog = Catalog::new(types, Extent::Everything);
    world.catalog.server = Some(Release::v1(minor));
    world.restart();
    world
}

/// Each write is a manager, an apiVersion and a time.
fn written(object: Obj, writes: &[(&str, &str, &str)]) -> Obj {
    let entries = writes.iter().map(
        |(manager, version, at)| json!({"manager": manager, "apiVersion": version, "time": at}),
    );
    object.with("/metadata/managedFields", entries.collect::<Value>())
}

fn pdb(address: &str, writes: &[(&str, &str, &str)]) -> Obj {
    written(object(NEW, "PodDisruptionBudget", address), writes)
}

fn applied(version: &str, kind: &str) -> String {
    json!({"apiVersion": version, "kind": kind, "spec": {"password": "hunter2"}}).to_string()
}

fn line(severity: &str, count: u64) -> String {
    format!("{severity} manifest {BUDGETS} ×{count}")
}

/// Each version is a name and its words: `served`, `storage`, `deprecated` and `stored`.
fn crd(versions: &[(&str, &str)]) -> Obj {
    let has = |words: &str, word| words.split(' ').any(|known| known == word);
    let listed = versions.iter().map(|(name, words)| {
        json!({"name": name, "served": has(words, "served"), "storage": has(words, "storage"), "deprecated": has(words, "deprecated")})
    });
    let stored = versions.iter().filter(|(_, words)| has(words, "stored")).map(|(name, _)| *name);
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com")
        .with("/spec/versions", listed.collect::<Value>())
        .with("/status/storedVersions", stored.collect::<Value>())
}

#[test]
fn a_writer_is_named_until_it_writes_through_the_new_version() {
    let mut world = world_at(24, "");
    let web = world.put(&pdb("shop/web", &[("helm", OLD, EARLIER)]));
    world.put(&pdb("shop/api", &[("helm", OLD, LATER), ("kube-controller-manager", NEW, LATER)]));
    world.wait(2.0);
    let finding = world.expect(&[&line("warning", 2)]);
    world.pin_text("manifest");
    assert_eq!(finding.actors[0].manager.as_deref(), Some("helm"));
    assert_eq!(finding.blocks_release.as_deref(), Some("1.25"));
    says(&finding.cause, &[LATER, "may be old"]);

    world.put(&pdb("shop/api", &[("helm", OLD, EARLIER), ("helm", NEW, LATER)]));
    world.wait(2.0);
    assert_eq!(world.expect(&[&line("warning", 1)]).id, finding.id);
    world.restart();
    assert_eq!(world.expect(&[&line("warning", 1)]).id, finding.id);
    world.delete(&web);
    world.wait(2.0);
    world.expect(&[]);
}

#[test]
fn nothing_is_kept_for_a_quiet_object_or_one_that_a_list_finds_gone() {
    let mut world = world_at(24, "");
    let is_kept = |world: &World| world.in_sweep(|sweep| sweep.context.cluster.old_apis.has_any());
    world.put(
        &pdb("shop/new", &[("helm", NEW, LATER)])
            .with(APPLIED, applied(NEW, "PodDisruptionBudget")),
    );
    world.put(&written(widget("shop/new"), &[("operator", "example.com/v2beta1", LATER)]));
    assert!(!is_kept(&world));
    let old = world.put(&pdb("shop/old", &[("helm", OLD, LATER)]));
    assert!(is_kept(&world));
    world.truth.remove(old.uid());
    world.relist("poddisruptionbudgets.policy");
    assert!(!is_kept(&world));
}

#[test]
fn look_alikes_stay_quiet() {
    let mut world = world_at(24, "");
    let cases: [&[(&str, &str, &str)]; 7] = [
        &[("kube-controller-manager", OLD, LATER)],
        &[("api-priority-and-fairness-config-producer-v1", OLD, LATER)],
        &[("before-first-apply", OLD, EARLIER), ("flux", NEW, LATER)],
        &[("kubectl-edit", OLD, LATER)],
        &[("helm", NEW, LATER), ("helm", OLD, LATER)],
        &[("helm", OLD, LATER), ("helm", NEW, LATER)],
        &[("kubectl-create", OLD, EARLIER), ("kubectl-client-side-apply", NEW, LATER)],
    ];
    for (serial, writes) in cases.into_iter().enumerate() {
        world.put(&pdb(&format!("shop/case-{serial}"), writes));
    }
    let moved_on = pdb("shop/moved-on", &[("argocd", OLD, EARLIER), ("argocd", NEW, LATER)]);
    world.put(&moved_on.with(APPLIED, applied(OLD, "PodDisruptionBudget")));
    world.put(&pdb("shop/inherited", &[]).with(APPLIED, applied(OLD, "Other")));
    world.put(&pdb("shop/garbled", &[]).with(APPLIED, "{\"apiVersion\":\"policy/v1beta1"));
    world.put(&pdb("shop/numbered", &[]).with(APPLIED, 7));
    world.stays_quiet();
}

#[test]
fn another_managers_write_or_an_earlier_one_hides_nothing() {
    for writes in [
        [("helm", OLD, EARLIER), ("flux", NEW, LATER)],
        [("helm", NEW, EARLIER), ("helm", OLD, LATER)],
        [("kubectl-client-side-apply", OLD, EARLIER), ("kubectl-patch", NEW, LATER)],
    ] {
        let mut world = world_at(24, "");
        world.put(&pdb("shop/web", &writes).with(APPLIED, applied(OLD, "PodDisruptionBudget")));
        world.wait(2.0);
        assert_eq!(
            world.expect(&[&line("warning", 1)]).actors[0].manager.as_deref(),
            Some(writes[0].0)
        );
    }
}

#[test]
fn last_applied_gives_its_version_in_any_layout_and_names_nobody() {
    let reordered = "{\"kind\": \"PodDisruptionBudget\",\n\"apiVersion\": \"policy\\/v1beta1\"}";
    for annotation in [applied(OLD, "PodDisruptionBudget"), reordered.to_owned()] {
        let mut world = world_at(24, "");
        world.put(&pdb("shop/web", &[("velero", NEW, LATER)]).with(APPLIED, annotation));
        world.wait(2.0);
        let finding = world.expect(&[&line("warning", 1)]);
        world.pin_text("last-applied");
        assert!(finding.actors.is_empty() && finding.evidence[0].at.is_none());
        assert!(
            !world.in_sweep(|sweep| format!("{:?}", sweep.context.cluster)).contains("hunter2")
        );
    }
}

#[test]
fn a_record_is_a_warning_only_if_it_blocks_the_target() {
    for (server, config, severity, blocks) in [
        (22, "", "info", true),
        (22, "targetVersion: 1.26", "warning", true),
        (25, "", "info", false),
        (30, "targetVersion: 1.31", "info", false),
    ] {
        let mut world = world_at(server, config);
        world.put(&pdb("shop/web", &[("helm", OLD, EARLIER)]));
        world.wait(2.0);
        assert_eq!(world.expect(&[&line(severity, 1)]).blocks_release.is_some(), blocks);
    }
}

#[test]
fn each_manager_namespace_and_team_has_its_own_finding_and_is_counted_beyond_the_cap() {
    let mut world = world_at(22, "{teamLabels: {team: owner}, limits: {findingsPerCheck: 2}}");
    let by = |address, manager| pdb(address, &[(manager, OLD, EARLIER)]);
    world.put(&object("v1", "Namespace", "shop").with("/metadata/labels/owner", "retail"));
    world.put(&by("shop/a", "helm"));
    world.put(&by("shop/b", "flux"));
    world.put(&by("shop/c", "helm").with("/metadata/labels/owner", "search"));
    world.put(&by("shop/d", "helm").with("/metadata/annotations/plumbline~1ignore", "removed-api"));
    world.put(&by("bank/a", "helm"));
    world.wait(2.0);
    let snapshot = world.snapshot();
    let uses = snapshot.api_uses.iter().map(|((blocked, group), count)| {
        format!("{} {} {:?} {count}", blocked.release, group.namespace, group.labels.get("team"))
    });
    assert_eq!(
        uses.collect::<Vec<_>>(),
        ["1.25 bank None 1", "1.25 shop Some(\"retail\") 2", "1.25 shop Some(\"search\") 1"]
    );
    assert_eq!(snapshot.ignored.len(), 1);
}

#[test]
fn the_servers_metric_adds_no_unknown_client_beside_a_manager() {
    let mut world = world_at(24, "");
    let web = world.put(&pdb("shop/web", &[("helm", OLD, EARLIER)]));
    let (api, by_verb) = (ApiName::parse(BUDGETS).unwrap(), vec![("watch".into(), 3)]);
    let count = ServerCount { api, removed_in: Release::v1(25), by_verb };
    world.apply(Observation::ServerCounts(vec![count]));
    world.wait(2.0);
    says(&world.expect(&[&line("warning", 1)]).cause, &["3 requests (watch)", "unnamed callers"]);
    world.delete(&web);
    world.wait(2.0);
    says(
        &world.expect(&[&format!("warning next-release {BUDGETS} ×3")]).summary,
        &["unknown client"],
    );
}

#[test]
fn a_caller_and_its_own_record_are_one_finding() {
    for (agent, verb, manager, is_recent, is_same) in [
        ("Helm/3.9", "create", "helm", true, true),
        ("kubectl/v1.24", "patch", "kubectl-client-side-apply", true, true),
        ("argocd-application-controller/v2", "patch", "argocd-controller", true, true),
        ("pdb-operator/v1", "watch", "pdb-operator", false, true),
        ("Helm/3.9", "create", "helm", false, false),
        ("autoscaler/v1", "watch", "helm", true, false),
    ] {
        let mut world = world_at(24, "");
        let at = if is_recent { world.stamp(0) } else { EARLIER.to_owned() };
        world.put(&pdb("shop/web", &[(manager, OLD, &at)]));
        call(&mut world, ROBOT, agent, BUDGETS, verb, false);
        world.wait(2.0);
        let caller = format!("warning next-release {BUDGETS} ×1");
        if !is_same {
            world.expect(&[&caller, &line("warning", 1)]);
            continue;
        }
        let finding = world.expect(&[&caller]);
        assert!(finding.concerns("shop") && finding.concerns("delivery"), "{finding:?}");
        let actors = Vec::from_iter(finding.actors.iter().map(|actor| actor.manager.as_deref()));
        assert_eq!(actors, [Some(manager)]);
        world.wait(86_402.0);
        world.expect(&[&line("warning", 1)]);
    }
}

#[test]
fn a_deprecated_version_of_a_crd_is_reported_from_records_calls_and_counts() {
    const WIDGETS: &str = "widgets.v1beta1.example.com";
    let mut world = world_at(34, "");
    world.put(&crd(&[("v1", "served storage stored"), ("v1beta1", "served")]));
    world.put(&written(widget("shop/old"), &[("operator", "example.com/v1beta1", EARLIER)]));
    world.put(&written(widget("shop/new"), &[("operator", "example.com/v1", EARLIER)]));
    world.put(&counts(WIDGETS, "", &[(14, "alice", 4)]));
    world.wait(2.0);
    world.expect(&[]);

    world.put(&crd(&[("v1", "served storage stored"), ("v1beta1", "served deprecated")]));
    call(&mut world, ROBOT, "app/1", WIDGETS, "list", false);
    world.wait(2.0);
    let lines = [4, 1, 1].map(|count| format!("info deprecated-version {WIDGETS} ×{count}"));
    world.expect(&lines.each_ref().map(String::as_str));
    world.pin_text("deprecated-version");
    assert!(world.snapshot().api_uses.is_empty());
}

#[test]
fn a_stored_version_is_reported_once_it_is_deprecated_or_not_served() {
    let current = ("v1", "served storage stored");
    for (versions, has_migration) in [
        (&[("v1beta1", "served stored"), current][..], None),
        (&[("v1beta1", "deprecated"), current], None),
        (&[("v1beta1", "stored"), current], Some(true)),
        (&[("v1beta1", "served deprecated stored"), current], Some(true)),
        (&[("v1beta1", "served deprecated storage stored"), ("v1", "served")], Some(false)),
    ] {
        let mut world = world_at(34, "");
        world.put(&crd(versions));
        world.wait(2.0);
        let Some(has_migration) = has_migration else {
            world.stays_quiet();
            continue;
        };
        let finding = world.expect(&["info stored-version widgets.example.com ×1"]);
        assert_eq!(finding.fix.command.as_ref().unwrap().contains("patch"), has_migration);
        if versions[0].1 == "stored" {
            world.pin_text("stored-version");
        }
    }
}

#[test]
fn a_flood_of_callers_is_counted_and_leaves_the_most_urgent() {
    use crate::activity::limits::{ApiCallers, Limit};
    const MAX_USES: usize = ApiCallers::ENTRIES;
    use crate::model::request::{Action, ApiCall, Caller, Request};

    let mut world = world_at(24, "");
    let flood = (0..MAX_USES).map(|serial| (format!("user-{serial}"), 26));
    for (user, minor) in [("urgent".to_owned(), 25)].into_iter().chain(flood) {
        let (api, at) = (ApiName::parse(BUDGETS).unwrap(), world.now().wall);
        let call = ApiCall {
            api,
            verb: "get".into(),
            removed_in: Some(Release::v1(minor)),
            unserved: false,
        };
        let caller = Caller { user: user.into(), ..Caller::default() };
        let request = Request {
            id: None,
            received: at,
            completed: at,
            caller,
            action: Action::CallApi(call),
        };
        world.apply(Observation::Request(Box::new(request)));
    }
    world.wait(0.5);
    let snapshot = world.snapshot();
    let reported: u64 = snapshot.tally.values().sum();
    assert_eq!(reported + snapshot.counters.dropped["api-callers"], MAX_USES as u64 + 1);
    let urgent = snapshot.api_uses.keys().filter(|(blocked, _)| blocked.release == Release::v1(25));
    assert_eq!(urgent.count(), 1);
}
