use std::collections::BTreeSet;
use std::time::Duration;

use super::*;
use crate::activity::limits::{Limit, RecentWriteRequests};
use crate::checkpoint::Parts;
use crate::config::Config;
use crate::context::RunScope;
use crate::k8s::resources::{CONFIG_MAPS, DEPLOYMENTS, PODS};
use crate::model::cluster::Cluster;
use crate::model::time::Now;

#[derive(Default)]
struct Rig {
    log: RequestLog,
    counters: Counters,
    seconds: u64,
    config: Config,
}

impl Rig {
    fn now(&self) -> Now {
        let since_start = Duration::from_secs(self.seconds);
        Now::new(since_start, Wall::default() + since_start)
    }

    fn with<T>(&mut self, step: impl FnOnce(&mut RequestLog, &Context, &mut Counters) -> T) -> T {
        let (cluster, scope, now) = (&Cluster::default(), &RunScope::default(), self.now());
        let context =
            Context { cluster, config: &self.config, scope, sources: Default::default(), now };
        step(&mut self.log, &context, &mut self.counters)
    }

    fn send(&mut self, user: &str, write: WriteRequest) {
        let (at, caller) = (self.now().wall, Caller { user: user.into(), ..Caller::default() });
        let request =
            Request { id: None, received: at, completed: at, caller, action: Action::Write(write) };
        self.with(|log, context, counters| log.add(&request, context, counters));
    }

    fn end_full_sweep(&mut self) {
        self.with(|log, context, counters| log.end_sweep(true, context, counters));
    }

    /// Has `deployer` write `web` twice, and gives the times.
    fn roll_twice(&mut self) -> [Wall; 2] {
        [0, 20].map(|seconds| {
            self.seconds = seconds;
            self.send("deployer", write(WriteVerb::Patch, DEPLOYMENTS, "web"));
            self.now().wall
        })
    }

    fn who_rolled(&self, changes: [Wall; 2]) -> Vec<&str> {
        let accounts = self.log.writes.who(web(), false, changes, &BTreeSet::new());
        accounts.iter().map(|account| account.caller.user.as_str()).collect()
    }
}

fn web() -> u64 {
    address(DEPLOYMENTS, "a", "web")
}

fn write(verb: WriteVerb, resource: &str, name: &str) -> WriteRequest {
    WriteRequest {
        verb,
        resource: resource.into(),
        version: "v1".into(),
        subresource: "".into(),
        namespace: "a".into(),
        name: name.into(),
        code: 200,
        refusal: None,
        mutated_by: None,
        resource_version: None,
    }
}

#[test]
fn a_write_outlasts_a_flood_and_a_restart_for_as_long_as_a_check_asks_for_it() {
    let mut rig = Rig::default();
    let changes = rig.roll_twice();
    rig.log.writes.keep(web(), changes);
    rig.end_full_sweep();
    for serial in 0..2 * RecentWriteRequests::ENTRIES {
        rig.send("flood", write(WriteVerb::Update, CONFIG_MAPS, &serial.to_string()));
    }
    assert_eq!(rig.counters.dropped["workload-writes"], RecentWriteRequests::ENTRIES as u64);

    rig.seconds = 3600;
    let parts: Parts = rig.with(|log, context, _| {
        Saver::new(context.now).collect(context.now, |saver| log.save(saver, context))
    });
    rig.log = RequestLog::default();
    rig.with(|log, context, _| log.restore(&mut Restorer::new(&parts, context.now)));
    rig.log.writes.keep(web(), changes);
    rig.end_full_sweep();
    assert_eq!(rig.who_rolled(changes), ["deployer"]);
    rig.end_full_sweep();
    assert!(rig.who_rolled(changes).is_empty());
}

#[test]
fn a_write_that_fits_no_change_expires() {
    let mut rig = Rig::default();
    let changes = rig.roll_twice();
    for (seconds, expected) in [(100, 1), (200, 0)] {
        rig.seconds = seconds;
        rig.log.writes.keep(web(), [rig.now().wall]);
        rig.end_full_sweep();
        assert_eq!(rig.who_rolled(changes).len(), expected);
    }
}

#[test]
fn a_pods_deletion_was_begun_by_the_first_request_that_is_not_its_kubelets() {
    let mut rig = Rig::default();
    for user in ["system:node:a", "descheduler", "cleaner"] {
        rig.send(user, write(WriteVerb::Delete, PODS, "p"));
        rig.seconds += 1;
    }
    let who = |rig: &Rig| {
        let write = rig.log.writes.who_deleted_pod(address(PODS, "a", "p"), rig.now().wall)?;
        Some(write.caller.user.to_string())
    };
    assert_eq!(who(&rig).as_deref(), Some("descheduler"));
    rig.seconds = 60;
    assert_eq!(who(&rig), None);
}

#[test]
fn a_flood_of_refusals_with_one_timestamp_drops_a_quarter_and_counts_it() {
    let mut rig = Rig::default();
    for serial in 0..=RefusedWrites::ENTRIES {
        let refused = WriteRequest {
            code: 403,
            refusal: Some(Message::about(CONFIG_MAPS, "denied the request")),
            mutated_by: None,
            ..write(WriteVerb::Update, CONFIG_MAPS, &serial.to_string())
        };
        rig.send("controller", refused);
    }
    assert_eq!((rig.log.refusals.len(), rig.counters.dropped["refused-writes"]), (1501, 500));
}
