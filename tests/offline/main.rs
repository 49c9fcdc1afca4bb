//! Dumps, audit logs and the intake routes, through the real binary.

mod api_callers;
mod archives;
mod audit_files;
mod bad_input;
mod intake;
mod kubectl;
mod layouts;
mod manifests;
mod odd_dumps;
mod proof;
mod rollouts;
mod samples;
mod shapes;
mod storms;
mod support;
mod who;
mod why;
