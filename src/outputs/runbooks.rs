//! Every alert's runbook, built into the binary.

use crate::checks;

#[derive(Clone, Copy, Debug)]
pub struct Runbook {
    pub alert: &'static str,
    pub title: &'static str,
    pub markdown: &'static str,
}

const ABOUT_PLUMBLINE: &[Runbook] = &[
    Runbook {
        alert: "PlumblineBlind",
        title: "Plumbline cannot read everything that it should",
        markdown: include_str!("../../docs/runbooks/PlumblineBlind.md"),
    },
    Runbook {
        alert: "PlumblineDown",
        title: "Plumbline is not running, or is not scraped",
        markdown: include_str!("../../docs/runbooks/PlumblineDown.md"),
    },
    Runbook {
        alert: "PlumblineOutage",
        title: "The API server, or an API behind it, does not answer Plumbline",
        markdown: include_str!("../../docs/runbooks/PlumblineOutage.md"),
    },
    Runbook {
        alert: "PlumblineConfigInvalid",
        title: "Plumbline cannot load its changed config",
        markdown: include_str!("../../docs/runbooks/PlumblineConfigInvalid.md"),
    },
    Runbook {
        alert: "PlumblineHistoryIncomplete",
        title: "Plumbline cannot write all of its history",
        markdown: include_str!("../../docs/runbooks/PlumblineHistoryIncomplete.md"),
    },
];

pub fn all() -> impl Iterator<Item = Runbook> {
    let of_checks = checks::descriptors().into_iter();
    of_checks
        .map(|check| Runbook { alert: check.alert, title: check.title, markdown: check.runbook })
        .chain(ABOUT_PLUMBLINE.iter().copied())
}

pub fn of_alert(alert: &str) -> Option<Runbook> {
    all().find(|runbook| runbook.alert.eq_ignore_ascii_case(alert))
}
