//! A request storm in words.

use strum::{IntoStaticStr, VariantNames};

use super::state::Repeats;
use crate::activity::Burst;
use crate::evidence::actor::Culprits;
use crate::finding::Severity;
use crate::finding::explanation::Explanation;
use crate::finding::fix::{Advice, kubectl};
use crate::finding::text::{Text, text};
use crate::model::request::Waste;
use crate::sweep::{Cause, Suspect};

const UNAUTHORIZED: u16 = 401;

#[derive(IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Reason {
    ListLoop,
    WatchLoop,
    Refused,
}

pub struct Storm<'s> {
    /// Those of the client that began first.
    pub repeats: &'s Repeats,
    /// Of all of them.
    pub burst: Burst,
    /// How many of the account's pods, or of one pod's namespaces and selectors, take part.
    pub clients: usize,
    /// A person runs a tool such as kubectl in a loop, and stops when they have seen enough.
    pub is_by_hand: bool,
    pub caller: Culprits,
}

impl Cause for Storm<'_> {
    type Reason = Reason;

    fn reason(&self) -> Reason {
        match self.repeats.waste {
            Waste::WholeList => Reason::ListLoop,
            Waste::ShortWatch => Reason::WatchLoop,
            Waste::Refused => Reason::Refused,
        }
    }

    fn explain(&self, suspect: &Suspect) -> Explanation {
        let Repeats { waste, caller, namespace, targets, code, is_from_one_version, .. } =
            self.repeats;
        let resource = targets.first().map(|(_, resource)| resource);
        let place = (!namespace.is_empty() && self.clients == 1)
            .then(|| text!(" in " {Text::namespace(namespace)}));
        let (did, short_cause, cause, advice) = match waste {
            Waste::WholeList => (
                text!("listed all " {resource} {place}),
                text!("lists " {resource} " over and over"),
                text!(
                    "asks for every one of them each time, as a client does that polls or reads past its cache."
                ),
                "Have it watch the resource, through an informer or its cache. Until then, make it poll less often, or select only what it needs.",
            ),
            Waste::ShortWatch if *is_from_one_version => (
                text!("opened a watch on " {resource} {place}),
                text!("reopens a watch on " {resource} " from a stale version"),
                text!(
                    "asks for the same resourceVersion each time, and the watch ends at once, as one does whose version has expired."
                ),
                "Have it list again after a 410 Gone, and go on from that list's version. Restarting it ends this storm, and does not prevent the next.",
            ),
            Waste::ShortWatch => (
                text!("opened a watch on " {resource} {place}),
                text!("reopens a watch on " {resource}),
                text!("opens the next as soon as one ends, and each ends within two seconds."),
                "Read in its log why the watches end, such as a timeout, a proxy or an object that it cannot decode. Have it back off between tries.",
            ),
            Waste::Refused if *code == UNAUTHORIZED => (
                text!("was refused with 401"),
                text!("its credentials are refused"),
                text!(
                    "keeps sending credentials that the server does not accept, such as a token that has expired."
                ),
                "Renew its credentials, or stop it if it is left over. A client in a pod must read its token again from time to time.",
            ),
            Waste::Refused => (
                text!("was refused with 403"),
                text!("lacks a permission"),
                text!("may not " {Text::list(targets.iter().map(|(verb, resource)| text!({verb} " " {resource})))} ", and keeps trying."),
                "If it needs that, add it to its role. If not, switch that part of it off. Either way, have it back off.",
            ),
        };
        let (user, who) = match caller.user.as_str() {
            "" => {
                let agent = caller.agent.as_ref().map(|agent| text!(" that calls itself " {agent}));
                (text!("An unauthenticated client"), Some(text!("A client" {agent})))
            }
            user => (Text::user(user), self.caller.names()),
        };
        let others = (self.clients > 1)
            .then(|| text!(" The count is of " {self.clients} " such loops of this account."));
        let workload = suspect.related.last().map(|related| &related.object);
        let logs = workload.map(|it| {
            kubectl(
                &it.namespace,
                &["logs", &format!("{}/{}", it.kind.to_lowercase(), it.name), "--tail=50"],
            )
        });
        Explanation {
            severity: if self.is_by_hand { Severity::Info } else { Severity::Warning },
            summary: text!({user} " " {did} " " {self.burst} "."),
            cause: text!({who} " " {cause} {others}),
            short_cause,
            fix: logs.map_or(Advice::without_command(advice), |logs| Advice::look(advice, logs)),
            actors: self.caller.actors(),
            ..Explanation::default()
        }
    }
}
