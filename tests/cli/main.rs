//! The one-shot commands, their reports and the page, used as people and CI systems use them.

mod agreement;
mod baseline;
mod check;
mod drain;
mod ephemeral;
mod formats;
mod live_page;
mod page;
mod run;
mod support;
mod tenants;
mod trace;
mod usage;
mod why;
