//! The words in which the API server refuses a write.

/// Of an admission webhook, and of a ValidatingAdmissionPolicy. The reason follows.
pub const DENIALS: [&str; 2] = ["denied the request", "denied request"];
pub const CALL_FAILED: &str = "failed calling webhook";
/// Of validation, of RBAC, and of a webhook that cannot be called.
const OTHER_REFUSALS: [&str; 5] =
    ["is invalid", "cannot update", "cannot patch", "cannot delete", CALL_FAILED];

/// Whether the same write would be refused again, as it would not be after a conflict.
pub fn is_lasting(message: &str) -> bool {
    DENIALS.iter().chain(&OTHER_REFUSALS).any(|words| message.contains(words))
}

/// Where the reason begins, which is free text and may say anything.
pub fn start_of_reason(message: &str) -> Option<usize> {
    let marks = DENIALS.iter().chain(&["Invalid value"]);
    marks.filter_map(|mark| Some(message.find(mark)? + mark.len())).min()
}
