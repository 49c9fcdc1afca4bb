//! A small blocking client for the Kubernetes API, on plain JSON values.

use crate::wait::{PATIENCE, eventually, wait_until};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// An HTTP agent that uses no proxy, takes any status as an answer, and trusts `ca_pem`.
pub fn http_agent(ca_pem: Option<&str>) -> Agent {
    let roots: Vec<_> =
        ca_pem.iter().map(|pem| Certificate::from_pem(pem.as_bytes()).unwrap()).collect();
    #[expect(deprecated, reason = "the other provider takes minutes to compile")]
    let ring = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(ring);
    let tls = tls.root_certs(RootCerts::new_with_certs(&roots)).build();
    let config = Agent::config_builder().proxy(None).http_status_as_error(false).tls_config(tls);
    // Dozens of cases use one agent at once, and a handshake costs far more than a request.
    let config = config.max_idle_connections(64).max_idle_connections_per_host(64);
    config.timeout_connect(Some(PATIENCE)).build().new_agent()
}

#[derive(Clone, Debug)]
pub struct Response {
    pub status: u16,
    pub text: String,
}

impl Response {
    pub(crate) fn fetch(agent: &Agent, request: Request<String>) -> Result<Self, ureq::Error> {
        let mut response =
            agent.run(agent.configure_request(request).timeout_global(Some(PATIENCE)).build())?;
        let text = response.body_mut().with_config().limit(u64::MAX).read_to_string()?;
        Ok(Self { status: response.status().as_u16(), text })
    }

    /// A plain HTTP GET. `None` if nothing answers.
    pub fn get(url: &str) -> Option<Self> {
        Self::fetch(&http_agent(None), Request::get(url).body(String::new()).unwrap()).ok()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(value) => value,
            Err(error) => {
                panic!("the answer ({}) is not JSON: {error}: {}", self.status, self.text)
            }
        }
    }
}

/// What names an object: its URL path, or the object itself.
pub trait Locate {
    fn path(&self) -> String;
}

impl Locate for str {
    fn path(&self) -> String {
        self.into()
    }
}

impl Locate for String {
    fn path(&self) -> String {
        self.clone()
    }
}

impl Locate for Value {
    fn path(&self) -> String {
        format!(
            "{}/{}",
            collection_of(self),
            self["metadata"]["name"].as_str().expect("the object has no name")
        )
    }
}

pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if kind == "endpoints" => kind,
        _ if kind.ends_with('s') => kind + "es",
        _ => kind + "s",
    }
}

fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope =
        if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{api_version}{scope}/{}", plural(kind))
}

fn collection_of(object: &Value) -> String {
    let field =
        |name: &str| object[name].as_str().unwrap_or_else(|| panic!("no {name} in {object}"));
    collection(
        field("apiVersion"),
        field("kind"),
        object["metadata"]["namespace"].as_str().unwrap_or(""),
    )
}

/// One user's connection. The methods that give a `Value` panic unless the server agrees.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    server: String,
    token: String,
    user_agent: String,
}

impl Client {
    pub fn new(server: &str, ca_pem: &str, token: &str) -> Self {
        Self {
            agent: http_agent(Some(ca_pem)),
            server: server.into(),
            token: token.into(),
            user_agent: "lab".into(),
        }
    }

    /// Another user, on the same connections.
    pub(crate) fn with_token(&self, token: &str) -> Self {
        Self { token: token.into(), ..self.clone() }
    }

    /// The same user with another user agent. Up to its first `/`, that is also the field manager.
    pub fn with_agent(&self, user_agent: &str) -> Self {
        Self { user_agent: user_agent.into(), ..self.clone() }
    }

    fn prepare(&self, method: &str, path: &str, body: Option<(&str, &Value)>) -> Request<String> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("User-Agent", &self.user_agent);
        match body {
            Some((content_type, body)) => {
                request.header("Content-Type", content_type).body(body.to_string())
            }
            None => request.body(String::new()),
        }
        .unwrap_or_else(|error| panic!("cannot form {method} {path}: {error}"))
    }

    /// Any request; an error means that no answer came. The body of a PATCH is a merge patch.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Response, ureq::Error> {
        let content_type = if method == "PATCH" { MERGE_PATCH } else { JSON };
        Response::fetch(
            &self.agent,
            self.prepare(method, path, body.map(|body| (content_type, body))),
        )
    }

    /// Any request, whatever its status.
    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> Response {
        match self.try_request(method, path, body) {
            Ok(response) => response,
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    /// Any request that must succeed.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Value {
        let response = self.request(method, path, body);
        assert!(response.is_success(), "{method} {path}: {} {}", response.status, response.text);
        response.json()
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.send("POST", &collection_of(&object), Some(&object))
    }

    /// Creates the object, or updates it by server-side apply.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        let manager = self.user_agent.split(['/', ' ']).next().unwrap_or_default();
        let path = format!("{}?force=true&fieldManager={manager}", object.path());
        let request = self.prepare("PATCH", &path, Some(("application/apply-patch+yaml", &object)));
        let response = Response::fetch(&self.agent, request).expect("no answer to an apply");
        assert!(response.is_success(), "apply {path}: {} {}", response.status, response.text);
        response.json()
    }

    #[track_caller]
    pub fn get(&self, object: &(impl Locate + ?Sized)) -> Value {
        self.send("GET", &object.path(), None)
    }

    /// `None` if it does not exist.
    #[track_caller]
    pub fn find(&self, object: &(impl Locate + ?Sized)) -> Option<Value> {
        let response = self.request("GET", &object.path(), None);
        assert!(
            matches!(response.status, 200 | 404),
            "GET {}: {} {}",
            object.path(),
            response.status,
            response.text
        );
        response.is_success().then(|| response.json())
    }

    /// The objects of a kind in `namespace`, or everywhere if that is empty.
    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        let mut list = self.get(&collection(api_version, kind, namespace));
        let mut items = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        items
    }

    /// A JSON merge patch: lists are replaced whole, and `null` removes.
    #[track_caller]
    pub fn patch(&self, object: &(impl Locate + ?Sized), patch: Value) -> Value {
        self.send("PATCH", &object.path(), Some(&patch))
    }

    /// Merges `status` into the object's status.
    #[track_caller]
    pub fn patch_status(&self, object: &(impl Locate + ?Sized), status: Value) -> Value {
        self.patch(&format!("{}/status", object.path()), json!({"status": status}))
    }

    /// Reads, changes and PUTs the whole object, again after a conflict.
    #[track_caller]
    pub fn update(&self, object: &(impl Locate + ?Sized), change: impl Fn(&mut Value)) -> Value {
        let path = object.path();
        eventually(&format!("an update of {path} without a conflict"), || {
            let mut current = self.get(&path);
            change(&mut current);
            let response = self.request("PUT", &path, Some(&current));
            assert!(
                matches!(response.status, 200 | 409),
                "PUT {path}: {} {}",
                response.status,
                response.text
            );
            response.is_success().then(|| response.json())
        })
    }

    /// A graceful delete with background propagation, as kubectl sends it.
    #[track_caller]
    pub fn delete(&self, object: &(impl Locate + ?Sized)) -> Value {
        self.delete_with(object, json!({"propagationPolicy": "Background"}))
    }

    #[track_caller]
    pub fn force_delete(&self, object: &(impl Locate + ?Sized)) -> Value {
        self.delete_with(object, json!({"gracePeriodSeconds": 0}))
    }

    /// A delete with these DeleteOptions.
    #[track_caller]
    pub fn delete_with(&self, object: &(impl Locate + ?Sized), options: Value) -> Value {
        self.send("DELETE", &object.path(), Some(&options))
    }

    /// An eviction with these DeleteOptions.
    #[track_caller]
    pub fn evict(&self, pod: &Value, options: Value) -> Response {
        let metadata =
            json!({"name": pod["metadata"]["name"], "namespace": pod["metadata"]["namespace"]});
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
        self.request("POST", &format!("{}/eviction", pod.path()), Some(&eviction))
    }

    /// Waits until the object exists and satisfies `condition`.
    #[track_caller]
    pub fn wait_for(
        &self,
        object: &(impl Locate + ?Sized),
        what: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Value {
        eventually(&format!("{}: {what}", object.path()), || self.find(object).filter(&condition))
    }

    #[track_caller]
    pub fn wait_until_gone(&self, object: &(impl Locate + ?Sized)) {
        wait_until(&format!("{} to go", object.path()), || self.find(object).is_none());
    }

    /// The events of a watch, until it ends. `path` has the query, with `watch=true`. `None` if it is refused.
    pub fn watch(&self, path: &str) -> Option<impl Iterator<Item = Value> + use<>> {
        let response = self
            .agent
            .run(self.prepare("GET", path, None))
            .ok()
            .filter(|r| r.status().is_success())?;
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        Some(lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()))
    }
}
