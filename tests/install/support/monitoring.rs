//! A real Prometheus and Alertmanager on loopback, and a receiver for their notifications.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use plumbline_lab::objects::Object;
use plumbline_lab::{
    Process, Response, Scratch, Value, eventually, free_port, json, tool, wait_until,
};

use crate::support::{in_repository, items};

/// What both programs have in common.
struct Server {
    address: String,
    _process: Process,
    _folder: Scratch,
}

impl Server {
    fn start(program: &str, config: Value, args: &[&str]) -> Self {
        let folder = Scratch::new();
        let address = format!("127.0.0.1:{}", free_port());
        let mut command = Command::new(tool(program));
        command
            .env_clear()
            .current_dir(folder.path())
            .args(args)
            .arg(format!("--web.listen-address={address}"));
        command.arg("--config.file").arg(folder.write("config.yaml", config.to_string()));
        let mut process = Process::spawn_logged(&mut command, &folder.path().join("log"));
        process.wait_until_ready(|| {
            Response::get(&format!("http://{address}/-/ready")).is_some_and(|r| r.is_success())
        });
        Self { address, _process: process, _folder: folder }
    }

    fn get(&self, path: &str) -> Response {
        Response::get(&format!("http://{}{path}", self.address)).expect("no answer")
    }
}

/// A replica, with the labels that the ServiceMonitor would give it and any `more`.
pub fn target(port: u16, pod: &str, more: Value) -> Value {
    let labels =
        json!({"namespace": "plumbline", "pod": pod, "instance": pod, "service": "plumbline"});
    json!({"targets": [format!("127.0.0.1:{port}")], "labels": labels.with(more)})
}

pub struct Prometheus(Server);

impl Prometheus {
    /// Loads the shipped rules, and returns once it scrapes and can send alerts.
    pub fn start(targets: &[Value], alertmanager: Option<&Alertmanager>) -> Self {
        Self::start_with(targets, alertmanager, json!({}))
    }

    /// `changes` are a merge patch for its config.
    pub fn start_with(
        targets: &[Value],
        alertmanager: Option<&Alertmanager>,
        changes: Value,
    ) -> Self {
        let alertmanagers =
            Vec::from_iter(alertmanager.map(|alertmanager| &alertmanager.server.address));
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
            "rule_files": [in_repository("manifests/alerts.yaml")],
            "scrape_configs": [{"job_name": "plumbline", "honor_labels": true, "static_configs": targets}],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": alertmanagers}]}]},
        });
        let config = config.with(changes);
        let prometheus = Self(Server::start("prometheus", config, &["--storage.tsdb.path=data"]));
        prometheus.wait_for(&format!("sum(plumbline_ready) == {}", targets.len()));
        wait_until("Prometheus to find Alertmanager", || {
            let found = prometheus.0.get("/api/v1/alertmanagers").json();
            items(&found["data"]["activeAlertmanagers"]).len() == alertmanagers.len()
        });
        prometheus
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.address)
    }

    pub fn query(&self, expr: &str) -> Vec<Value> {
        let encoded: String = expr.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let answer = self.0.get(&format!("/api/v1/query?query={encoded}"));
        assert!(answer.is_success(), "{expr}: {}", answer.text);
        items(&answer.json()["data"]["result"]).to_vec()
    }

    #[track_caller]
    pub fn wait_for(&self, expr: &str) -> Vec<Value> {
        eventually(expr, || Some(self.query(expr)).filter(|series| !series.is_empty()))
    }

    /// Returns once the rules have seen all that has been scraped so far. None may have failed.
    pub fn wait_for_evaluation(&self) {
        let last_evaluation = || {
            let rules = self.0.get("/api/v1/rules").json();
            let groups = items(&rules["data"]["groups"]);
            for rule in groups.iter().flat_map(|group| items(&group["rules"])) {
                assert_ne!(rule["health"], "err", "{rule:#}");
            }
            groups.iter().find(|group| group["name"] == "plumbline-findings").unwrap()["lastEvaluation"].clone()
        };
        // The first to end may have begun too early.
        for _ in 0..2 {
            let before = last_evaluation();
            wait_until("an evaluation", || last_evaluation() != before);
        }
    }
}

pub struct Alertmanager {
    server: Server,
    received: Arc<Mutex<Vec<Value>>>,
}

impl Alertmanager {
    /// It groups nothing, so that each alert and each resolution is a notification.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let webhook = json!({"url": format!("http://{}/", listener.local_addr().unwrap()), "send_resolved": true});
        let received = Arc::<Mutex<Vec<Value>>>::default();
        let inbox = received.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let notification = receive(stream);
                inbox.lock().unwrap().extend_from_slice(items(&notification["alerts"]));
            }
        });
        let config = json!({
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [webhook]}],
        });
        let server = Server::start(
            "alertmanager",
            config,
            &["--storage.path=data", "--cluster.listen-address="],
        );
        Self { server, received }
    }

    /// Every alert that was notified, in order, once there are at least `count`.
    pub fn notifications(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} notifications"), || {
            Some(self.received.lock().unwrap().clone()).filter(|received| received.len() >= count)
        })
    }
}

fn receive(stream: TcpStream) -> Value {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> =
        reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).expect("no length");
    let body = serde_json::from_reader(reader.by_ref().take(length.parse().unwrap())).unwrap();
    reader.into_inner().write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n").unwrap();
    body
}
