//! Runs a kubeconfig's credential plugin.
//!
//! kube would run it three times for each client, and again for every request once the token has
//! under a minute left. kubectl keeps a credential until it has expired, and so do we.

use std::io::{ErrorKind, IsTerminal};
use std::path::{PathBuf, is_separator};
use std::process::Stdio;
use std::time::Duration;

use chrono::{DateTime, Utc};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

use super::failure::ConnectError;
use super::kubeconfig::Entry;
use crate::decode::json::OrEmpty;
use crate::files::MAX_CREDENTIALS;

/// Long enough for a login in a browser.
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct ExecCredential {
    status: Issued,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Issued {
    pub token: OrEmpty<String>,
    #[serde(rename = "clientCertificateData")]
    pub certificate: OrEmpty<String>,
    #[serde(rename = "clientKeyData")]
    pub key: OrEmpty<String>,
    pub expiration_timestamp: Option<DateTime<Utc>>,
}

pub async fn run(
    user: &Entry<AuthInfo>,
    exec: &ExecConfig,
    cluster: &Cluster,
    ca_pem: Option<&str>,
) -> Result<Issued, ConnectError> {
    let program = exec.command.as_deref().ok_or_else(|| user.error("exec", "has no command"))?;
    // Arguments may hold a secret, also where they were put into the command by mistake.
    let name = program.split_whitespace().next().unwrap_or_default();
    let failed = |problem: &str| user.error(&format!("the credential plugin {name:?}"), problem);

    let may_prompt = exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let interactive = may_prompt && std::io::stdin().is_terminal();
    let mut info = json!({
        "apiVersion": exec.api_version.as_deref().unwrap_or_default(), "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if exec.provide_cluster_info {
        info["spec"]["cluster"] = json!(cluster_info(cluster, ca_pem));
    }
    let path = if program.contains(is_separator) { user.resolve(program) } else { program.into() };
    let variables = exec.env.iter().flatten().filter_map(|variable| {
        Some((variable.get("name")?, variable.get("value").map_or("", String::as_str)))
    });
    let child = Command::new::<PathBuf>(path)
        .args(exec.args.iter().flatten())
        .envs(variables)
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

fn not_started(cause: ErrorKind, exec: &ExecConfig) -> String {
    if cause != ErrorKind::NotFound {
        return format!("cannot be started: {cause}");
    }
    let hint: Vec<&str> = exec.install_hint.iter().flat_map(|it| it.split_whitespace()).collect();
    format!("is not installed. {}", hint.join(" ")).trim_end_matches(['.', ' ']).to_owned()
}

fn parse(output: &[u8]) -> Option<Issued> {
    let ExecCredential { status } = serde_saphyr::from_slice(output).ok()?;
    (!status.token.is_empty() || !status.certificate.is_empty()).then_some(status)
}

fn cluster_info(cluster: &Cluster, ca_pem: Option<&str>) -> ExecAuthCluster {
    // kube would read the CA again, and more strictly.
    let without_ca = Cluster {
        certificate_authority: None,
        certificate_authority_data: None,
        ..cluster.clone()
    };
    let info = ExecAuthCluster::try_from(&without_ca).unwrap_or_default();
    ExecAuthCluster { certificate_authority_data: ca_pem.map(Vec::from), ..info }
}
