//! The site on real sockets: who gets which route, and what slow clients can do to prompt ones.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use prometheus::{IntGauge, Registry};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::watch;

use super::{AllowedHosts, Listeners, Site, serve};
use crate::tests::objects::widget;
use crate::tests::world::World;

const LOCALHOST: &str = "host: localhost";
const FOREIGN: &str = "host: other.example";
const LARGE: usize = 600_000;

/// Its metrics, its report and its one finding's page are each too large for the kernel's buffers.
fn start(listeners: Listeners) -> String {
    let mut world = World::with_config("settle: 5s");
    world.put(&widget("a/held").terminating(&world.stamp(-700), 0, &["x/y"]));
    world.wait(8.0);
    let mut snapshot = crate::finding::snapshot::Snapshot::clone(&world.snapshot());
    Arc::make_mut(&mut snapshot.findings[0]).cause = "a ".repeat(LARGE / 2);
    let (id, registry) = (snapshot.findings[0].id.clone(), Registry::new());
    registry.register(Box::new(IntGauge::new("large", "a".repeat(LARGE)).unwrap())).unwrap();
    let site = Site::live(watch::channel(Arc::new(snapshot)).1, registry).unwrap();
    let hosts = AllowedHosts::new(&["page.example".to_owned()]);
    tokio::spawn(serve(listeners, hosts, site, Duration::from_secs(600)));
    id
}

fn on_loopback(metrics: Option<&str>) -> Listeners {
    Listeners::bind(([127, 0, 0, 1], 0).into(), metrics.map(|it| it.parse().unwrap())).unwrap()
}

async fn ask(address: SocketAddr, path: &str, headers: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let request = format!("GET {path} HTTP/1.1\r\nconnection: close\r\n{headers}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn get(address: SocketAddr, path: &str, headers: &str) -> (u16, String) {
    let mut answer = String::new();
    ask(address, path, headers).await.read_to_string(&mut answer).await.unwrap();
    (answer[9..12].parse().unwrap(), answer)
}

async fn only_metrics_are_public(page: SocketAddr, metrics: SocketAddr, id: &str) {
    for path in ["/metrics", "/healthz", "/readyz"] {
        for address in [page, metrics] {
            assert_eq!(get(address, path, FOREIGN).await.0, 200, "{address}{path}");
        }
    }
    let finding = format!("/findings/{id}");
    for path in ["/", "/api/v1/findings", &finding, &format!("/api/v1{finding}"), "/runbooks/"] {
        let (status, text) = get(metrics, path, LOCALHOST).await;
        assert!(status == 404 && text.contains("kubectl port-forward"), "{text}");
        for (host, status) in [(LOCALHOST, 200), ("host: page.example:443", 200), (FOREIGN, 403)] {
            assert_eq!(get(page, path, host).await.0, status, "{path} {host}");
        }
    }
    let (status, answer) = get(page, &format!("{finding}/"), LOCALHOST).await;
    assert!(status == 308 && answer.contains(&format!("location: ../{id}\r\n")), "{answer}");
    for browser in ["user-agent: Mozilla/5.0", "accept-language: en"] {
        for (host, status) in [(LOCALHOST, 200), (FOREIGN, 403)] {
            assert_eq!(get(page, "/metrics", &format!("{host}\r\n{browser}")).await.0, status);
        }
    }
}

#[tokio::test]
async fn the_page_is_served_only_at_its_own_address_and_under_its_own_names() {
    let listeners = on_loopback(Some("127.0.0.1:0"));
    let addresses = listeners.addresses;
    only_metrics_are_public(addresses.page, addresses.metrics.unwrap(), &start(listeners)).await;
    let error = Listeners::bind(addresses.page, Some(addresses.page)).err().unwrap();
    assert!(error.to_string().ends_with("must differ"), "{error}");
}

/// As in the chart. The socket is tied to the loopback device, where 127.0.0.2 stands for the pod.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn one_socket_for_every_address_keeps_the_page_on_localhost() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind_device(Some(b"lo")).unwrap();
    socket.bind(([0; 4], 0).into()).unwrap();
    let every = socket.local_addr().unwrap();
    let [page, pod] = [1, 2].map(|last| SocketAddr::from(([127, 0, 0, last], every.port())));
    let addresses = super::listeners::Addresses { page, metrics: Some(every) };
    let sockets = vec![socket.listen(16).unwrap().into_std().unwrap()];
    only_metrics_are_public(page, pod, &start(Listeners { addresses, sockets })).await;
}

#[tokio::test]
async fn clients_that_never_read_are_cut_off_and_a_prompt_one_is_served() {
    let listeners = on_loopback(None);
    let address = listeners.addresses.page;
    let finding = format!("/findings/{}", start(listeners));
    for (path, crowd) in [("/metrics", 120), ("/api/v1/findings", 30), (&finding, 30)] {
        let mut stalled = Vec::new();
        for _ in 0..crowd {
            stalled.push(ask(address, path, LOCALHOST).await);
        }
        for _ in 0..2 {
            let (status, text) = get(address, path, LOCALHOST).await;
            assert!(status == 200 && text.len() > LARGE, "{path}: {status}");
        }
        let mut kept = 0;
        for mut stream in stalled {
            kept += stream.read_to_end(&mut Vec::new()).await.unwrap_or(0);
        }
        assert!(kept < 10 << 20, "{path}: {kept} bytes were kept");
    }
}
