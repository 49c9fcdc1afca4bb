//! A force delete waits in [`Watched`] or [`Logged`] until it is judged, then joins [`Incidents`].

mod forced;
mod incidents;
mod logged;
mod watched;

pub use forced::{Blame, Forced, Reason, Sign};
pub use incidents::{Incident, Incidents, Key};
pub use logged::{Candidate, Logged, may_prove_unwatched};
pub use watched::Watched;
