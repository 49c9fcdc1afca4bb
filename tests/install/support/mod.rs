pub mod helm;
pub mod monitoring;
pub mod pod;

use std::path::{Path, PathBuf};
use std::process::Command;

use plumbline_lab::scenarios::{
    ConfigChurn, ForcedPod, LeakingChildren, ReleasedPods, RemovedApiUse, Scenario, crds,
};
use plumbline_lab::{Lab, Query, Value};

pub const BINARY: &str = env!("CARGO_BIN_EXE_plumbline");

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> String {
    std::fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// The standard output of a success, or everything that a failure wrote.
pub fn try_run(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(stdout + &String::from_utf8_lossy(&output.stderr))
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    match try_run(command) {
        Ok(output) => output,
        Err(output) => panic!("{command:?} failed:\n{output}"),
    }
}

/// The items of a JSON array, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().expect("not a string")
}

pub fn lab_for_scenarios() -> Lab {
    Lab::builder().crds(crds()).start()
}

/// Gives the findings to expect.
pub fn stage_the_five_faults(lab: &Lab) -> [Query; 5] {
    [
        LeakingChildren::stage(lab, "descheduler").expected(),
        ForcedPod::stage(lab, "marketplace").expected(),
        ReleasedPods::stage(lab, "frontend").expected(),
        ConfigChurn::stage(lab, "controllers").expected(),
        RemovedApiUse::stage(lab, "autoscaler").expected(),
    ]
}
