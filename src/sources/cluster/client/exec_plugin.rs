//! Runs a kubeconfig's credential plugin.
//!
//! kube would run it three times for each client, and again for every request once the token has
//! under a minute left. kubectl keeps a credential until it has expired, and so do we.

use std::io::{ErrorKind, IsTerminal};
use std::path::{PathBuf, is_separator};
use std::process::Stdio;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::failure::ConnectError;
use super::kubeconfig::{Cluster, Entry, Exec, Text, User};
use crate::files::MAX_CREDENTIALS;

/// Long enough for a login in a browser.
const TIMEOUT: Duration = Duration::from_secs(300);
const CLUSTER_EXTENSION: &str = "client.authentication.k8s.io/exec";

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Issued {
    pub token: Text,
    pub client_certificate_data: Text,
    pub client_key_data: Text,
    pub expiration_timestamp: Option<DateTime<Utc>>,
}

pub async fn run(
    user: &Entry<User>,
    exec: &Exec,
    cluster: &Cluster,
    ca_pem: Option<&str>,
) -> Result<Issued, ConnectError> {
    let program = exec.command.get().ok_or_else(|| user.error("exec", "has no command"))?;
    // Arguments may hold a secret, also where they were put into the command by mistake.
    let name = program.split_whitespace().next().unwrap_or_default();
    let failed = |problem: &str| user.error(&format!("the credential plugin {name:?}"), problem);

    let may_prompt = exec.interactive_mode.0 != "Never";
    let interactive = may_prompt && std::io::stdin().is_terminal();
    let mut info = json!({
        "apiVersion": exec.api_version.0, "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if exec.provide_cluster_info == Some(true) {
        info["spec"]["cluster"] = cluster_info(cluster, ca_pem);
    }
    let path = if program.contains(is_separator) { user.resolve(program) } else { program.into() };
    let child = Command::new::<PathBuf>(path)
        .args(exec.args.iter().flatten().map(|arg| &arg.0))
        .envs(exec.env.iter().flatten().map(|variable| (&variable.name.0, &variable.value.0)))
        .env("KUBERNETES_EXEC_INFO", info.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stderr(if may_prompt { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| failed(&not_started(error.kind(), exec)))?;

    let output = tokio::time::timeout(TIMEOUT, output_of(child)).await;
    let output = output.map_err(|_| failed("did not end within 5 minutes"))?;
    parse(&output.map_err(|problem| failed(&problem))?)
        .ok_or_else(|| failed("gave no valid ExecCredential"))
}

async fn output_of(mut child: Child) -> Result<Vec<u8>, String> {
    let unreadable = |error: std::io::Error| format!("cannot be read: {}", error.kind());
    let mut output = Vec::new();
    if let Some(pipe) = child.stdout.take() {
        pipe.take(MAX_CREDENTIALS + 1).read_to_end(&mut output).await.map_err(unreadable)?;
    }
    if output.len() as u64 > MAX_CREDENTIALS {
        return Err(format!("wrote more than {} MiB", MAX_CREDENTIALS >> 20));
    }
    let status = child.wait().await.map_err(unreadable)?;
    if status.success() { Ok(output) } else { Err(format!("failed ({status})")) }
}

fn not_started(cause: ErrorKind, exec: &Exec) -> String {
    if cause != ErrorKind::NotFound {
        return format!("cannot be started: {cause}");
    }
    let hint: Vec<&str> = exec.install_hint.0.split_whitespace().collect();
    format!("is not installed. {}", hint.join(" ")).trim_end_matches(['.', ' ']).to_owned()
}

fn parse(output: &[u8]) -> Option<Issued> {
    let ExecCredential { status } = serde_saphyr::from_slice(output).ok()?;
    status.token.get().or(status.client_certificate_data.get()).is_some().then_some(status)
}

fn cluster_info(cluster: &Cluster, ca_pem: Option<&str>) -> Value {
    let mut extensions = cluster.extensions.iter().flatten();
    let extension = extensions.find(|extension| extension.name.0 == CLUSTER_EXTENSION);
    let fields = [
        ("server", json!(cluster.server.get())),
        ("tls-server-name", json!(cluster.tls_server_name.get())),
        ("insecure-skip-tls-verify", json!(cluster.insecure_skip_tls_verify)),
        ("certificate-authority-data", json!(ca_pem.map(|pem| BASE64_STANDARD.encode(pem)))),
        ("proxy-url", json!(cluster.proxy_url.get())),
        ("config", json!(extension.map(|extension| &extension.value))),
    ];
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}
