//! The intake listener's answers. It needs no cluster, so the daemon is given a closed port.

use std::process::Command;

use plumbline_lab::{
    Authority, Plumbline, Scratch, Value, free_port, http_agent, json, wait_until,
};

use crate::offline::samples::*;

use crate::support::{BINARY, gzip, kubeconfig_without_a_cluster};

pub const TOKEN: &str = "first-token";

/// The files and the port of an intake with both routes.
pub struct Intake {
    pub authority: Authority,
    folder: Scratch,
    port: u16,
}

impl Intake {
    pub fn new() -> Self {
        let intake =
            Self { authority: Authority::new(), folder: Scratch::new(), port: free_port() };
        intake.folder.write("token", format!("{TOKEN}\n"));
        intake.certify(&intake.authority);
        intake
    }

    fn certify(&self, authority: &Authority) {
        let certificate = authority.issue();
        self.folder.write("tls.crt", certificate.cert_pem);
        self.folder.write("tls.key", certificate.key_pem);
    }

    fn flag(&self, name: &str, file: &str) -> String {
        format!("--{name}={}", self.folder.path().join(file).display())
    }

    pub fn flags(&self) -> [String; 3] {
        let listen = format!("--intake-listen=127.0.0.1:{}", self.port);
        [listen, self.flag("tls-cert-file", "tls.crt"), self.flag("tls-key-file", "tls.key")]
    }

    pub fn token_flag(&self) -> String {
        self.flag("audit-token-file", "token")
    }

    pub fn url(&self, route: &str) -> String {
        format!("https://127.0.0.1:{}/intake/{route}", self.port)
    }

    fn start(&self) -> Plumbline {
        let builder = Plumbline::watch(BINARY)
            .kubeconfig(&kubeconfig_without_a_cluster(&self.folder))
            .args(self.flags());
        let daemon =
            builder.arg(self.token_flag()).arg("--admission").env("PLUMBLINE_LOG", "trace").spawn();
        daemon.wait_for_log(&["intake is listening"]);
        daemon
    }

    /// `None` if no connection could be made.
    fn try_post(
        &self,
        trusted: &Authority,
        route: &str,
        token: &str,
        body: &[u8],
    ) -> Option<(u16, String)> {
        let request = http_agent(Some(trusted.pem())).post(self.url(route));
        let mut answer =
            request.header("Authorization", format!("Bearer {token}")).send(body).ok()?;
        Some((answer.status().as_u16(), answer.body_mut().read_to_string().unwrap()))
    }

    pub fn post(&self, route: &str, token: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        self.try_post(&self.authority, route, token, body.as_ref()).expect("no answer")
    }
}

#[test]
fn the_audit_route_takes_lists_lines_and_gzip_and_refuses_the_rest() {
    let intake = Intake::new();
    let daemon = intake.start();
    let events =
        json!({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": [harmless_record()]});
    let spaces = [vec![b' '; 1 << 20], vec![b'\n']].concat();
    let cases = [
        (TOKEN, events.to_string().into_bytes(), 200, "records: 1, skipped: 0"),
        (TOKEN, gzip(audit_log()), 200, "records: 3, skipped: 0"),
        (TOKEN, format!("{CANARY}\n{}", audit_log()).into_bytes(), 200, "records: 3, skipped: 1"),
        (TOKEN, format!("{{\"{CANARY}").into_bytes(), 400, "records: 0, skipped: 1"),
        (TOKEN, spaces.repeat(17), 413, "16 MiB"),
        (TOKEN, gzip(&spaces).repeat(65), 413, "64 MiB uncompressed"),
        ("", audit_log().into_bytes(), 401, "token"),
        ("first-toke", spaces, 401, "token"),
    ];
    for (token, body, status, words) in cases {
        let answer = intake.post("audit", token, body);
        assert!(answer.0 == status && answer.1.contains(words), "{status} {words}: {answer:?}");
    }
    for what in ["audit-lines", "audit-batches-too-large", "audit-batches-unauthorized"] {
        wait_until(what, || {
            daemon.metric("plumbline_dropped_total", &[("what", what)]) == Some(2.0)
        });
    }
    daemon.wait_for_log(&["gap in coverage", "/intake/audit", "incomplete"]);
    assert!(!daemon.log().contains(CANARY) && !daemon.log().contains(TOKEN));
}

#[test]
fn the_admission_route_allows_whatever_it_is_sent() {
    let intake = Intake::new();
    let daemon = intake.start();
    let start = r#"{"apiVersion":"admission.k8s.io/v1","request":{"uid":"u1","#;
    let bodies = [
        (format!(r#"{start}"operation":"CREATE","object":{}}}}}"#, secret()), "u1"),
        (format!(r#"{start}"operation":["{CANARY}"]}}}}"#), "u1"),
        (format!(r#"{start}"object":"{}"}}}}"#, "x".repeat(9 << 20)), "u1"),
        (start.to_owned(), "u1"),
        (CANARY.to_owned(), ""),
        (String::new(), ""),
    ];
    for (body, uid) in bodies {
        let (status, text) = intake.post("admission", "", body);
        let review: Value = serde_json::from_str(&text).unwrap();
        assert_eq!((status, &review["response"]), (200, &json!({"uid": uid, "allowed": true})));
    }
    assert!(!daemon.log().contains(CANARY));
}

#[test]
fn a_new_token_or_certificate_holds_at_once_and_a_broken_one_opens_nothing() {
    let intake = Intake::new();
    let _daemon = intake.start();
    intake.folder.write("token", "second-token");
    assert_eq!(intake.post("audit", TOKEN, "").0, 401);
    assert_eq!(intake.post("audit", "second-token", "").0, 200);
    intake.folder.write("token", "\n");
    assert_eq!(intake.post("audit", "", "").0, 503);

    let next = Authority::new();
    let is_trusted_by = |authority| intake.try_post(authority, "admission", "", b"").is_some();
    intake.folder.write("tls.crt", next.issue().cert_pem);
    assert!(is_trusted_by(&intake.authority), "the new certificate has no key yet");
    intake.certify(&next);
    assert!(is_trusted_by(&next) && !is_trusted_by(&intake.authority));
}

#[test]
fn a_credential_that_cannot_be_used_stops_the_start() {
    for name in ["token", "tls.crt", "tls.key"] {
        let intake = Intake::new();
        intake.folder.write(name, "\n");
        let mut watch = Command::new(BINARY);
        watch
            .args(["watch", "--listen=127.0.0.1:0", "--kubeconfig"])
            .arg(kubeconfig_without_a_cluster(&intake.folder));
        let output = watch.args(intake.flags()).arg(intake.token_flag()).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(2) && errors.contains(&format!("{name}: it contains no")),
            "{errors}"
        );
    }
}
