//! Identities. The API server asks the lab whose a token is, so a test can act as anyone without a restart.

use crate::ports::free_port;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;

const MASTERS: &str = "system:masters";

/// Someone to act as. Each may do anything, unless made [`User::unprivileged`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl User {
    /// Any user name.
    pub fn person(name: &str) -> Self {
        Self { name: name.into(), groups: vec![MASTERS.into()] }
    }

    pub fn node(name: &str) -> Self {
        Self::person(&format!("system:node:{name}")).in_group("system:nodes")
    }

    /// The ServiceAccount object need not exist. For a real, pod-bound token see `Lab::pod_token`.
    pub fn service_account(namespace: &str, name: &str) -> Self {
        Self::person(&format!("system:serviceaccount:{namespace}:{name}"))
            .in_group("system:serviceaccounts")
            .in_group(&format!("system:serviceaccounts:{namespace}"))
    }

    /// The account that Plumbline runs as by default. It may read everything and write nothing.
    pub fn plumbline() -> Self {
        Self::service_account("plumbline", "lab-reader").unprivileged()
    }

    /// The same user, with only the rights that RBAC objects give it.
    pub fn unprivileged(mut self) -> Self {
        self.groups.retain(|group| group != MASTERS);
        self
    }

    pub fn in_group(mut self, group: &str) -> Self {
        self.groups.push(group.into());
        self
    }
}

type Tokens = Mutex<HashMap<User, String>>;

/// Issues tokens, and answers the API server's TokenReviews.
pub(crate) struct Authenticator {
    tokens: Arc<Tokens>,
    port: u16,
}

impl Authenticator {
    pub fn start() -> Self {
        let port = free_port();
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, port)).expect("cannot listen on loopback");
        let tokens = Arc::default();
        let known: Weak<Tokens> = Arc::downgrade(&tokens);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(tokens) = known.upgrade() else { return };
                thread::spawn(move || review(stream, &tokens));
            }
        });
        Self { tokens, port }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn token(&self, user: &User) -> String {
        self.tokens.lock().unwrap().entry(user.clone()).or_insert_with(random_token).clone()
    }
}

impl Drop for Authenticator {
    fn drop(&mut self) {
        // Wakes the listener, which finds the tokens gone and ends.
        self.tokens = Arc::default();
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

fn random_token() -> String {
    let mut bytes = [0; 18];
    File::open("/dev/urandom")
        .and_then(|mut source| source.read_exact(&mut bytes))
        .expect("cannot read /dev/urandom");
    format!("lab{}", BASE64_URL_SAFE_NO_PAD.encode(bytes))
}

fn review(stream: TcpStream, tokens: &Tokens) -> io::Result<()> {
    crate::review::answer(stream, |request| {
        let tokens = tokens.lock().unwrap();
        let status = match tokens.iter().find(|(_, token)| request["spec"]["token"] == **token) {
            Some((user, _)) => {
                json!({"authenticated": true, "user": {"username": user.name, "groups": user.groups}})
            }
            None => json!({"authenticated": false}),
        };
        json!({"apiVersion": request["apiVersion"], "kind": "TokenReview", "status": status})
    })
}

/// A kubeconfig with the one context `lab`. JSON is YAML.
pub(crate) fn kubeconfig(server: &str, ca_pem: Option<&str>, token: Option<&str>) -> String {
    let mut cluster = json!({"server": server});
    if let Some(pem) = ca_pem {
        cluster["certificate-authority-data"] = base64::prelude::BASE64_STANDARD.encode(pem).into();
    }
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "lab", "user": token.map_or(json!({}), |token| json!({"token": token}))}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    });
    format!("{config:#}\n")
}
