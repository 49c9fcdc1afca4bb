//! Confirms a suspicion with the server before it becomes a finding, and again while it lasts.

use std::time::Duration;

use crate::evidence::reads::Reads;
use crate::model::time::Steady;
use crate::sweep::Proof;

const CONFIRM_EVERY: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confirmation {
    Confirmed,
    Awaited,
    Contradicted,
}

/// Asks for each proof only once the one before it holds: the child must be read after its owner
/// was found missing, or an adoption in between would go unseen.
pub fn confirm(proofs: &[Proof], due: Steady, now: Steady, reads: &mut Reads) -> Confirmation {
    for proof in proofs {
        let read = match proof {
            Proof::FreshDiscovery if reads.discovered_since(due, now) => continue,
            Proof::FreshDiscovery => return Confirmation::Awaited,
            Proof::Absent(read, _) | Proof::Present(read, ..) => read,
        };
        let Some(answer) = reads.get(read, now) else { return Confirmation::Awaited };
        if !proof.is_borne_out_by(answer) {
            reads.contradicted(read, now);
            return Confirmation::Contradicted;
        }
    }
    Confirmation::Confirmed
}

/// All findings are confirmed again at the same moments, so that they share lists and sweeps.
pub fn next_round(now: Steady) -> Steady {
    let (start, every) = (Steady::default(), CONFIRM_EVERY.as_secs());
    start.plus(Duration::from_secs((now.since(start).as_secs() / every + 1) * every))
}
