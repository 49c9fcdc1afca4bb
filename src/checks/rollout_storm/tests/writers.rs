//! Who is named, and the storms that only their writers or pods give away.

use super::*;

fn users(finding: &crate::finding::Finding) -> Vec<&str> {
    let users = finding.actors.iter().filter_map(|actor| actor.user.as_deref());
    users.map(|user| user.trim_start_matches("system:serviceaccount:a:")).collect()
}

#[test]
fn a_reordering_is_laid_to_the_one_account_that_fits_or_to_nobody() {
    let cases: [(&[&str], &[&str]); 3] =
        [(&[], &[]), (&["sorter"], &["sorter"]), (&["sorter", "annotator"], &[])];
    for (accounts, expected) in cases {
        let mut world = World::new();
        for step in 0..7 {
            let order = if step % 2 == 0 { ["A", "B"] } else { ["B", "A"] };
            let variables = order.map(|name| json!({"name": name, "value": "x"}));
            let web =
                written_by(&workload("Deployment", "a/web").with(ENV, json!(variables)), "helm");
            accounts.iter().for_each(|account| audit(&mut world, account, &web, ""));
            audit(&mut world, "deployment-controller", &web, "status");
            audit(&mut world, "autoscaler", &web, "scale");
            audit(&mut world, "neighbour", &workload("Deployment", "a/other"), "");
            if step == 3 {
                audit(&mut world, "passer-by", &web, "");
            }
            roll(&mut world, [web]);
        }
        let finding = world.expect(&["warning reordering web ×6"]);
        assert_eq!(users(&finding), expected);
        assert_eq!(finding.actors.len(), expected.len());
        assert!(!format!("{finding:?}").contains("helm"));
        let audited = finding.evidence.iter().filter(|one| one.source == EvidenceSource::Audit);
        assert_eq!(audited.count(), expected.len());
    }
}

#[test]
fn config_churn_has_the_account_of_each_part() {
    let mut world = World::new();
    for version in 100..106 {
        edit_config(&mut world, version);
        let web = stamped(&workload("Deployment", "a/web"), &version.to_string());
        audit(&mut world, "editor", &config_map("a/shared"), "");
        audit(&mut world, "operator", &web, "");
        roll(&mut world, [web]);
    }
    let finding = world.expect(&["warning config-churn web ×5"]);
    assert_eq!(users(&finding), ["operator", "editor"]);
    let [rolls, edits] = [&finding.actors[0], &finding.actors[1]];
    assert_eq!(rolls.manager.as_deref(), Some("operator"));
    assert_eq!(edits.action.as_deref(), Some("changed ConfigMap a/shared"));
}

#[test]
fn a_scale_to_zero_is_a_fight_only_if_the_way_up_is_a_write_to_the_object() {
    let at_zero = scaled(0, "helm", "").managed_by("helm", owns_template(json!({})));
    let mut world = World::new();
    roll(&mut world, [scaled(2, "keda", "scale"), at_zero.clone()].into_iter().cycle().take(20));
    world.stays_quiet();

    for _ in 0..4 {
        audit(&mut world, "gitops", &at_zero, "");
        roll(&mut world, [scaled(2, "gitops", "")]);
        audit(&mut world, "keda", &at_zero, "scale");
        roll(&mut world, [at_zero.clone()]);
    }
    let finding = world.expect(&["warning replica-fight web ×8"]);
    says(
        &finding.cause,
        &["a client of /scale, as system:serviceaccount:a:keda,", "to 0", "gitops"],
    );
    assert_eq!(users(&finding), ["keda", "gitops"]);
}

fn on_delete(version: u32) -> Obj {
    let db = workload("StatefulSet", "a/db").with("/spec/updateStrategy/type", "OnDelete");
    stamped(&db, &version.to_string())
}

fn replace_pod(world: &mut World, pod: &Obj) -> Obj {
    world.delete(pod);
    let pod = world.put(&pod.recreated());
    world.wait(20.0);
    pod
}

#[test]
fn under_on_delete_a_change_counts_once_its_pods_are_replaced() {
    for labeller in [Some("kapp"), Some("operator"), None] {
        let mut world = World::new();
        let db = world.put(&on_delete(0));
        let mut pod = world.put(&pod("a/db-0").owned_by(&db));
        for version in 1..=5 {
            if let Some(manager) = labeller {
                let write = json!([{"manager": manager, "time": world.stamp(0), "fieldsV1": {}}]);
                let labelled = on_delete(version - 1).with("/metadata/labels/app", "db");
                world.put(&labelled.with("/metadata/managedFields", write));
            }
            roll(&mut world, [on_delete(version)]);
            world.expect(&[]);
            pod = replace_pod(&mut world, &pod);
        }
        let finding = world.expect(&["warning template-churn db ×5"]);
        let is_blamed = finding.cause.contains("wrote its labels before 5 of the rollouts");
        assert_eq!(is_blamed, labeller == Some("kapp"), "{finding:?}");
    }
}

#[test]
fn under_on_delete_drafts_evictions_and_new_replicas_are_no_rollouts() {
    let mut world = World::new();
    let db = world.put(&on_delete(0));
    let mut first = world.put(&pod("a/db-0").owned_by(&db));
    for version in 1..=8 {
        roll(&mut world, [on_delete(version), pod(&format!("a/db-{version}")).owned_by(&db)]);
    }
    for _ in 0..8 {
        first = replace_pod(&mut world, &first);
        roll(&mut world, [on_delete(9), on_delete(8)]);
    }
    world.stays_quiet();
}

#[test]
fn one_variable_among_thousands_is_named_with_its_manager() {
    let version = |round: usize| {
        let value = |number| if number == 2999 { round } else { 0 }.to_string();
        let variables =
            (0..4000).map(|number| json!({"name": format!("V{number}"), "value": value(number)}));
        let owned = |numbers: Vec<usize>| {
            let steps = numbers.into_iter().map(|number| {
                (
                    format!(r#"k:{{"name":"V{number}"}}"#),
                    json!({".": {}, "f:name": {}, "f:value": {}}),
                )
            });
            let env = serde_json::Map::from_iter(steps);
            owns_template(
                json!({"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: {"f:env": env}}}}),
            )
        };
        let managers = json!([
            {"manager": "injector", "fieldsV1": owned(vec![2999])},
            {"manager": "helm", "fieldsV1": owned((0..4000).filter(|number| *number != 2999).collect())},
        ]);
        workload("Deployment", "a/web")
            .with(ENV, Vec::from_iter(variables))
            .with("/metadata/managedFields", managers)
    };
    let mut world = World::new();
    roll(&mut world, (0..7).map(version));
    let finding = world.expect(&["warning template-churn web ×6"]);
    says(&finding.cause, &["env[V2999].value, written by injector."]);
}

#[test]
fn a_change_under_an_endless_key_is_still_a_rollout() {
    let version = |round: usize| {
        let leaves =
            (0..200).map(|number| (number.to_string(), json!(if number == 7 { round } else { 0 })));
        let pointer = format!("/spec/template/spec/{}", "k".repeat(100_000));
        workload("Deployment", "a/web").with(&pointer, serde_json::Map::from_iter(leaves))
    };
    let mut world = World::new();
    roll(&mut world, (0..7).map(version));
    assert!(world.expect(&["warning template-churn web ×6"]).cause.len() < 1000);
}

#[test]
fn a_reordering_is_laid_to_the_one_manager_whose_time_moves() {
    for mut world in both_ways(World::new) {
        for step in 0..7 {
            let order = if step % 2 == 0 { ["A", "B"] } else { ["B", "A"] };
            let variables = order.map(|name| json!({"name": name, "value": "x"}));
            let web =
                written_by(&workload("Deployment", "a/web").with(ENV, json!(variables)), "applier")
                    .with("/metadata/managedFields/0/operation", "Apply")
                    .with("/metadata/managedFields/0/time", world.stamp(0));
            world.log("applier", WriteVerb::Patch, &web);
            roll(&mut world, [web]);
        }
        let finding = world.expect(&["warning reordering web ×6"]);
        assert_eq!(finding.actors.len(), 1, "{finding:#?}");
        assert_eq!(finding.actors[0].certainty.is_none(), world.is_audited);
        says(&finding.cause, &["applier"]);
        assert!(!finding.cause.contains("Only an audit log"), "{}", finding.cause);
    }
}

/// hashicorp/vault-secrets-operator 582.
#[test]
fn only_kubectls_own_key_means_kubectl_rollout_restart() {
    for (domain, manager, is_kubectl) in [
        ("kubectl.kubernetes.io", "kubectl-rollout", true),
        ("kubectl.kubernetes.io", "rotator", false),
        ("secrets.example.com", "rotator", false),
    ] {
        for mut world in both_ways(World::new) {
            for _ in 0..7 {
                let key = format!("/spec/template/metadata/annotations/{domain}~1restartedAt");
                let web = written_by(
                    &workload("Deployment", "a/web").with(&key, world.stamp(0)),
                    manager,
                );
                world.log(manager, WriteVerb::Patch, &web);
                roll(&mut world, [web]);
                world.wait(50.0);
            }
            let finding = world.expect(&["warning template-churn web ×6"]);
            assert_eq!(
                finding.fix.text.contains("kubectl rollout restart"),
                is_kubectl,
                "{finding:#?}"
            );
        }
    }
}

#[test]
fn an_image_fight_of_20_seconds_is_over_in_minutes() {
    for mut world in both_ways(World::new) {
        for (manager, image) in [("left", "app:1"), ("right", "app:2")].into_iter().cycle().take(20)
        {
            let web = written_by(&workload("Deployment", "a/web").with(IMAGE, image), manager);
            world.put(&web);
            world.log(manager, WriteVerb::Patch, &web);
            world.wait(1.0);
        }
        world.wait(300.0);
        world.expect(&["warning revert-fight web ×19"]);
        world.wait(310.0);
        world.expect(&[]);
    }
}
