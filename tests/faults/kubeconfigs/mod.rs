//! Kubeconfigs, each tried with the real kubectl and with Plumbline on one real API server.

mod certificates;
mod files;
mod plugins;
mod proxies;

use std::process::{Command, Output};

use base64::prelude::{BASE64_STANDARD, Engine};
use plumbline_lab::objects::Object;
use plumbline_lab::*;

use crate::faults::rig::binary;
use crate::support::light_lab;

const CANARY: &str = "Zq7canaryXk9";

#[test]
fn what_kubectl_accepts_works_or_is_explained() {
    let folder = Scratch::new();
    let flags = certificates::prepare(&folder);
    let with_flag = |lab: LabBuilder, flag: &String| lab.flag(Component::ApiServer, flag);
    let lab = flags.iter().fold(light_lab(), with_flag).start();
    let mut trial = Trial { token: lab.token(&User::plumbline()), lab, folder, wrong: Vec::new() };
    trial.folder.write("ca.crt", trial.lab.authority().pem());
    files::cases(&mut trial);
    certificates::cases(&mut trial);
    proxies::cases(&mut trial);
    plugins::cases(&mut trial);
    assert!(trial.wrong.is_empty(), "{}", trial.wrong.join("\n"));
}

type Environment<'a> = &'a [(&'a str, &'a str)];

#[derive(Clone, Copy)]
enum Expect<'a> {
    BothWork,
    /// Plumbline's one line has these words.
    BothFail(&'a str),
    OnlyKubectlWorks(&'a str),
    OnlyPlumblineWorks,
}

struct Trial {
    lab: Lab,
    folder: Scratch,
    token: String,
    wrong: Vec<String>,
}

impl Trial {
    /// `cluster` is laid over the lab's address and CA.
    fn kubeconfig(&self, cluster: Value, user: Value) -> Value {
        let usual = json!({"server": self.lab.url(), "certificate-authority": "ca.crt"});
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "here", "user": "me"}}],
            "clusters": [{"name": "here", "cluster": usual.with(cluster)}],
            "users": [{"name": "me", "user": user}],
        })
    }

    fn with_cluster(&mut self, case: &str, cluster: Value, env: Environment, expect: Expect) {
        let kubeconfig = self.kubeconfig(cluster, json!({"token": self.token}));
        self.with_file(case, kubeconfig.to_string(), env, expect);
    }

    fn with_user(&mut self, case: &str, user: Value, expect: Expect) {
        self.with_file(case, self.kubeconfig(json!({}), user).to_string(), &[], expect);
    }

    fn with_file(&mut self, case: &str, file: impl AsRef<[u8]>, env: Environment, expect: Expect) {
        self.folder.write("config", file);
        let (kubectl_works, words) = match expect {
            Expect::BothWork => (true, None),
            Expect::BothFail(words) => (false, Some(words)),
            Expect::OnlyKubectlWorks(words) => (true, Some(words)),
            Expect::OnlyPlumblineWorks => (false, None),
        };
        // Both read `/apis`, which an anonymous user may not.
        let kubectl = self.run(Command::new(tool("kubectl")).args(["get", "--raw", "/apis"]), env);
        if kubectl.status.success() != kubectl_works {
            let said = String::from_utf8_lossy(&kubectl.stderr);
            self.wrong.push(format!("{case}: kubectl gave {}: {said}", kubectl.status));
        }
        self.try_plumbline(case, env, words);
    }

    /// For a kubeconfig with which kubectl would never end.
    fn refuses(&mut self, case: &str, kubeconfig: Value, words: &str) {
        self.folder.write("config", kubeconfig.to_string());
        self.try_plumbline(case, &[], Some(words));
    }

    /// `words` are those of the error that is expected, if one is.
    fn try_plumbline(&mut self, case: &str, env: Environment, words: Option<&str>) {
        let plumbline = self.run(Command::new(binary()).arg("rbac"), env);
        let log = String::from_utf8_lossy(&plumbline.stderr);
        let last_line = log.lines().last().unwrap_or_default();
        let is_right = match words {
            None => plumbline.status.success(),
            Some(words) => plumbline.status.code() == Some(2) && last_line.contains(words),
        };
        if !is_right || log.contains(CANARY) || log.contains(&self.token) {
            self.wrong.push(format!("{case}: Plumbline gave {}: {log}", plumbline.status));
        }
    }

    fn run(&self, command: &mut Command, env: Environment) -> Output {
        command.env_clear().current_dir("/").env("HOME", self.folder.path());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("PLUMBLINE_LOG", "trace");
        command.env("KUBECONFIG", self.folder.path().join("config"));
        command.envs(env.iter().copied()).output().unwrap()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap()
    }
}

fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}
