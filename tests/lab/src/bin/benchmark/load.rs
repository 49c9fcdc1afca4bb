//! What is done to the fleet while it is watched.

use plumbline_lab::objects::Object;
use plumbline_lab::{Fleet, Plumbline, User};
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub const UPDATES_PER_SECOND: u32 = 100;
/// Every pod of these apps is updated.
const CHURNING: Range<usize> = 0..50;
/// One pod of each is deleted by force.
pub const VICTIMS: Range<usize> = CHURNING.end..CHURNING.end + 200;
pub const REMOVED_UNSEEN: usize = VICTIMS.end;
/// All that an earlier run may have changed in a kept fleet.
pub const TOUCHED: Range<usize> = 0..REMOVED_UNSEEN + 1;

/// Turns pods unready and then ready again, so that every update changes what Plumbline keeps. Goes on while `more`
/// holds of the number made so far, and gives that number.
pub fn churn(fleet: &Fleet, more: impl Fn(u32) -> bool) -> u32 {
    let pods = CHURNING
        .flat_map(|app| (0..Fleet::PODS_PER_APP).map(move |replica| fleet.pod(app, replica)));
    let pods: Vec<_> = pods.collect();
    let updates =
        [false, true].into_iter().flat_map(|ready| pods.iter().map(move |pod| (pod, ready)));
    let pause = Duration::from_secs(1) / UPDATES_PER_SECOND;
    let mut made = 0;
    for (pod, ready) in updates.cycle() {
        if !more(made) {
            break;
        }
        let start = Instant::now();
        fleet.set_ready(pod, ready);
        sleep(pause.saturating_sub(start.elapsed()));
        made += 1;
    }
    made
}

/// For each force delete, the seconds from sending it until the report names the pod. Each follows the last one's
/// finding at once, which is the worst moment: a sweep has just been made.
pub fn force_deletes(fleet: &Fleet, plumbline: &Plumbline) -> Vec<f64> {
    let deployer = fleet.lab.client(&User::service_account("ci", "deployer"));
    let delays = VICTIMS.map(|app| {
        let pod = fleet.pod(app, 0);
        let start = Instant::now();
        deployer.force_delete(&pod);
        while !plumbline.get("/api/v1/findings").text.contains(pod.name()) {
            assert!(start.elapsed() < plumbline_lab::PATIENCE, "no finding for {}", pod.name());
            sleep(Duration::from_millis(20));
        }
        start.elapsed().as_secs_f64()
    });
    delays.collect()
}
