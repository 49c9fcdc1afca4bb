//! Decides from repeated probes whether a cluster has gone, and whether that was its deletion.

use std::time::{Duration, Instant};

use crate::cli::run::baseline::MAX_TOLERATED_OUTAGE;
use crate::sources::cluster::Presence;

/// One failure may be one connection's.
const FAILURES_FOR_GONE: u32 = 2;

/// What else is known when a probe returns.
#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub context_removed: Option<Instant>,
    pub command_ended: Option<Instant>,
    /// When the newest of all the clusters arrived.
    pub latest_arrival: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gone {
    pub last_answer: Instant,
    pub context_removed: Option<Instant>,
    /// Another cluster answers at its address.
    pub is_replaced: bool,
    /// How long it had been silent before anything showed that it was being deleted, and the error.
    pub outage: Option<(Duration, String)>,
}

pub struct DeletionDetector {
    uid: Option<String>,
    last_answer: Instant,
    failures: u32,
}

impl DeletionDetector {
    pub fn new(uid: Option<String>, answered: Instant) -> Self {
        Self { uid, last_answer: answered, failures: 0 }
    }

    pub fn note(&mut self, presence: Presence, hints: Hints, now: Instant) -> Option<Gone> {
        let Hints { context_removed, command_ended, latest_arrival } = hints;
        let last_answer = self.last_answer;
        let gone = Gone { last_answer, context_removed, is_replaced: false, outage: None };
        let (cause, ended) = match presence {
            Presence::Answers(kube_system) => {
                let uid = kube_system.map(|kube_system| kube_system.uid);
                if self.uid.is_some() && uid.is_some() && uid != self.uid {
                    return Some(Gone { is_replaced: true, ..gone });
                }
                *self = Self::new(uid.or(self.uid.take()), now);
                return None;
            }
            Presence::Absent(cause) => (cause, context_removed.or(command_ended)),
            // A server that is still there, and still named, is in trouble and not deleted.
            Presence::Fails(cause) => (cause, context_removed),
        };
        self.failures += 1;
        let silence = ended.filter(|_| self.failures >= FAILURES_FOR_GONE)? - last_answer;
        let has_successor = latest_arrival.is_some_and(|arrival| arrival > last_answer);
        let outage = (silence > MAX_TOLERATED_OUTAGE && !has_successor).then_some((silence, cause));
        Some(Gone { outage, ..gone })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::cluster::KubeSystem;

    fn answers(uid: &str) -> Presence {
        Presence::Answers(Some(KubeSystem { uid: uid.into(), created: Default::default() }))
    }

    /// After an answer at 100 s and then these probes. The hints are in seconds, and 0 for none.
    fn verdict(probes: &[Presence], [removed, ended, arrival]: [u64; 3]) -> &'static str {
        let start = Instant::now();
        let at = |second| (second > 0).then(|| start + Duration::from_secs(second));
        let hints = Hints {
            context_removed: at(removed),
            command_ended: at(ended),
            latest_arrival: at(arrival),
        };
        let mut detector = DeletionDetector::new(Some("first".into()), at(100).unwrap());
        match probes.iter().find_map(|probe| detector.note(probe.clone(), hints, at(100).unwrap()))
        {
            None => "there",
            Some(Gone { is_replaced: true, .. }) => "replaced",
            Some(Gone { outage: Some(_), .. }) => "outage",
            Some(_) => "deleted",
        }
    }

    #[test]
    fn a_cluster_is_deleted_only_when_something_shows_that_it_was_meant_to_go() {
        let absent = [Presence::Absent("refused".into()), Presence::Absent("refused".into())];
        let failing = [Presence::Fails("500".into()), Presence::Fails("500".into())];
        assert_eq!(verdict(&absent, [0, 0, 1]), "there");
        assert_eq!(verdict(&absent, [99, 0, 1]), "deleted");
        assert_eq!(verdict(&absent, [105, 900, 1]), "deleted");
        assert_eq!(verdict(&absent, [0, 110, 1]), "deleted");
        assert_eq!(verdict(&absent, [0, 900, 160]), "deleted");
        assert_eq!(verdict(&absent, [200, 0, 1]), "outage");
        assert_eq!(verdict(&absent, [0, 200, 1]), "outage");
        assert_eq!(verdict(&failing, [0, 110, 1]), "there");
        assert_eq!(verdict(&failing, [99, 0, 1]), "deleted");
    }

    #[test]
    fn a_cluster_that_answers_is_there_unless_it_is_another() {
        let absent = Presence::Absent("refused".into());
        assert_eq!(verdict(&[absent.clone(), answers("first"), absent], [99, 110, 1]), "there");
        assert_eq!(verdict(&[Presence::Answers(None), answers("second")], [0, 0, 1]), "replaced");
    }
}
