//! Clients of Plumbline's own routes that are slow, idle, oversized or too many.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use plumbline_lab::*;

use crate::faults::lifecycle::without_a_cluster;

fn start(client_timeout: &str) -> (Plumbline, Scratch) {
    let (builder, folder) = without_a_cluster();
    let plumbline =
        builder.config(&format!("connection: {{clientTimeout: {client_timeout}}}")).spawn();
    plumbline.wait_for_log(&["watching"]);
    (plumbline, folder)
}

fn connect(plumbline: &Plumbline) -> TcpStream {
    let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, plumbline.port())).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// What the server sent before it closed the connection.
#[track_caller]
fn until_closed(mut stream: TcpStream) -> String {
    let mut answer = Vec::new();
    if let Err(error) = stream.read_to_end(&mut answer) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the connection was left open");
    }
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn idle_and_trickling_clients_are_timed_out() {
    let (plumbline, _folder) = start("1s");
    let (idle, mut served, mut trickling) =
        (connect(&plumbline), connect(&plumbline), connect(&plumbline));
    served.write_all(b"GET /healthz HTTP/1.1\r\n\r\n").unwrap();
    trickling.write_all(b"GET /healthz HTTP/1.1\r\nx-slow: ").unwrap();
    wait_until("the trickle to be cut off", || trickling.write_all(b"x").is_err());
    assert!(!until_closed(idle).contains("200"));
    assert!(until_closed(served).starts_with("HTTP/1.1 200"));
    assert_eq!(plumbline.get("/healthz").status, 200);
}

#[test]
fn a_client_that_never_takes_its_answers_is_cut_off() {
    let (plumbline, _folder) = start("1s");
    let mut hoarder = connect(&plumbline);
    hoarder.set_write_timeout(Some(Duration::from_millis(200))).unwrap();
    let requests = "GET /runbooks/PlumblineOrphanedChild HTTP/1.1\r\n\r\n".repeat(1000);
    wait_until("the connection to be closed", || {
        assert_eq!(plumbline.get("/healthz").status, 200);
        hoarder
            .write_all(requests.as_bytes())
            .is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
    });
}

#[test]
fn oversized_and_writing_requests_are_refused() {
    let (plumbline, _folder) = start("1h");
    let answer_to = |request: String| {
        let mut stream = connect(&plumbline);
        let _ = stream.write_all(request.as_bytes());
        until_closed(stream)
    };
    let huge_head = answer_to(format!("GET /healthz HTTP/1.1\r\nx: {}", "y".repeat(100_000)));
    assert!(huge_head.is_empty() || huge_head.starts_with("HTTP/1.1 431"), "{huge_head}");
    let huge_body =
        answer_to("POST /metrics HTTP/1.1\r\ncontent-length: 9999999999\r\n\r\n".into());
    assert!(huge_body.starts_with("HTTP/1.1 405"), "{huge_body}");
    assert!(answer_to("\0\x01 nonsense\r\n\r\n".into()).starts_with("HTTP/1.1 400"));
    assert_eq!(plumbline.get("/healthz").status, 200);
}

#[test]
fn a_crowd_of_idle_connections_gives_way_to_a_probe() {
    let (plumbline, _folder) = start("1h");
    let mut crowd: Vec<TcpStream> = (0..300).map(|_| connect(&plumbline)).collect();
    assert_eq!(plumbline.get("/healthz").status, 200);
    assert_eq!(plumbline.get("/metrics").status, 200);
    assert_eq!(until_closed(crowd.remove(0)), "");
}
