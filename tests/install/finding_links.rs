//! An alert's link, the morning after.

use plumbline_lab::scenarios::{ForcedPod, LeakingChildren, Scenario};
use plumbline_lab::{Plumbline, Response, Scratch, Signal, Value, free_port, json, wait_until};

use crate::install::support::monitoring::{Alertmanager, Prometheus, target};
use crate::support::{BINARY, LAB, text};

/// The page that the alert links to, and the same finding from the API.
fn follow(alert: &Value, plumbline: &Plumbline) -> (Response, Value) {
    let link = text(&alert["annotations"]["finding_url"]);
    let route = link.strip_prefix("http://localhost:9753").unwrap();
    let record = plumbline.get(&format!("/api/v1{route}"));
    assert_eq!(record.status, 200, "{link}: {}", record.text);
    let page = plumbline.get(route);
    assert!(page.text.contains(text(&alert["labels"]["name"])), "{link}: {}", page.text);
    (page, record.json())
}

#[test]
fn an_alert_links_to_its_finding_after_a_restart_and_after_the_fix() {
    let (lab, state, port) = (&*LAB, Scratch::new(), free_port());
    ["linked-leak", "linked-delete"].into_iter().for_each(|name| drop(lab.namespace(name)));
    let start = || {
        let builder = Plumbline::watch(BINARY).lab(lab).config("settle: 2s").port(port);
        builder.args(["-n", "linked-leak,linked-delete", "--state-dir"]).arg(state.path()).start()
    };
    let plumbline = start();
    let alertmanager = Alertmanager::start();
    let _prometheus = Prometheus::start(&[target(port, "a", json!({}))], Some(&alertmanager));
    let leak = LeakingChildren::stage(lab, "linked-leak");
    alertmanager.notifications(1);
    ForcedPod::stage(lab, "linked-delete");
    let alerts = alertmanager.notifications(2);
    let before = [0, 1].map(|index| follow(&alerts[index], &plumbline).1);
    assert_eq!(
        [&before[0]["check"], &before[1]["check"]],
        ["broken-owner-reference", "force-delete"]
    );

    plumbline.signal(Signal::KILL);
    plumbline.wait_for_exit();
    let plumbline = start();
    for (alert, before) in alerts.iter().zip(&before) {
        let after = follow(alert, &plumbline).1;
        assert!(after["state"] == "firing" && after["since"] == before["since"], "{after:#}");
    }
    plumbline.wait_for(&leak.expected());
    assert_eq!(follow(&alerts[0], &plumbline).0.status, 200);

    leak.mend(lab);
    wait_until("its end", || follow(&alerts[0], &plumbline).1["endedBecause"] == "fixed");
    let (page, record) = follow(&alerts[0], &plumbline);
    assert!(page.status == 200 && page.text.contains("operator.openshift.io/v1"), "{}", page.text);
    assert_eq!(record["since"], before[0]["since"]);
    let resolved = alertmanager.notifications(3).remove(2);
    assert_eq!(resolved["status"], "resolved");
    assert_eq!(follow(&resolved, &plumbline).1["id"], record["id"]);
}
