//! An admission webhook on loopback that gives every request the same answer.

use crate::{Authority, free_port};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

/// It listens until it is dropped.
pub struct AdmissionServer {
    authority: Authority,
    port: u16,
    tls: Option<Arc<ServerConfig>>,
}

impl AdmissionServer {
    pub fn denying() -> Self {
        Self::start(json!({"allowed": false, "status": {"message": "never"}}), Duration::ZERO)
    }

    /// Applies a JSON patch, and takes `delay` to do so.
    pub fn patching(patch: &Value, delay: Duration) -> Self {
        let patch = BASE64_STANDARD.encode(patch.to_string());
        Self::start(json!({"allowed": true, "patchType": "JSONPatch", "patch": patch}), delay)
    }

    fn start(response: Value, delay: Duration) -> Self {
        let authority = Authority::new();
        let issued = authority.issue();
        let certificate = CertificateDer::from_pem_slice(issued.cert_pem.as_bytes()).unwrap();
        let key = PrivateKeyDer::from_pem_slice(issued.key_pem.as_bytes()).unwrap();
        #[expect(deprecated, reason = "the other provider takes minutes to compile")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ServerConfig::builder_with_provider(ring)
            .with_safe_default_protocol_versions()
            .unwrap();
        let tls = Arc::new(
            builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap(),
        );
        let port = free_port();
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("cannot listen on loopback");
        let while_held = Arc::downgrade(&tls);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(tls) = while_held.upgrade() else { return };
                let response = response.clone();
                thread::spawn(move || {
                    thread::sleep(delay);
                    answer(stream, tls, response)
                });
            }
        });
        Self { authority, port, tls: Some(tls) }
    }

    /// For a webhook's `clientConfig`.
    pub fn client_config(&self) -> Value {
        json!({"url": format!("https://127.0.0.1:{}/", self.port), "caBundle": self.authority.base64()})
    }
}

impl Drop for AdmissionServer {
    fn drop(&mut self) {
        // Wakes the listener, which finds the config gone and ends.
        self.tls = None;
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn answer(socket: TcpStream, tls: Arc<ServerConfig>, mut response: Value) -> io::Result<()> {
    let stream = StreamOwned::new(ServerConnection::new(tls).map_err(io::Error::other)?, socket);
    crate::review::answer(stream, |review| {
        response["uid"] = review["request"]["uid"].clone();
        json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response})
    })
}
