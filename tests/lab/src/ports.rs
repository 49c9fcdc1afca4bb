//! Loopback ports that stay ours while their server is down.

use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::sync::Mutex;

/// Below the range from which the kernel serves port 0 and outgoing connections.
const FIRST: u16 = 12_000;
const COUNT: u16 = 18_000;

/// Holding the UDP port of the same number is the claim: every process sees it, and it ends with this one.
static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());

/// A free TCP port on 127.0.0.1 that no other call gets, in any process, until this process ends.
pub fn free_port() -> u16 {
    let mut claims = CLAIMS.lock().unwrap();
    let offset = (std::process::id() * 61 % u32::from(COUNT)) as u16;
    for port in (0..COUNT).map(|step| FIRST + (offset + step) % COUNT) {
        let address = (Ipv4Addr::LOCALHOST, port);
        let Ok(claim) = UdpSocket::bind(address) else { continue };
        // Binding to see whether it is free would leak the listener into a child that another thread is spawning.
        if TcpStream::connect(address).is_err() {
            claims.push(claim);
            return port;
        }
    }
    panic!("no free port on 127.0.0.1 from {FIRST} to {}", FIRST + COUNT);
}
