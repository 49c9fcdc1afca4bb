pub mod grafana;
pub mod helm;
pub mod monitoring;
pub mod pod;

use std::process::Command;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::scenarios::{
    ConfigChurn, ForcedPod, LeakingChildren, ReleasedPods, RemovedApiUse, Scenario, crds,
};
use plumbline_lab::{Lab, Plumbline, Query, Scratch, Value, json};

use crate::support::BINARY;

pub fn lab_for_scenarios() -> Lab {
    Lab::builder().crds(crds()).start()
}

/// Gives the findings to expect.
pub fn stage_the_five_faults(lab: &Lab) -> [Query; 5] {
    [
        LeakingChildren::stage(lab, "descheduler").expected(),
        ForcedPod::stage(lab, "marketplace").expected(),
        ReleasedPods::stage(lab, "frontend").expected(),
        ConfigChurn::stage(lab, "controllers").expected(),
        RemovedApiUse::stage(lab, "autoscaler").expected(),
    ]
}

/// A dump of a 1.22 cluster, so that every removal lies beyond its target. Each write is a
/// namespace, its team, an apiVersion and a kind.
pub fn old_writes(writes: &[[&str; 4]]) -> Vec<Value> {
    let mut dump = vec![json!({"gitVersion": "v1.22.0"})];
    for [namespace, team, version, kind] in writes {
        let of_team = json!({"metadata": {"uid": namespace, "labels": {"owner": team}}});
        dump.push(objects::namespace(namespace).with(of_team));
        let write =
            json!({"manager": "helm", "apiVersion": version, "time": "2030-03-05T10:00:00Z"});
        let metadata = json!({"uid": format!("{namespace}-{kind}"), "managedFields": [write]});
        dump.push(
            objects::object(version, kind, namespace, "web").with(json!({"metadata": metadata})),
        );
    }
    dump
}

/// A Plumbline that needs no control plane. A namespace's team is its label `owner`.
pub fn serve_dump(folder: &Scratch, name: &str, dump: &[Value]) -> Plumbline {
    let lines: String = dump.iter().map(|object| format!("{object}\n")).collect();
    let mut command = Command::new(BINARY);
    command.args(["check", "--serve"]).arg(folder.write(&format!("{name}.json"), lines));
    Plumbline::with_command(command).config("teamLabels: {team: owner}").start()
}
