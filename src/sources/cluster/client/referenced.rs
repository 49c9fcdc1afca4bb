//! The certificates, keys and tokens that a kubeconfig embeds or points to.

use base64::engine::{GeneralPurpose, general_purpose::PAD_INDIFFERENT};
use base64::{Engine, alphabet};

use super::failure::ConnectError;
use super::kubeconfig::{Entry, Text};
use crate::files::{self, MAX_CREDENTIALS};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD_INDIFFERENT.with_decode_allow_trailing_bits(true));
/// Anything else in a path's field may be the key or token itself, put there by mistake.
const PLAIN_FILE_ENDINGS: [&str; 6] = [".crt", ".cert", ".key", ".pem", ".txt", "/token"];

/// The text of `FIELD-data`, or else of the file that `FIELD` names.
pub fn data_or_file<T>(
    entry: &Entry<T>,
    field: &str,
    data: &Text,
    path: &Text,
) -> Result<Option<String>, ConnectError> {
    let Some(data) = data.get() else {
        return path.get().map(|path| file(entry, field, path)).transpose();
    };
    let bytes = BASE64.decode(data.split_ascii_whitespace().collect::<String>());
    let bytes = bytes.map_err(|_| entry.error(&format!("{field}-data"), "is not base64"))?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

pub fn file<T>(entry: &Entry<T>, field: &str, path: &str) -> Result<String, ConnectError> {
    let resolved = entry.resolve(path);
    files::read_text(&resolved, MAX_CREDENTIALS).map_err(|error| {
        let is_plain = PLAIN_FILE_ENDINGS.iter().any(|ending| path.ends_with(ending))
            && !path.contains(char::is_control);
        let file =
            if is_plain { format!("a file, {},", resolved.display()) } else { "a file".to_owned() };
        entry.error(field, &format!("names {file} that cannot be read: {}", error.kind()))
    })
}
