//! No kubeconfig gives a panic, or an error that holds a key, a token or a password.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const CANARY: &str = "Zq7canaryXk9Wv3secretPl5";
/// A piece of this length is a leak. It is a multiple of 3, so it keeps its base64 form.
const PIECE: usize = 9;

struct Secrets {
    certificate: String,
    key: String,
    pieces: Vec<String>,
}

impl Secrets {
    fn new() -> Self {
        let pair = rcgen::generate_simple_self_signed(["client".to_owned()]).unwrap();
        let key = pair.signing_key.serialize_pem();
        let body: String = key.lines().filter(|line| !line.starts_with('-')).collect();
        let der = pair.signing_key.serialize_der();
        let secrets = [CANARY.as_bytes(), body.as_bytes(), &der];
        let pieces = secrets.iter().flat_map(|secret| secret.windows(PIECE)).flat_map(|piece| {
            let hex: String = piece.iter().map(|byte| format!("{byte:02x}")).collect();
            let decimal = format!("{piece:?}").trim_matches(['[', ']']).to_owned();
            let text = String::from_utf8_lossy(piece).into_owned();
            [text, BASE64_STANDARD.encode(piece), hex.to_uppercase(), hex, decimal]
        });
        Self { certificate: pair.cert.pem(), pieces: pieces.collect(), key }
    }

    fn are_in(&self, text: &str) -> bool {
        self.pieces.iter().any(|piece| text.contains(piece))
    }

    /// Connecting sends nothing, so none of these addresses is called.
    fn kubeconfigs(&self, mut change: impl FnMut(&str) -> String) -> Vec<String> {
        let (key, secret) = (change(&self.key), change(CANARY));
        let certificate = BASE64_STANDARD.encode(&self.certificate);
        let both = BASE64_STANDARD.encode(change(&format!("{}{}", self.key, self.certificate)));
        let cluster = |field: &str, value: &str| {
            let mut cluster =
                json!({"server": "https://127.0.0.1:1", "certificate-authority-data": certificate});
            cluster[field] = value.into();
            cluster
        };
        let status = json!({"clientCertificateData": self.certificate, "clientKeyData": key});
        let printing = |text: String| json!({"exec": {"command": "/bin/sh", "args": ["-c", r#"printf %s "$0""#, text]}});
        let users = [
            json!({"token": secret}),
            json!({"tokenFile": secret}),
            json!({"username": "me", "password": secret}),
            json!({"client-certificate-data": certificate, "client-key-data": BASE64_STANDARD.encode(&key)}),
            json!({"client-certificate-data": certificate, "client-key-data": key}),
            json!({"client-certificate-data": certificate, "client-key": key}),
            json!({"client-certificate-data": both, "client-key-data": both}),
            json!({"auth-provider": {"name": "gcp", "config": {"id-token": secret}}}),
            json!({"auth-provider": {"name": "oidc", "config": {"refresh-token": secret}}}),
            printing(json!({"status": status}).to_string()),
            printing(change(&json!({"status": {"token": CANARY}}).to_string())),
            printing(json!({"status": {"token": "t", "expirationTimestamp": secret}}).to_string()),
        ];
        let clusters = [
            cluster("proxy-url", &format!("ftp://me:{secret}@127.0.0.1:1")),
            cluster("proxy-url", &format!("me:{secret}@127.0.0.1:1")),
            cluster("server", &format!("https://me:{secret}@127.0.0.1:1")),
            cluster("certificate-authority-data", &both),
        ];
        let users = users.map(|user| kubeconfig(cluster("proxy-url", ""), user));
        users.into_iter().chain(clusters.map(|cluster| kubeconfig(cluster, json!({})))).collect()
    }
}

fn mutate(random: &mut fastrand::Rng, text: &str) -> String {
    const INSERTS: [&str; 16] =
        ["\n", "\r", "\\n", " ", "\0", "\"", "'", ":", "/", "#", "@", "é", "{", "[", "*", "!"];
    let at = text.floor_char_boundary(random.usize(..=text.len()));
    let (before, after) = text.split_at(at);
    let insert = INSERTS[random.usize(..INSERTS.len())];
    match random.u8(..5) {
        0 => before.to_owned(),
        1 => format!("{before}{}", after.chars().skip(random.usize(1..20)).collect::<String>()),
        2 => text.replace('\n', insert) + insert,
        _ => format!("{before}{insert}{after}"),
    }
}

#[test]
fn the_search_finds_a_secret_in_each_encoding() {
    let secrets = Secrets::new();
    let hex: String = CANARY.bytes().map(|byte| format!("{byte:02x}")).collect();
    let shifted = BASE64_STANDARD.encode(format!("x{CANARY}"));
    for leak in [CANARY, &hex, &shifted, &format!("{:?}", secrets.key.as_bytes()), &secrets.key] {
        assert!(secrets.are_in(leak));
    }
}

#[tokio::test]
#[ignore = "needs sh; scripts/test runs it"]
async fn no_damaged_kubeconfig_is_quoted() {
    let (folder, secrets, mut random) = (folder(), Secrets::new(), fastrand::Rng::with_seed(11));
    let mut files = Vec::new();
    for _ in 0..40 {
        files.extend(secrets.kubeconfigs(|text| mutate(&mut random, text)));
        // A damaged command could name some other program.
        let intact = secrets.kubeconfigs(str::to_owned);
        let without_plugin = intact.iter().filter(|file| !file.contains("\"exec\""));
        files.extend(without_plugin.map(|file| mutate(&mut random, file)));
    }
    let mut refused = 0;
    for file in &files {
        let shown = match connect(&folder, file).await {
            Ok(client) => client.server().to_owned(),
            Err(error) => {
                refused += 1;
                format!("{error} {error:?}")
            }
        };
        assert!(!secrets.are_in(&shown) && !shown.contains('\n'), "{shown}\nfrom {file}");
    }
    assert!(refused > 100 && files.len() - refused > 100, "{refused} of {}", files.len());
}

#[tokio::test]
async fn a_kubeconfig_given_in_place_of_its_path_is_not_quoted() {
    let secrets = Secrets::new();
    let content = secrets.kubeconfigs(str::to_owned).remove(0);
    for text in [BASE64_STANDARD.encode(&content), content] {
        let options = ConnectOptions { kubeconfig: Some(text.into()), context: None };
        let error = Client::connect(options).await.err().unwrap().0;
        assert!(error.ends_with("not its content") && !secrets.are_in(&error), "{error}");
    }
}
