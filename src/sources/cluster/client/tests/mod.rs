//! What the client sends, seen from a server on loopback.

mod leaks;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::model::catalog::ApiType;

const TIMEOUT: Duration = Duration::from_secs(120);

fn folder() -> TempDir {
    #[expect(deprecated, reason = "it is the provider that the binary installs")]
    let _ = tokio_rustls::rustls::crypto::ring::default_provider().install_default();
    TempDir::new().unwrap()
}

async fn connect(folder: &TempDir, kubeconfig: impl AsRef<[u8]>) -> Result<Client, ConnectError> {
    let path = folder.path().join("config");
    std::fs::write(&path, kubeconfig).unwrap();
    Client::connect(ConnectOptions { kubeconfig: Some(path), context: None }).await
}

fn kubeconfig(cluster: Value, user: Value) -> String {
    let kubeconfig = json!({
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "here", "user": "me"}}],
        "clusters": [{"name": "here", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
    });
    kubeconfig.to_string()
}

struct Seen {
    connection: usize,
    stream: TcpStream,
    head: Vec<String>,
}

impl Seen {
    fn header(&self, name: &str) -> Vec<&str> {
        self.head.iter().filter_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).collect()
    }
}

/// Answers 401 to `/denied` and 200 to the rest, and keeps every connection open.
struct Server {
    address: String,
    seen: Receiver<Seen>,
    folder: TempDir,
}

impl Server {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (sender, seen) = channel();
        let serve = move |connection, stream: TcpStream| {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            loop {
                let head: Vec<String> =
                    lines.by_ref().take_while(|line| !line.is_empty()).collect();
                let code = if head.first()?.contains("/denied") { 401 } else { 200 };
                sender.send(Seen { connection, stream: stream.try_clone().ok()?, head }).ok()?;
                let reply = format!("HTTP/1.1 {code} X\r\ncontent-length: 2\r\n\r\n{{}}");
                (&stream).write_all(reply.as_bytes()).ok()?;
            }
        };
        std::thread::spawn(move || {
            for (connection, stream) in listener.incoming().flatten().enumerate() {
                let serve = serve.clone();
                std::thread::spawn(move || -> Option<()> { serve(connection, stream) });
            }
        });
        Self { address, seen, folder: folder() }
    }

    async fn client(&self, user: Value) -> Client {
        let cluster = json!({"server": format!("http://{}", self.address)});
        connect(&self.folder, kubeconfig(cluster, user)).await.unwrap()
    }

    async fn see(&self, client: &Client, request: &Request) -> Seen {
        client.document::<Value>(request, TIMEOUT).await.unwrap();
        self.seen.try_iter().last().unwrap()
    }

    async fn authorization(&self, client: &Client) -> String {
        self.see(client, &Request::get("/version")).await.header("authorization").concat()
    }

    fn write(&self, name: &str, content: &str) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    /// Its token is `run-N` on its Nth run. It fails while the file `broken` exists.
    fn plugin(&self, expires: &str) -> Value {
        let script = r#"cd "$0"; test -e broken && exit 7
            run=0; test -e runs && read run <runs; run=$((run + 1)); echo $run >runs
            echo "status: {token: run-$run, expirationTimestamp: $1}""#;
        json!({"exec": {"command": "/bin/sh", "args": ["-c", script, self.folder.path(), expires]}})
    }
}

async fn skip(seconds: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(seconds)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn a_watch_shares_its_connection_with_no_other_request() {
    let server = Server::start();
    let client = server.client(json!({})).await;
    let api = ApiType::new("", "v1", "Pod", "pods", true);
    let list = Request::list(&api, "", false);
    let watch = Request::watch(&api, "", false, "7", TIMEOUT);
    let mut connections = Vec::new();
    for request in [&list, &watch, &list, &watch, &watch, &list] {
        connections.push(server.see(&client, request).await.connection);
    }
    assert_eq!(connections, [0, 1, 0, 2, 3, 0]);
}

#[tokio::test]
async fn a_408_on_an_idle_connection_is_not_taken_for_the_next_reply() {
    let server = Server::start();
    let client = server.client(json!({})).await;
    let mut idle = server.see(&client, &Request::get("/version")).await.stream;
    idle.write_all(b"HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n").unwrap();
    idle.set_read_timeout(Some(TIMEOUT)).unwrap();
    let closed = tokio::task::spawn_blocking(move || idle.peek(&mut [0]));
    assert_eq!(closed.await.unwrap().unwrap(), 0);
    assert_eq!(server.see(&client, &Request::get("/version")).await.connection, 1);
}

#[tokio::test]
async fn credentials_take_precedence_as_in_kubectl() {
    let server = Server::start();
    server.write("token", "\u{feff}from-file\r\n");
    for (user, expected) in [
        (json!({"token": "inline\n"}), "Bearer inline"),
        (json!({"token": "", "tokenFile": "token"}), "Bearer from-file"),
        (json!({"token": "inline", "tokenFile": "token"}), "Bearer from-file"),
        (json!({"token": "inline", "tokenFile": "absent"}), "Bearer inline"),
        (json!({"token": "inline", "exec": {"command": "false"}}), "Bearer inline"),
        (json!({"token": "inline", "username": "", "password": "", "as": ""}), "Bearer inline"),
        (json!({"username": "a", "password": "b"}), "Basic YTpi"),
        (json!({"username": "a"}), "Basic YTo="),
        (json!({"client-key": "absent"}), ""),
        (json!(null), ""),
    ] {
        let client = server.client(user.clone()).await;
        assert_eq!(server.authorization(&client).await, expected, "{user}");
    }
}

#[tokio::test]
async fn a_servers_url_may_have_a_login_a_path_or_no_scheme() {
    let server = Server::start();
    let url = format!("HTTP://a:%62@{}/k8s/clusters/c-1/?x#y", server.address);
    let client = connect(&server.folder, kubeconfig(json!({"server": url}), json!({}))).await;
    let client = client.unwrap();
    let seen = server.see(&client, &Request::get("/version")).await;
    assert_eq!(seen.head[0], "GET /k8s/clusters/c-1/version HTTP/1.1");
    assert_eq!(seen.header("authorization"), ["Basic YTpi"]);
    assert_eq!(client.server(), format!("http://{}", server.address));

    let bare = kubeconfig(json!({"server": server.address}), json!({"token": "for-https"}));
    assert_eq!(server.authorization(&connect(&server.folder, bare).await.unwrap()).await, "");
}

#[tokio::test]
async fn every_impersonation_field_is_sent() {
    let server = Server::start();
    let user = json!({
        "as": "jo", "as-uid": "1", "as-groups": ["a", "b"], "as-user-extra": {"x.io/y": ["z"]},
    });
    let seen = server.see(&server.client(user).await, &Request::get("/version")).await;
    let sent = ["user", "uid", "group", "extra-x.io%2fy"]
        .map(|name| seen.header(&format!("impersonate-{name}")).join(" "));
    assert_eq!(sent, ["jo", "1", "a b", "z"]);
}

#[tokio::test]
async fn a_token_file_is_read_again_every_minute_and_outlives_its_removal() {
    let server = Server::start();
    server.write("token", "old\n");
    let client = server.client(json!({"tokenFile": "token"})).await;
    server.write("token", "new\n");
    skip(61).await;
    assert_eq!(server.authorization(&client).await, "Bearer new");
    std::fs::remove_file(server.folder.path().join("token")).unwrap();
    skip(61).await;
    assert_eq!(server.authorization(&client).await, "Bearer new");
}

#[tokio::test]
#[ignore = "needs sh; scripts/test runs it"]
async fn a_plugin_runs_again_after_a_401_and_not_for_an_outage() {
    let server = Server::start();
    let client = server.client(server.plugin("2999-01-01T00:00:00Z")).await;
    client.renew().await;
    assert_eq!(server.authorization(&client).await, "Bearer run-1");
    skip(6).await;
    assert!(client.send(&Request::get("/denied"), TIMEOUT).await.is_err());
    assert_eq!(server.authorization(&client).await, "Bearer run-2");
}

#[tokio::test]
#[ignore = "needs sh; scripts/test runs it"]
async fn an_expired_token_is_replaced_or_the_failure_names_the_plugin() {
    let server = Server::start();
    let client = server.client(server.plugin("2001-01-01T00:00:00Z")).await;
    assert_eq!(server.authorization(&client).await, "Bearer run-2");
    server.write("broken", "");
    skip(2).await;
    let failure = client.send(&Request::get("/version"), TIMEOUT).await.err().unwrap().to_string();
    assert!(failure.starts_with("the credentials cannot be used: kubeconfig "), "{failure}");
    assert!(
        failure.ends_with(r#"the credential plugin "/bin/sh" failed (exit status: 7)"#),
        "{failure}"
    );
}

#[tokio::test]
async fn plain_http_gets_credentials_only_on_loopback() {
    for (server, has_credentials) in [
        ("http://127.0.0.1:8001", true),
        ("http://localhost:8001", true),
        ("http://[::1]:8001", true),
        ("http://api.example:8080", false),
        ("HTTP://localhost.example", false),
    ] {
        // Connecting sends nothing.
        let kubeconfig = kubeconfig(json!({"server": server}), json!({"token": "secret"}));
        let client = connect(&folder(), kubeconfig).await.unwrap();
        let connections = client.0.renewer.connections().await.unwrap();
        assert_eq!(connections.credentials.header.is_some(), has_credentials, "{server}");
    }
}

#[tokio::test]
async fn unquoted_numbers_are_read_as_they_were_typed() {
    let server = Server::start();
    for token in ["123456", "007", "1_000"] {
        let text = format!(
            "current-context: 1
contexts: [{{name: 1, context: {{cluster: 2, user: 3, namespace: 4}}}}]
clusters: [{{name: 2, cluster: {{server: 'http://{}'}}}}]
users: [{{name: 3, user: {{token: {token}}}}}]",
            server.address
        );
        let client = connect(&server.folder, text).await.unwrap();
        assert_eq!(client.default_namespace(), "4");
        assert_eq!(server.authorization(&client).await, format!("Bearer {token}"));
    }
}

#[tokio::test]
async fn a_kubeconfig_that_is_not_valid_is_refused_with_the_place() {
    for (text, expected) in [
        ("users:\n- name: a\n  user: {token: 'hunter2", "is not valid at line 3"),
        ("hunter2", "is not valid: it is not a YAML mapping"),
        ("users: [{}, {user: {token: [hunter2]}}]", "is not valid: users[1].user.token has"),
        ("users: [{user: {as-user-extra: {hunter2: x}}}]", " users[0].user.as-user-extra has"),
    ] {
        let error = connect(&folder(), text).await.err().unwrap().0;
        assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
    }
}
