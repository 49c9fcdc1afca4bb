//! Real registries on loopback. They share one store, so an image is pushed once, to the open one.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use plumbline_lab::{
    Authority, Certificate, Process, Scratch, Value, free_port, http_agent, json, tool,
};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};

use crate::support::{isolated, text};

pub const USER: &str = "reader";
pub const PASSWORD: &str = "open-sesame";
pub const IDENTITY_TOKEN: &str = "refresh-me";
const PASSWORD_BCRYPT: &str = "$2b$04$X7aiaGwMEba0Wtp2CdYj8.cCBNWvnZgsEWMnZJ03TGGPQzQOImA2O";

pub static REGISTRIES: LazyLock<Registries> = LazyLock::new(Registries::start);

/// Each is `127.0.0.1:PORT`.
pub struct Registries {
    pub open: String,
    /// With TLS.
    pub with_password: String,
    /// Its token service wants a login for every repository but those under `public/`.
    pub with_tokens: String,
    pub authority: Authority,
    _processes: Vec<Process>,
    _folder: Scratch,
}

impl Registries {
    fn start() -> Self {
        let (folder, authority) = (Scratch::new(), Authority::new());
        let certificate = authority.issue();
        let tls = json!({
            "certificate": folder.write("cert.pem", &certificate.cert_pem),
            "key": folder.write("key.pem", &certificate.key_pem),
        });
        let passwords = folder.write("htpasswd", format!("{USER}:{PASSWORD_BCRYPT}\n"));
        let tokens = json!({"token": {
            "realm": serve_tokens(certificate), "service": "lab", "issuer": "lab",
            "rootcertbundle": folder.write("ca.pem", authority.pem()),
        }});
        let mut processes = Vec::new();
        let [open, with_password, with_tokens] = [
            (json!({}), None),
            (tls, Some(json!({"htpasswd": {"realm": "lab", "path": passwords}}))),
            (json!({}), Some(tokens)),
        ]
        .map(|(tls, auth)| {
            let address = format!("127.0.0.1:{}", free_port());
            let mut config = json!({
                "version": "0.1",
                "storage": {"filesystem": {"rootdirectory": folder.path().join("store")}},
                "http": {"addr": address, "tls": tls},
            });
            config.as_object_mut().unwrap().extend(auth.map(|auth| ("auth".to_owned(), auth)));
            let mut command = isolated(tool("docker-registry"));
            command.arg("serve").arg(folder.write(&format!("{address}.yaml"), config.to_string()));
            let mut process = Process::spawn_logged(&mut command, &folder.path().join("log"));
            process.wait_until_ready(|| std::net::TcpStream::connect(&address).is_ok());
            processes.push(process);
            address
        });
        Self { open, with_password, with_tokens, authority, _processes: processes, _folder: folder }
    }

    fn put(&self, url: &str, media_type: &str, body: &str) {
        let response = http_agent(None).put(url).content_type(media_type).send(body).unwrap();
        assert_eq!(response.status(), 201, "{url}: {:?}", response.into_body().read_to_string());
    }

    /// Pushes an image without layers, under the tag `1`. `docker` chooses Docker's media types
    /// over OCI's. Gives its descriptor.
    pub fn push(&self, repository: &str, docker: bool, labels: Value) -> Value {
        let (manifest_type, config_type) = match docker {
            true => ("docker.distribution.manifest.v2", "docker.container.image.v1"),
            false => ("oci.image.manifest.v1", "oci.image.config.v1"),
        };
        let config = json!({"os": "linux", "architecture": "amd64", "config": {"Labels": labels}})
            .to_string();
        let pointer = descriptor(config_type, &config);
        let uploads = format!("http://{}/v2/{repository}/blobs/uploads/", self.open);
        let begun = http_agent(None).post(uploads).send_empty().unwrap();
        let location = begun.headers()["location"].to_str().unwrap();
        let url = format!("{location}&digest={}", text(&pointer["digest"]));
        self.put(&url, "application/octet-stream", &config);
        self.push_manifest(repository, manifest_type, json!({"config": pointer, "layers": []}))
    }

    pub fn push_manifest(&self, repository: &str, kind: &str, mut manifest: Value) -> Value {
        let media_type = format!("application/vnd.{kind}+json");
        (manifest["schemaVersion"], manifest["mediaType"]) = (2.into(), media_type.as_str().into());
        let url = format!("http://{}/v2/{repository}/manifests/1", self.open);
        self.put(&url, &media_type, &manifest.to_string());
        descriptor(kind, &manifest.to_string())
    }
}

fn descriptor(kind: &str, content: &str) -> Value {
    let hash = ring::digest::digest(&ring::digest::SHA256, content.as_bytes());
    let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    json!({"mediaType": format!("application/vnd.{kind}+json"), "size": content.len(), "digest": format!("sha256:{hex}")})
}

pub fn basic(password: &str) -> String {
    BASE64_STANDARD.encode(format!("{USER}:{password}"))
}

/// A server that answers each request, given whole, with a status, headers and a body.
/// Gives its address and the number of connections so far.
pub fn stub(
    answer: impl Fn(&str) -> (String, String) + Send + 'static,
) -> (String, Arc<AtomicUsize>) {
    let (listener, calls) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    let given = (listener.local_addr().unwrap().to_string(), calls.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().map(BufReader::new) {
            calls.fetch_add(1, Ordering::Relaxed);
            // A client tries TLS first.
            if !stream
                .fill_buf()
                .is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase))
            {
                continue;
            }
            let mut request = String::new();
            while !request.ends_with("\r\n\r\n") && stream.read_line(&mut request).unwrap() > 0 {}
            let length = request
                .lines()
                .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            let (head, body) = answer(&request);
            let _ = write!(
                stream.get_mut(),
                "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    given
}

/// The registry verifies these tokens, so one for the wrong service or scope gets nothing.
fn serve_tokens(certificate: Certificate) -> String {
    let (address, _) = stub(move |request| {
        let form = match request.starts_with("POST") {
            true => request.rsplit('\n').next(),
            false => request.split([' ', '?']).nth(2),
        };
        let field = |name: &str| {
            let mut fields = form_urlencoded::parse(form.unwrap().as_bytes());
            fields.find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
        };
        let scope = field("scope");
        let [kind, name, action] = scope.split(':').collect::<Vec<_>>()[..] else {
            panic!("{scope}")
        };
        let is_known =
            request.contains(&basic(PASSWORD)) || field("refresh_token") == IDENTITY_TOKEN;
        if !is_known && !name.starts_with("public/") {
            return ("401 Unauthorized".to_owned(), String::new());
        }
        let access = json!([{"type": kind, "name": name, "actions": [action]}]);
        let claims =
            json!({"iss": "lab", "aud": field("service"), "exp": u32::MAX, "access": access});
        let key = if request.starts_with("POST") { "access_token" } else { "token" };
        ("200 OK".to_owned(), json!({key: sign(&certificate, &claims)}).to_string())
    });
    format!("http://{address}/token")
}

fn sign(certificate: &Certificate, claims: &Value) -> String {
    let body = |pem: &str| pem.lines().filter(|line| !line.starts_with('-')).collect::<String>();
    let header = json!({"typ": "JWT", "alg": "ES256", "x5c": [body(&certificate.cert_pem)]});
    let signed =
        [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let (random, key) =
        (SystemRandom::new(), BASE64_STANDARD.decode(body(&certificate.key_pem)).unwrap());
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key, &random).unwrap();
    format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(key.sign(&random, signed.as_bytes()).unwrap())
    )
}
