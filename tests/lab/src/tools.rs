//! Finds the programs that `scripts/tools` provides.

use std::env;
use std::path::PathBuf;

/// The same folder as in `scripts/tools`.
fn cache() -> PathBuf {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    variable("PLUMBLINE_TOOLS").unwrap_or_else(|| {
        let home = || variable("HOME").unwrap_or_default().join(".cache");
        variable("XDG_CACHE_HOME").unwrap_or_else(home).join("plumbline/tools")
    })
}

/// The program that `scripts/tools` chose, else the one on `PATH`. Panics, saying what to run, if there is none.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let chosen = cache().join("bin");
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = std::iter::once(chosen.clone()).chain(env::split_paths(&path));
    match folders.map(|folder| folder.join(name)).find(|program| program.is_file()) {
        Some(program) => program,
        None => panic!(
            "{name} is neither in {} nor on PATH: run `scripts/tools all` to install it",
            chosen.display()
        ),
    }
}
