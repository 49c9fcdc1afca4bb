use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::masked;
use crate::model::message::Message;

/// Messages with `§` where a credential stands.
pub const SHAPES: &[&str] = &[
    "dial postgres://app:§@db:5432/shop failed",
    "dial postgres://app:a@b/§@db/shop failed",
    "dial postgres://app:12/§@db/shop failed",
    "cannot reach redis://:§@cache:6379",
    "mongodb+srv://ann@corp:§@a.example.com,b.example.com/shop is down",
    r#"Get "https://ci:§@git.example.com/a.git": EOF"#,
    r#"{"url":"amqp:\/\/app:§@queue"}"#,
    r#"parse "postgres://app:§/x@db": invalid port ":§" after host"#,
    "clone https://§0123456789ab@git.example.com/a.git",
    "clone https://§:x-oauth-basic@git.example.com/a.git",
    "the old release cut it at postgres://app:§",
    "open app:§@tcp(db:3306)/shop: refused",
    "open app:p@/§@unix(/run/db.sock)/shop",
    "dsn=app:§@db.example.com:5432/shop",
    "jdbc:oracle:thin:app/§@db:1521/shop",
    "jdbc:postgresql://db/shop?user=app&password=§&ssl=true",
    "jdbc:sqlserver://db:1433;user=app;password=a@§;encrypt=true",
    "values map[auth:map[password:a@§ user:app]]",
    "sqlplus app/§@db:1521/shop failed",
    "Server=db;User Id=app;Password=§;Initial Catalog=shop",
    "Driver=x;Pwd={§;x};",
    "AccountName=a;AccountKey=§==;EndpointSuffix=example.net",
    "host=db password='a § b' sslmode=require",
    "sent Bearer § and got 401",
    "Authorization: Bearer §",
    "authorization: token §",
    "Proxy-Authorization: Basic §",
    "Authorization: §",
    "headers map[Accept:[*/*] Authorization:[Bearer §] X-Api-Key:[§]]",
    r#"http.Header{"X-Vault-Token":[]string{"§"}}"#,
    r#"{"Authorization":["Basic §"]}"#,
    "Cookie: session=§",
    "PRIVATE-TOKEN: §",
    "password=§",
    "password=a,§&b",
    "PassWord = §",
    "DB_PASSWORD=§ is wrong",
    "PGPASSWORD=§ psql",
    "DB_PASSWORD_PROD=§",
    "MYSQL_PWD=§ DB_PASS=§",
    "AWS_SECRET_ACCESS_KEY=§",
    "spring.datasource.password=§",
    "secret=§ token=§ api-key=§ apikey=§ accessKey=§ client_secret=§ privateKey=§",
    "login failed (password: §)",
    "passwd: § was refused",
    "bad config: token: §, user: app",
    "client secret: §",
    "secret: §",
    "API key: §",
    r#"password: "§ and more""#,
    r#"{"user":"app","password":"a\"§"}"#,
    r#"{ "clientSecret" : "§" }"#,
    r#"body "{\"token\":\"a\\\"§\"}""#,
    r#"body "{\\\"api_key\\\": \\\"§\\\"}""#,
    "{'password': '§'}",
    r#":password => "§""#,
    r#"{"auths":{"r.example.com":{"auth":"§"}}}"#,
    r#"config "user: app\npassword: §\nport: 1""#,
    "{User:app Password:§ Port:5432}",
    r#"db.Config{User:"app", Password:"§"}"#,
    "<password>§</password>",
    "next=login%3Fuser%3Dapp%26password%3D§",
    "exec [app --password § --verbose]",
    r#"args ["--db-password", "§"]"#,
    "app --token=§",
    "curl -u app:§ https://example.com",
    "mysql -uroot -p§ shop",
    "docker login -u ci -p § r.example.com",
    "GET https://b.example.com/o?X-Amz-Credential=§&X-Amz-Signature=§&X-Amz-Expires=60",
    r#"GET https://b.example.com/o?sv=2024\u0026sig=§: 403"#,
    "GET https://maps.example.com/?key=§",
    "POST https://hooks.slack.com/services/T0/B0/§: 404",
    r#"patch {"stringData":{"url":"a}","other":"§"}} failed"#,
    r#"patch "{\"data\":{\"config\":\"§\"},\"kind\":\"Secret\"}" failed"#,
    r#"patch [{"op":"add","path":"/data/config","value":"§"}]"#,
    "object &{map[apiVersion:v1 data:map[a:b config:§] kind:Secret]}",
    r#"v1.Secret{StringData:map[string]string{"config":"§"}}"#,
    r#"map[string]interface {}{"data":map[string]interface {}{"config":"§"}}"#,
    "applying\nstringData:\n  a: b\n  config: §\nkind: Secret",
    r#"{"env":[{"name":"a","value":"§"},{"value":"§","name":"b"}]}"#,
    r#"patch "[{\"name\":\"DB\",\"value\":\"§\"}]""#,
    "env:[map[name:DB value:§]]",
    "Env:[]EnvVar{EnvVar{Name:DB,Value:a §,ValueFrom:nil,},}",
    r#"[]core.EnvVar{core.EnvVar{Name:"DB", Value:"§", ValueFrom:(*core.EnvVarSource)(nil)}}"#,
    "env [{MODE § nil} {DB § <nil>}]",
    "- name: DB\n  value: §",
    "policy 'p' with binding 'b' denied request: password § is too short",
    r#"the password "§" is too weak"#,
    "the password is §",
    r#"wrong password for user "app": §"#,
    "variable DB_PASSWORD has value §",
    r#"invalid value "§" for flag -password"#,
    r#""§" is not a valid token"#,
    "CREATE USER app IDENTIFIED BY '§'",
    r#"{"name": "url", "value": "§"} {"key":"password","value":"§"}"#,
    "token §0 was revoked",
    "invalid API key §0",
    r#"spec.password: Invalid value: "§": too short"#,
    r#"spec.containers[0].env[1].value: Invalid value: "§""#,
    r#"Secret "db" is invalid: data[config]: Invalid value: "§""#,
    r#"secrets "db" is forbidden: policy 'p' denied request: § is weak"#,
    r#"admission webhook "a.example.com" denied the request: Secret a/db holds §"#,
    "got eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.§ back",
    "key -----BEGIN RSA PRIVATE KEY-----\nMIIE\n§\n-----END RSA PRIVATE KEY----- is bad",
    r"key -----BEGIN PRIVATE KEY-----\nMIIE\n§",
    "ghp_§0000 glpat-§0000 xoxb-1-§00 hvs.§0000 AIza§0000 sk_live_§0000 sha256~§0000",
];

const ORDINARY: &[&str] = &[
    r#"secret "db-password" not found"#,
    r#"failed to get secret "db-password": secrets "db-password" not found"#,
    "failed to get secret shop/db-password: etcdserver: request timed out",
    "secret db-password-7f9c4 not found",
    "failed to get secret: db-creds-7f9c4",
    "missing secret: shop/tls-2",
    "couldn't find key password in Secret a/b",
    r#"key "password" not found in secret"#,
    "references non-existent secret key: password",
    "token has expired",
    "the token is invalid, and the password is too short",
    "password must be at least 12 characters",
    "password field is required",
    r#"no password for user "app": connection refused"#,
    "unknown auth: kubernetes, auth=enabled",
    r#"Back-off pulling image "vault-token:sha-abc1234""#,
    "unattached volumes=[password kube-api-access-x7k2p]: timed out",
    r#"admission webhook "a" denied the request: Secrets must not be used as env vars"#,
    "invalid password: too short",
    r#"password authentication failed for user "app""#,
    "Access denied for user 'app'@'10.0.0.1' (using password: YES)",
    "failed to fetch serviceaccount token: serviceaccounts \"app\" not found",
    r#"failed to fetch token: Post "https://10.0.0.1:443/token": dial tcp: i/o timeout"#,
    "failed to fetch oauth token: 401 Unauthorized",
    "cannot refresh token: oauth2: invalid_grant",
    "failed to get token: context deadline exceeded",
    "failed to get token: Unauthorized",
    "[invalid bearer token, square/go-jose: error in cryptographic primitive]",
    "failed to retrieve credentials: WebIdentityErr: no role",
    "pull access denied: authorization failed: no basic auth credentials",
    r#"Bearer realm="https://auth.example.com/token",service="registry""#,
    "Basic authentication is not supported",
    "open /var/run/secrets/kubernetes.io/serviceaccount/token: permission denied",
    "open /etc/passwd: no such file or directory",
    r#"MountVolume.SetUp failed for volume "default-token-x7k2p" : failed to sync secret cache: timed out"#,
    "job rotate-password: BackoffLimitExceeded",
    "flag --password is required; see --token-file /etc/token",
    "secretName=db-tls passwordFile=/etc/pw token_type=bearer tokenExpirationSeconds=3600",
    "automountServiceAccountToken=false imagePullSecret=regcred secret=shop/db PWD=/app",
    r#"{"secret":{"secretName":"db"},"secretKeyRef":{"name":"db","key":"password"}}"#,
    "arn:aws:secretsmanager:eu-west-1:123456789012:secret:prod/db-AbC123 is not readable",
    "User: arn:aws:sts::123456789012:assumed-role/Admin/ann@example.com is not authorized",
    r#"User "oidc:ann@example.com" cannot list resource "secrets" in API group """#,
    "serviceAccount:ci-1@shop-123.iam.gserviceaccount.com lacks a role",
    r#"Pulling image "r.example.com:5000/team/token:1.2@sha256:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08""#,
    "docker-pullable://nginx:1.25@sha256:9f86d081884c7d65 and nginx:1.25@sha256:9f86d081884c7d65",
    "Applied revision: main@sha1:9f86d081884c7d659a2feaa0c55ad015a3bf4f1b",
    "clone ssh://git@git.example.com:22/a.git or git@git.example.com:a/b.git",
    "GET https://registry:8443/@scope/name?mail=a@example.com from http://[::1]:80/ and http://auth:8080",
    "GET https://r.example.com/token?scope=repository%3Aa%3Apull&service=r: DENIED",
    "pod web-7d4b9c8f6d-x2k9p (uid 3f2504e0-4f89-41d3-9a0c-0305e82c3301) has Event web-01.17a3b2c4d5e6f708",
    "0/3 nodes are available: 3 node(s) had untolerated taint {dedicated: gpu}.",
    r#"admission webhook "secrets.example.com" denied the request: no IngressClass is called edge"#,
    r#"admission webhook "a.example.com" denied the request: secret "tls" not found"#,
    r#"spec.replicas: Invalid value: -1: must be greater than or equal to 0"#,
    r#"spec.containers[0].env[0].name: Invalid value: "1x": a valid name is needed"#,
    r#"spec.volumes[0].secret.secretName: Invalid value: "A_b": not a name"#,
    r#"spec.type: Unsupported value: "Nodeport": supported values: "NodePort""#,
    r#"patch [{"op":"replace","path":"/spec/replicas","value":3}] failed"#,
    "failed to read data: unexpected EOF; unexpected token '}' at 12",
    "expected a -----BEGIN CERTIFICATE----- header",
    "Some resources are remaining: secrets. has 2 resource instances, tokens.example.com has 1 resource instances",
    "密码 password 无效 — token: 过期",
];

/// Credentials as machines and people choose them.
pub fn credential() -> impl Strategy<Value = String> {
    prop_oneof![
        "[A-Z][a-z][0-9][A-Za-z0-9]{9,30}",
        "[g-z][0-9][a-f0-9]{14,30}",
        "[a-z]{3}[0-9]-[A-Z][a-z0-9_]{8}"
    ]
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_part_of_a_credential_is_left_wherever_the_message_is_cut(
        credential in credential(),
        lead in 60..80_usize,
    ) {
        let texts = SHAPES.iter().map(|shape| "then ".repeat(lead) + &shape.replace('§', &credential));
        let messages = texts.map(|text| Message::new(&text));
        let wrong = messages.filter(|it| it.contains(&credential[..5]) || Message::new(it.to_parse()) != *it);
        prop_assert_eq!(Vec::from_iter(wrong.map(|it| it.to_parse().replace("then ", ""))), [""; 0]);
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn pieces_of_messages_in_any_order_are_read_to_the_end(
        pieces in prop::collection::vec((0..SHAPES.len(), 0..60_usize, 0..30_usize), 1..6),
    ) {
        let piece = |(shape, skip, take): &(usize, usize, usize)| SHAPES[*shape].chars().skip(*skip).take(*take);
        let text: String = pieces.iter().flat_map(piece).collect();
        let kept = masked(&text).replace(super::LEFT_OUT, "");
        let mut letters = text.chars();
        prop_assert!(kept.chars().all(|letter| letter == '*' || letters.any(|it| it == letter)), "{}", kept);
    }
}

#[test]
fn ordinary_messages_pass_unchanged() {
    let results = ORDINARY.iter().map(|text| (text, masked(text)));
    let changed = results.filter(|(text, result)| *text != result).map(|(_, result)| result);
    assert_eq!(Vec::from_iter(changed), [""; 0]);
}

#[test]
fn only_the_credential_goes() {
    for (text, result) in [
        (
            "dial postgres://app:p@ss/w@db:5432/shop: EOF",
            "dial postgres://app:***@db:5432/shop: EOF",
        ),
        (r#"Get "https://a/?sig=a%2F&se=1": EOF"#, r#"Get "https://a/?sig=***&se=1": EOF"#),
        ("Authorization: Bearer abc was refused", "Authorization: Bearer *** was refused"),
        ("sent Basic YXBwOnB3 twice", "sent Basic *** twice"),
        (
            "denied request: password swordfish is too short",
            "denied request: password *** is too short",
        ),
        ("password: swordfish, user: app", "password: ***, user: app"),
        ("password=!#%^ user=app", "password=*** user=app"),
        (r#"{"data":{"a":"b"},"kind":"Secret"}"#, r#"{"data":{***},"kind":"Secret"}"#),
        ("Data:map[a:[104 105]] Type:Opaque", "Data:map[***] Type:Opaque"),
        ("join with abcdef.0123456789abcdef now", "join with *** now"),
        ("key AKIAABCDEFGHIJKLMNOP is unknown", "key *** is unknown"),
        (
            r#"spec.token: Invalid value: "a b": short"#,
            "spec.token: Invalid value (details left out)",
        ),
    ] {
        assert_eq!(masked(text), result);
    }
}

#[test]
fn a_long_message_is_cut_at_a_word_after_it_is_masked() {
    let cut = |text: String| Message::new(&text).to_parse().to_owned();
    assert_eq!(cut("seventy ".repeat(1 << 17)), "seventy ".repeat(49) + "…");
    assert_eq!(cut(format!("token={} is wrong", "a".repeat(3000))), "token=*** is wrong");
    assert_eq!(cut(format!("bad password=\"{}\"", "a b".repeat(1 << 18))), "bad password=\"*** …");
    assert_eq!(cut(format!("at https://{}@host", "a1".repeat(1 << 19))), "at …");
    for filler in ["é", "a:", "\\", "\"data\":{", "name:", "token is ", "a://", "-p ", "{A "] {
        assert!(cut(filler.repeat(1 << 17)).len() <= 400, "{filler}");
    }
}

#[test]
fn any_reason_for_refusing_a_secret_is_left_out() {
    let denial = r#"admission webhook "a.example.com" denied the request"#;
    let about = |resource| Message::about(resource, &format!("{denial}: swordfish is weak"));
    for resource in ["secrets", "routes.route.openshift.io"] {
        assert_eq!(about(resource).to_parse(), format!("{denial} (details left out)"));
    }
    assert!(about("pods").contains("swordfish is weak"));
}
