//! The shell steps of the GitHub Action, as `action.yml` has them. GitHub's part is played here.

use std::collections::HashMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use plumbline_lab::{Scratch, User, Value, tool};

use crate::install::release::{ARCH, RELEASE, VERSION, orphan};
use crate::support::{BINARY, LAB, in_repository, items, read, text};

/// `gh release download TAG --repo URL --pattern A --pattern B`, from the folder `$ASSETS`.
const GH: &str =
    "#!/bin/sh\necho \"$3 $5\" >\"$RUNNER_TEMP/asked\"\ncp \"$ASSETS/$7\" \"$ASSETS/$9\" .\n";

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).unwrap()
}

struct Job {
    folder: Scratch,
    /// The values of expressions such as `inputs.command`.
    known: HashMap<String, String>,
    log: String,
}

impl Job {
    fn new(inputs: &[(&str, &str)]) -> Self {
        let mut known = HashMap::from([("github.action_repository".into(), "team/repo".into())]);
        for (name, input) in yaml("action.yml")["inputs"].as_object().unwrap() {
            let given = inputs.iter().find(|(given, _)| given == name).map(|(_, value)| *value);
            let value = given.or(input["default"].as_str()).unwrap_or_default();
            known.insert(format!("inputs.{name}"), value.to_owned());
        }
        let folder = Scratch::new();
        std::fs::set_permissions(folder.write("gh", GH), PermissionsExt::from_mode(0o755)).unwrap();
        Self { folder, known, log: String::new() }
    }

    fn evaluate(&self, expression: &str) -> &str {
        let choices = expression.trim_matches(['$', '{', '}', ' ']).split(" || ");
        let mut values = choices.filter_map(|name| self.known.get(name));
        values.find(|value| !value.is_empty()).map_or("", String::as_str)
    }

    /// Gives the step's exit code. A release's files come from `assets`.
    fn step(&mut self, id: &str, assets: &Path) -> i32 {
        let action = yaml("action.yml");
        let step = items(&action["runs"]["steps"]).iter().find(|step| step["id"] == id).unwrap();
        let (folder, outputs) = (self.folder.path(), self.folder.write("outputs", ""));
        let mut bash = Command::new(tool("bash"));
        bash.args(["-eo", "pipefail", "-c", text(&step["run"])]).current_dir(folder).env_clear();
        bash.env("PATH", format!("{}:/usr/bin:/bin", folder.display()))
            .env("ASSETS", assets)
            .env("HOME", folder)
            .env("KUBECTL", tool("kubectl"))
            .env("GITHUB_ACTION_PATH", in_repository(""))
            .env("GITHUB_OUTPUT", &outputs)
            .env("GITHUB_REPOSITORY", "user/operator")
            .env("GITHUB_SERVER_URL", "https://git.example")
            .env("GITHUB_STEP_SUMMARY", folder.join("summary"))
            .env("RUNNER_ARCH", if ARCH == "arm64" { "ARM64" } else { "X64" })
            .env("RUNNER_OS", "Linux")
            .env("RUNNER_TEMP", folder);
        for (name, expression) in step["env"].as_object().unwrap() {
            bash.env(name, self.evaluate(text(expression)));
        }
        let done = bash.output().unwrap();
        self.log += &String::from_utf8_lossy(&[done.stdout, done.stderr].concat());
        for line in std::fs::read_to_string(outputs).unwrap().lines() {
            let (name, value) = line.split_once('=').unwrap();
            self.known.insert(format!("steps.{id}.outputs.{name}"), value.to_owned());
        }
        done.status.code().unwrap()
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }
}

#[test]
fn the_action_downloads_its_release_fails_on_a_fault_and_writes_the_summary() {
    let command = format!(
        "mkdir .kube\ncp '{}' .kube/config\n\"$KUBECTL\" create --validate=false -f child.json",
        LAB.kubeconfig(&User::person("admin")).display()
    );
    let args = "-n action\n--settle 1s";
    let mut job = Job::new(&[("command", &command), ("ephemeral-cluster", "true"), ("args", args)]);
    job.folder.write("child.json", orphan("action").to_string());
    let codes = ["install", "run", "summary"].map(|id| job.step(id, RELEASE.path()));
    assert_eq!(codes, [0, 1, 0], "{}", job.log);
    assert_eq!(job.file("asked"), format!("v{VERSION} https://git.example/team/repo\n"));
    assert!(
        job.file("summary").contains("| `ConfigMap action/child` |"),
        "{}",
        job.file("summary")
    );
}

#[test]
fn an_archive_that_is_missing_or_altered_is_not_run() {
    let (mut job, assets) = (Job::new(&[]), Scratch::new());
    assert_eq!(job.step("install", assets.path()), 1);
    let archive = format!("plumbline-{VERSION}-linux-{ARCH}.tar.gz");
    assets.write(&archive, "altered");
    assets.write("SHA256SUMS", format!("{}  {archive}\n", "0".repeat(64)));
    assert_eq!(job.step("install", assets.path()), 1);
    assert!(
        job.log.contains("cannot download") && job.log.contains("does not match"),
        "{}",
        job.log
    );
    assert!(!job.known.contains_key("steps.install.outputs.binary"));
}

#[test]
fn inputs_stay_data_and_wrong_ones_are_named() {
    for (input, value, words) in [
        ("args", "--config '$(touch expanded) *.yaml'", "$(touch expanded) *.yaml"),
        ("args", "--config 'open", "has an open quote"),
        ("format", "`touch expanded`", "`touch expanded`"),
        ("report", "a\nbinary=other", "must be one line"),
        ("ephemeral-cluster", "yes", "must be true or false"),
        ("command", " ", "'command' is empty"),
    ] {
        let mut job = Job::new(&[(input, value), ("binary", BINARY), ("command", "touch ran")]);
        let codes = ["run", "summary"].map(|id| job.step(id, Path::new("")));
        assert!(codes == [2, 0] && job.log.contains(words), "{codes:?} {}", job.log);
        assert!(!["expanded", "ran"].iter().any(|name| job.folder.path().join(name).exists()));
    }
}

#[test]
fn no_expression_is_pasted_into_a_script() {
    let mut steps = items(&yaml("action.yml")["runs"]["steps"]).to_vec();
    for file in in_repository(".github/workflows").read_dir().unwrap() {
        let workflow = yaml(file.unwrap().path().to_str().unwrap());
        assert!(workflow["permissions"].is_object(), "{} has no permissions", workflow["name"]);
        let jobs = workflow["jobs"].as_object().unwrap().values();
        steps.extend(jobs.flat_map(|job| items(&job["steps"])).cloned());
    }
    let scripts: Vec<&str> = steps.iter().filter_map(|step| step["run"].as_str()).collect();
    assert!(scripts.len() > 10);
    assert_eq!(scripts.iter().find(|script| script.contains("${{")), None);
}
