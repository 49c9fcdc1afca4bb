//! What one condition or one field of a status says, taken by itself.

use std::borrow::Cow;

use super::words::is_summary;
use crate::evidence::vocabulary::Words;
use crate::model::time::Wall;

#[derive(Default)]
pub struct Condition<'a> {
    pub kind: Cow<'a, str>,
    pub status: Cow<'a, str>,
    pub reason: Cow<'a, str>,
    pub message: Cow<'a, str>,
    pub severity: Cow<'a, str>,
    pub since: Option<Wall>,
    pub observed_generation: Option<i64>,
}

/// A string, or a number or flag as JSON writes it.
pub struct Field<'a> {
    pub key: Cow<'a, str>,
    pub value: Cow<'a, str>,
}

/// In the order in which they decide a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Signal {
    /// Halted on purpose, whatever else it says.
    Halted,
    Failed,
    Finished,
    /// A reason not to be ready that is no fault.
    Idle,
    /// A part reports a failure.
    PartFailed,
    /// A part may have failed. That counts only if the whole is not ready.
    PartInDoubt,
    Working,
    /// A condition such as Progressing, which many leave True once they are ready.
    Busy,
    Unready,
    /// A warning, or the failure of an earlier operation.
    Caution,
    PartUnready,
    Ready,
}

use Signal::*;

pub(super) fn of_condition(condition: &Condition) -> Option<Signal> {
    let Condition { kind, status, reason, message, severity, .. } = condition;
    let is = |value: &str| status.eq_ignore_ascii_case(value);
    if is("true") && is_summary(kind) && !kind.eq_ignore_ascii_case("Succeeded") {
        return Some(Ready);
    }
    let (of_type, of_reason) = (Words::of(kind), Words::of(reason));
    if is("true") || status.is_empty() {
        return of_true_condition(&of_type, &of_reason);
    }
    let is_good_if_true = of_type.ends_well();
    if !is_good_if_true && (is_bad_if_true(&of_type) || of_type.is_idle() || of_type.is_caution()) {
        return None;
    }
    let is_fault = of_reason.is_fault() || matches!(&**severity, "Error");
    let is_harmless = matches!(&**severity, "Info");
    let of_message = Words::of(message);
    let may_be_fault = !is_harmless && (of_reason.may_be_fault() || of_message.tells_of_error());
    if !is_summary(kind) {
        return match () {
            () if is_fault && kind.eq_ignore_ascii_case("Progressing") => Some(Failed),
            () if is_fault && !is_harmless => Some(PartFailed),
            () if of_type.has(&[&["quota "]]) => Some(Idle),
            () if !is_good_if_true || of_reason.is_idle() => None,
            () if may_be_fault => Some(PartInDoubt),
            () => (!of_type.has(&[&["active "]])).then_some(PartUnready),
        };
    }
    Some(match () {
        () if is_fault => Failed,
        () if of_reason.is_idle() || reason.is_empty() && of_message.is_idle() => Idle,
        () if of_reason.is_done() => Finished,
        () if may_be_fault => Failed,
        // Something that runs has not succeeded yet.
        () if !is("false") && of_type.is_done() && of_reason.is_good() => Ready,
        () if !is("false") || is_harmless || of_reason.is_under_way() => Working,
        () if of_message.begins_with_activity() => Working,
        () => Unready,
    })
}

fn is_bad_if_true(of_type: &Words) -> bool {
    of_type.is_fault() || of_type.has(&[&["terminal ", "recoverable "]]) || of_type.denies_good()
}

fn of_true_condition(of_type: &Words, of_reason: &Words) -> Option<Signal> {
    let is_single_word = of_type.each().count() == 1;
    Some(match () {
        () if is_single_word && of_type.is_done() && of_reason.is_fault() => Failed,
        () if is_single_word && of_type.is_done() => Finished,
        () if of_type.ends_well() || of_type.ends_in_ability() => return None,
        // What is blocked or denied may be what should be.
        () if !is_single_word && of_reason.tells_of_success() => return None,
        () if of_type.is_caution() => Caution,
        () if of_type.denies_good() && !of_reason.may_be_fault() && of_reason.is_under_way() => {
            Working
        }
        () if is_bad_if_true(of_type) => Failed,
        () if of_type.is_halted() => Halted,
        () if of_type.is_idle() => Idle,
        () if of_type.is_under_way() && !of_reason.is_good() && !of_reason.is_done() => Busy,
        () => return None,
    })
}

pub(super) fn of_field(Field { key, value }: &Field, is_run: bool) -> Option<Signal> {
    let is = |names: &[&str]| names.iter().any(|name| key.eq_ignore_ascii_case(name));
    let is_past = ["last", "previous"].iter().any(|start| key.starts_with(start));
    match &**value {
        "true" if is(&["paused", "suspended", "stopped"]) => Some(Halted),
        "true" if is(&["ready", "readyToUse", "healthy", "available", "valid"]) => Some(Ready),
        "false" if is(&["healthy", "valid"]) => Some(Unready),
        "false" if is(&["ready", "readyToUse", "available"]) => Some(PartUnready),
        _ if value.is_empty() || value.parse::<f64>().is_ok() => None,
        "true" | "false" => None,
        _ if holds_error(key) && value.eq_ignore_ascii_case("none") => None,
        _ if holds_error(key) => Some(if is_past { Caution } else { PartFailed }),
        _ if is(&PHASES) => of_phase(value, is_run),
        _ if names_phase(key) => match of_phase(value, is_run)? {
            Failed if is_past => Some(Caution),
            _ if is_past => None,
            Failed => Some(PartFailed),
            Halted => Some(Idle),
            Working | Unready => Some(PartUnready),
            Finished | Idle => None,
            other => Some(other),
        },
        _ => None,
    }
}

const PHASES: [&str; 5] = ["phase", "state", "status", "health", "result"];

/// Such as `updateStatus`.
fn names_phase(key: &str) -> bool {
    let end = |length: usize| key.len().checked_sub(length).and_then(|start| key.get(start..));
    !key.starts_with("desired")
        && PHASES.iter().any(|it| end(it.len()).is_some_and(|end| end.eq_ignore_ascii_case(it)))
}

/// Such as `errorMessage`, `failureReason` or `validationErrors`.
pub fn holds_error(key: &str) -> bool {
    ["rror", "ailure"].iter().any(|stem| key.contains(stem)) && {
        let words = Words::of(key);
        words.ends_with(&[
            "error ",
            "errors ",
            "failure ",
            "message ",
            "msg ",
            "reason ",
            "description ",
        ])
    }
}

fn of_phase(phase: &str, is_run: bool) -> Option<Signal> {
    let words = Words::of(phase);
    Some(match () {
        () if words.is_fault()
            || ["red", "down"].iter().any(|it| phase.eq_ignore_ascii_case(it)) =>
        {
            Failed
        }
        () if words.is_halted() => Halted,
        () if words.is_idle() => Idle,
        () if words.is_caution() => Caution,
        () if words.may_be_fault() => Failed,
        () if words.denies_good() && !words.is_under_way() => Unready,
        () if words.is_under_way() => Working,
        () if words.is_done() && (is_run || !words.is_good()) => Finished,
        () if words.is_good() => Ready,
        () => return None,
    })
}

/// Whether this part of a spec asks the controller to rest.
pub fn asks_to_rest(Field { key, value }: &Field) -> bool {
    let key = Words::of(key);
    let is_single_word = key.each().count() == 1;
    match &**value {
        "true" => {
            key.is_halted() && key.each().count() <= 2
                || is_single_word && key.has(&[&["stop ", "disabled ", "disable "]])
        }
        "false" => is_single_word && key.has(&[&["running ", "enabled ", "active ", "online "]]),
        "0" => is_single_word && key.has(&[&["replicas ", "instances "]]),
        _ => {
            let is_switch = key.ends_with(&["state ", "status ", "strategy "]);
            is_switch && (Words::of(value).is_idle() || value.eq_ignore_ascii_case("off"))
        }
    }
}
