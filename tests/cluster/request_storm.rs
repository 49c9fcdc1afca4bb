//! Clients that list, watch or are refused without a pause, and `plumbline top`.

use crate::cluster::cases::*;
use crate::support::{Finish, items, plumbline, plumbline_on};

#[test]
fn request_storms_name_their_callers() {
    SHARED.run(rows![
        a_list_loop,
        a_watch_from_an_expired_version,
        a_client_without_a_role,
        top_ranks_writers
    ]);
}

/// Sends the request until it is found, and gives the case's lines of the audit log as a file.
fn storm(case: &Case, user: &User, reason: &str, path: &str) -> std::path::PathBuf {
    let client = case.lab.client(user).with_agent("poller");
    let storm = case.finding("request-storm", reason).severity("warning").actor("user", &user.name);
    (0..130).for_each(|_| drop(client.request("GET", path, None)));
    case.expect_only(&storm);
    let log = std::fs::read_to_string(case.lab.audit_log()).unwrap();
    let own =
        log.split_inclusive('\n').filter(|line| line.contains(&case.ns) && line.ends_with('\n'));
    let file = case.lab.folder().write(&format!("{}.log", case.ns), own.collect::<String>());
    let saved = plumbline(&["check", "-o", "json"]).arg(&file).exits(1).findings();
    assert!(matches!(&saved[..], [finding] if storm.matches(finding)), "{saved:?}");
    file
}

fn a_list_loop(case: &Case) {
    let user = User::service_account(&case.ns, "poller");
    let log = storm(case, &user, "list-loop", &format!("/api/v1/namespaces/{}/pods", case.ns));
    let ranking = plumbline(&["top", "-o", "json"]).arg(&log).exits(0).json();
    let first = &ranking["rows"][0];
    let row = ["user", "program", "verb", "resource", "count"].map(|field| first[field].clone());
    assert_eq!(json!(row), json!([user.name, "poller", "list", "pods", 130]));
    let table = plumbline(&["top", "--limit", "1"]).arg(&log).exits(0);
    table.says(&["REQUESTS PER SECOND REFUSED", &format!("0 list pods {} (poller)", user.name)]);
}

fn a_watch_from_an_expired_version(case: &Case) {
    // The cache of a built-in resource can be as old as the first version. That of a CRD cannot.
    create_widget(case, "first");
    let path = format!(
        "/apis/parts.example.com/v1/namespaces/{}/widgets?watch=true&resourceVersion=1",
        case.ns
    );
    storm(case, &User::service_account(&case.ns, "watcher"), "watch-loop", &path);
}

fn a_client_without_a_role(case: &Case) {
    let user = User::service_account(&case.ns, "stranger").unprivileged();
    storm(case, &user, "refused", &format!("/api/v1/namespaces/{}/secrets", case.ns));
}

fn top_ranks_writers(case: &Case) {
    let (settings, writer) =
        (case.create(objects::config_map(&case.ns, "settings")), case.writer("stamper"));
    let mut top = plumbline_on(&case.lab, &["top", "-n", &case.ns, "--for", "3s", "-o", "json"]);
    let ranking = std::thread::scope(|scope| {
        let ranking = scope.spawn(|| top.output().unwrap());
        for round in (0..).take_while(|_| !ranking.is_finished()) {
            writer.patch(&settings, json!({"data": {"round": round.to_string()}}));
            std::thread::sleep(std::time::Duration::from_millis(600));
        }
        serde_json::from_slice::<Value>(&ranking.join().unwrap().stdout).unwrap()
    });
    let [row] = items(&ranking["rows"]) else { panic!("{ranking:#}") };
    assert_eq!((&row["manager"], &row["resource"]), (&json!("stamper"), &json!("configmaps")));
    assert!((1..=8).contains(&row["count"].as_u64().unwrap()), "{ranking:#}");
}
