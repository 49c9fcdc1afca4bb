//! Across every output at once: nothing secret leaks, and the cluster's text stays text.

use std::process::{Command, Stdio};

use plumbline_lab::invariants::{absent_owner, with_broken_owner};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::*;

use crate::faults::rig::binary;
use crate::support::light_lab;

const NAMESPACE: &str = "exposed";
const CANARY: &str = "canary-7f3a9c";
/// [`CANARY`] as a Secret's data has it.
const CANARY_IN_BASE64: &str = "Y2FuYXJ5LTdmM2E5Yw";
/// What a controller says. It is shown unless messages are switched off.
const MESSAGE: &str = "controller-words-5be1";
const DENIAL: &str = "webhook denied the request: no IngressClass is called edge";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Quotes, markup and shell: what even a header or a field manager may hold.
const MARKUP: &str = r#"<img src=x onerror=alert(1)>]]>&amp;"'`touch a`$(touch b);touch c\"#;

/// With line breaks that forge a log line and a series, and terminal escapes.
fn hostile() -> String {
    format!("{MARKUP}\nforged_line 1\r\u{1b}[2J\u{7}\u{9b}\u{202e}")
}

struct Output {
    name: String,
    text: String,
}

/// Every route and the log of a daemon.
fn outputs_of(daemon: &Plumbline) -> Vec<Output> {
    let pages = daemon.findings().into_iter().flat_map(|finding| {
        ["/findings", "/api/v1/findings"].map(|route| format!("{route}/{}", finding.text("/id")))
    });
    let routes = ["/", "/metrics", "/api/v1/findings"].map(String::from).into_iter().chain(pages);
    let answers = routes.map(|route| Output { text: daemon.get(&route).text, name: route });
    answers.chain([Output { name: "log".into(), text: daemon.log() }]).collect()
}

/// Both streams of each one-shot command, at the most talkative level.
fn outputs_of_commands(lab: &Lab, config: &Value, subjects: &[&str]) -> Vec<Output> {
    let config = lab.folder().write("outputs.yaml", config.to_string());
    let audit = lab.audit_log().display().to_string();
    let checks = ["text", "json", "junit", "sarif", "markdown"]
        .map(|it| vec!["check", "-o", it, "--audit-log", &audit]);
    let whys = subjects.iter().map(|subject| vec!["why", subject, "-n", NAMESPACE]);
    let run = |arguments: Vec<&str>| {
        let mut command = Command::new(binary());
        command.args(&arguments).arg("--config").arg(&config).env("PLUMBLINE_LOG", "trace");
        command.arg("--kubeconfig").arg(lab.kubeconfig(&User::plumbline())).stdin(Stdio::null());
        let output = command.output().unwrap();
        assert!(matches!(output.status.code(), Some(0 | 1)), "{arguments:?}: {output:?}");
        let name = arguments[..3].join(" ");
        [(name.clone(), output.stdout), (name + " log", output.stderr)]
            .map(|(name, bytes)| Output { name, text: String::from_utf8(bytes).unwrap() })
    };
    checks.into_iter().chain(whys).flat_map(run).collect()
}

fn daemon(lab: &Lab, config: &Value, log_format: &str) -> Plumbline {
    let builder = Plumbline::watch(binary()).lab(lab).config(&config.to_string());
    let builder = builder.args(["--log-format", log_format]).env("PLUMBLINE_LOG", "trace");
    let builder = builder.arg("--state-dir").arg(lab.folder().path().join(log_format));
    builder.arg("--audit-log").arg(lab.audit_log()).start()
}

/// All that the daemon with this log format has stored.
fn state_of(lab: &Lab, log_format: &str) -> Output {
    let files = lab.folder().path().join(log_format).read_dir().unwrap();
    let bytes: Vec<u8> =
        files.flat_map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    let text = String::from_utf8_lossy(&bytes).into_owned();
    assert!(text.contains("BackupMissing"), "the history is not in its folder");
    Output { name: "the state folder".into(), text }
}

/// Stuck deletions, with the canary wherever an investigation reads and must keep nothing.
fn stage_suspects_that_are_read_whole(lab: &Lab) {
    let admin = lab.admin();
    let content = json!({"password": CANARY});
    let held = |api_version, kind, name, field: &str| {
        let object = objects::object(api_version, kind, NAMESPACE, name)
            .with(json!({field: content, "metadata": {"annotations": content, "labels": content}}));
        let object = admin.create(object.with_finalizer("example.com/hold"));
        admin.delete(&object);
        object
    };
    held("v1", "Secret", "held-secret", "stringData");
    held("v1", "ConfigMap", "held-config", "data");
    let vault = held("example.com/v1", "Vault", "vault", "spec");
    let message = format!(
        "{MESSAGE}: {DENIAL}; dial postgres://app:{CANARY}@db with Bearer {CANARY}; \
         spec.password: Invalid value: \"{CANARY}\""
    );
    let blocked = json!({
        "type": "Ready", "status": "False", "reason": "BackupMissing", "message": message,
        "lastTransitionTime": objects::now(), "token": CANARY,
    });
    admin.patch_status(&vault, json!({"conditions": [blocked], "connection": content}));
    let too_long = format!(
        r#"{MESSAGE} DB_PASSWORD={CANARY} in {{"stringData":{{"url":"{CANARY}"}}}} {} {CANARY}"#,
        "x".repeat(500)
    );
    admin.create(
        objects::event(&vault, "failed", "BackupFailed", "vault-operator")
            .with(json!({"message": too_long})),
    );
}

/// A policy keeps a controller from removing its finalizer, and the audit log has the reason.
fn stage_refusal_that_quotes_the_object(lab: &Lab) {
    let admin = lab.admin();
    let guarded = objects::config_map(NAMESPACE, "guarded").with(json!({"data": {"word": CANARY}}));
    let controller = lab.admin().with_agent("hold-controller/v1");
    let guarded = controller.create(guarded.with_finalizer("example.com/guard"));
    admin.delete(&guarded);
    let policy = |kind| objects::object("admissionregistration.k8s.io/v1", kind, "", "lengths");
    let updates = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"], "resourceNames": ["guarded"]});
    let complaint = "'password ' + object.data.word + ' is too short'";
    admin.create(policy("ValidatingAdmissionPolicy").with(json!({"spec": {
        "matchConstraints": {"resourceRules": [updates]},
        "validations": [{"expression": "false", "messageExpression": complaint}],
    }})));
    let binding = json!({"spec": {"policyName": "lengths", "validationActions": ["Deny"]}});
    admin.create(policy("ValidatingAdmissionPolicyBinding").with(binding));
    let answer = || controller.request("PATCH", &guarded.path(), Some(&json!({}))).text;
    wait_until("the policy", || answer().contains("is too short"));
}

#[test]
fn a_canary_appears_in_no_output_whether_secrets_are_watched_or_not() {
    let vaults = objects::crd("example.com", "Vault", &["v1"]);
    let lab = light_lab().audit(AuditLevel::RequestResponse).crds([vaults]).start();
    let configs = [false, true].map(|is_on| {
        json!({"settle": "1s", "stuckAfter": "1s", "resources": {"watchSecrets": is_on}, "evidence": {"messages": !is_on}})
    });
    let daemons = [daemon(&lab, &configs[0], "text"), daemon(&lab, &configs[1], "json")];
    let (admin, gone) = (lab.admin(), absent_owner(NAMESPACE, "gone"));
    lab.namespace(NAMESPACE);

    // Each carrier of the canary is itself the object of a finding.
    let applied =
        json!({"metadata": {"annotations": {LAST_APPLIED: json!({"data": CANARY}).to_string()}}});
    let secret = json!({"kind": "Secret", "data": null, "stringData": {"password": CANARY}});
    admin.create(
        with_broken_owner("secret", &absent_owner(NAMESPACE, "lost"))
            .with(secret)
            .with(applied.clone()),
    );
    admin.create(
        with_broken_owner("config", &gone)
            .with(json!({"data": {"password": CANARY}}))
            .with(applied.clone()),
    );
    let containers = |round: usize| {
        let value = format!("{CANARY}-{round}");
        let env = json!([{"name": "PASSWORD", "value": value}]);
        json!({"containers": [{"name": "app", "image": objects::IMAGE, "env": env, "args": [value], "command": [value]}]})
    };
    let web = admin.create(
        objects::deployment(NAMESPACE, "web", 1).with_pod_spec(containers(0)).with(applied.clone()),
    );
    for round in 1..=6 {
        let annotated = json!({"spec": {"template": {"metadata": {"annotations": {"token": format!("{CANARY}-{round}")}}}}});
        admin.patch(&web, annotated.with_pod_spec(containers(round)));
    }
    let pod =
        lab.run_pod(objects::pod(NAMESPACE, "victim").with_pod_spec(containers(0)).with(applied));
    admin.force_delete(&pod);
    stage_suspects_that_are_read_whole(&lab);
    stage_refusal_that_quotes_the_object(&lab);
    // A record that was cut off, which a parser might quote in its complaint.
    let broken = format!("{{\"kind\":\"Event\",\"verb\":\"delete\",\"requestObject\":\"{CANARY}\n");
    let mut log = std::fs::File::options().append(true).open(lab.audit_log()).unwrap();
    std::io::Write::write_all(&mut log, broken.as_bytes()).unwrap();
    assert!(std::fs::read_to_string(lab.audit_log()).unwrap().contains(CANARY_IN_BASE64));

    daemons[1].wait_for(&Query::default().name("secret"));
    for daemon in &daemons {
        daemon.wait_for(&Query::check("orphaned-child").name("config"));
        daemon.wait_for(&Query::check("rollout-storm").name("web"));
        daemon.wait_for(&Query::check("force-delete").actor("user", "admin"));
        daemon.wait_for(&Query::check("stuck-deletion").name("held-config"));
        let vault = Query::check("stuck-deletion").name("vault");
        wait_until("its evidence", || {
            let finding = daemon.wait_for(&vault).to_string();
            finding.contains("BackupMissing") && finding.contains("BackupFailed")
        });
    }
    daemons[1].wait_for(&Query::check("stuck-deletion").name("held-secret"));
    wait_until("the refusal", || daemons[0].report().to_string().contains("denied request"));
    let mut outputs = outputs_of(&daemons[0]);
    outputs.extend(outputs_of_commands(&lab, &configs[0], &["deployment/web", "vault/vault"]));
    for name in ["/api/v1/findings", "check -o text", "why vault/vault -n"] {
        let output = outputs.iter().find(|output| output.name == name).unwrap();
        assert!(output.text.contains(MESSAGE), "{name} does not quote the controller");
    }
    let report = daemons[0].report().to_string();
    for kept in [DENIAL, "postgres://app:***@db", "DB_PASSWORD=***", "password *** is too short"] {
        assert!(report.contains(kept), "{kept} is not in {report}");
    }
    let mut without_messages = outputs_of(&daemons[1]);
    let subjects = ["secret/secret", "configmap/config", "vault/vault"];
    without_messages.extend(outputs_of_commands(&lab, &configs[1], &subjects));
    for daemon in &daemons {
        daemon.signal(Signal::TERM);
        daemon.wait_for_exit();
    }
    outputs.push(state_of(&lab, "text"));
    without_messages.push(state_of(&lab, "json"));
    for Output { name, text } in &without_messages {
        assert_eq!(text.lines().find(|line| line.contains(MESSAGE)), None, "in {name}");
    }
    for Output { name, text } in outputs.into_iter().chain(without_messages) {
        let leak =
            text.lines().find(|line| line.contains(CANARY) || line.contains(CANARY_IN_BASE64));
        assert_eq!(leak, None, "in {name}");
    }
}

/// The arguments that `command` gives kubectl. Anything else that it ran would leave a file.
fn arguments_in_a_shell(command: &str) -> Vec<String> {
    let (folder, script) =
        (Scratch::new(), format!("kubectl() {{ printf '%s\\0' \"$@\"; }}\n{command}"));
    let output =
        Command::new("sh").args(["-c", &script]).current_dir(folder.path()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{command}");
    String::from_utf8(output.stdout).unwrap().split('\0').map(String::from).collect()
}

#[test]
fn hostile_names_reasons_managers_and_agents_stay_text() {
    let lab = light_lab().audit(AuditLevel::Request).start();
    let (config, hostile) = (json!({"settle": "1s"}), hostile());
    let daemons = ["text", "json"].map(|format| daemon(&lab, &config, format));
    let villain = lab.client(&User::person(&format!("system:{hostile}"))).with_agent(MARKUP);
    lab.namespace(NAMESPACE);

    // A Role's name may hold anything but `/` and `%`, and an owner's name anything at all.
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "data": null});
    villain.create(with_broken_owner(&hostile, &absent_owner(NAMESPACE, &hostile)).with(role));
    let owner = lab.admin().create(objects::object("v1", "ServiceAccount", NAMESPACE, "keeper"));
    let strange = owner.reference().with(json!({"kind": hostile, "name": hostile}));
    villain.create(objects::config_map(NAMESPACE, "strange").with_owners([strange]));
    let event = villain.create(objects::event(&owner, "noisy", &hostile, &hostile));
    villain.patch(&event, json!({"count": 500}));
    villain.force_delete(&lab.run_pod(objects::pod(NAMESPACE, "victim")));

    let mut outputs =
        outputs_of_commands(&lab, &config, &["configmap/strange", &format!("role/{hostile}")]);
    for daemon in &daemons {
        let orphan = daemon.wait_for(&Query::check("orphaned-child").name(&hostile));
        let arguments = arguments_in_a_shell(orphan.text("/fix/command"));
        assert!(arguments.iter().any(|argument| argument.contains(MARKUP)), "{arguments:?}");
        daemon.wait_for(&Query::check("broken-owner-reference").name("strange"));
        daemon.wait_for(&Query::check("event-storm"));
        daemon.wait_for(&Query::check("force-delete").actor("userAgent", MARKUP));
        for finding in daemon.findings() {
            arguments_in_a_shell(finding.text("/fix/command"));
        }
        outputs.extend(outputs_of(daemon));
    }

    for Output { name, text } in &outputs {
        let is_json =
            name.ends_with("json") || name.ends_with("sarif") || name == "/api/v1/findings";
        assert!(
            name.ends_with(" log") || text.contains("onerror"),
            "{name} does not show it at all"
        );
        assert!(!text.lines().any(|line| line.starts_with("forged_line")), "{name}: {text}");
        let acts_on_a_terminal = |it: char| it.is_control() && it != '\n' || it == '\u{202e}';
        assert!(!text.contains(acts_on_a_terminal), "{name}: {text:?}");
        if is_json {
            serde_json::from_str::<Value>(text).unwrap();
        } else if is_page(name) || name.ends_with("junit") {
            assert!(!text.contains("<img src=x") && !text.contains("]]>"), "{name}: {text}");
        } else if name == "/metrics" {
            assert_promtool_reads(text);
        }
    }
    assert_eq!(invariants::logged(&daemons[1], "finding started").len(), 4);
}

fn is_page(name: &str) -> bool {
    name == "/" || name.starts_with("/findings/")
}

fn assert_promtool_reads(page: &str) {
    let folder = Scratch::new();
    let input = std::fs::File::open(folder.write("metrics", page)).unwrap();
    let output =
        Command::new(tool("promtool")).args(["check", "metrics"]).stdin(input).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
