//! How kubeconfigs are written, saved and merged.

use super::Expect::*;
use super::*;

pub fn cases(trial: &mut Trial) {
    tokens(trial);
    spellings(trial);
    merging(trial);
}

fn tokens(trial: &mut Trial) {
    let token = trial.token.clone();
    trial.folder.write("token", format!("{token}\r\n"));
    trial.with_user("a token file's newline", json!({"tokenFile": "token"}), BothWork);
    trial.with_user("a stale token too", json!({"tokenFile": "token", "token": "x"}), BothWork);
    let newline = json!({"token": format!("{token}\n")});
    trial.with_user("a token's newline", newline, OnlyPlumblineWorks);
    let broken = json!({"token": format!("{CANARY}\n{CANARY}")});
    trial.with_user("a token of two lines", broken, BothFail("token has a line break"));
    trial.with_user("a wrong token", json!({"token": CANARY}), BothFail("(401)"));
    trial.with_user(
        "no token file",
        json!({"tokenFile": "old/token"}),
        BothFail("old/token, that"),
    );
    let endless = trial.kubeconfig(json!({}), json!({"tokenFile": "/dev/zero"}));
    trial.refuses("an endless token file", endless, "file too large");
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "yes"});
    let endless = trial.kubeconfig(json!({}), json!({"exec": plugin}));
    trial.refuses("an endless plugin", endless, "wrote more than 16 MiB");
    let empty = json!({
        "token": token, "tokenFile": "", "client-certificate": "", "client-key-data": "",
        "username": "", "password": "", "as": "", "exec": null,
    });
    trial.with_user("empty fields", empty, BothWork);
    let admin = trial.lab.token(&User::person("admin"));
    trial.with_user("impersonation", json!({"token": admin, "as": "jo"}), BothWork);
    trial.with_user(
        "forbidden impersonation",
        json!({"token": token, "as": "jo"}),
        BothFail("403"),
    );
}

fn spellings(trial: &mut Trial) {
    let ca = base64(trial.lab.authority().pem());
    let (start, rest) = ca.split_at(64);
    let yaml = format!(
        "apiVersion: v1
kind: Config
current-context: overridden
current-context: here
preferences:
clusters:
- name: unfinished
- name: here
  cluster:
    server: {}/
    insecure-skip-tls-verify: no
    proxy-url: ''
    tls-server-name: ''
    certificate-authority-data: |
      {start}
      {rest}
    extensions: [{{name: empty}}]
contexts:
- {{name: unfinished, context: {{}}}}
- {{name: here, context: {{cluster: here, user: me, namespace: ''}}}}
users:
- {{name: unused, user: {{exec: {{interactiveMode: '', env: null, provideClusterInfo: null}}}}}}
- {{name: other, user: {{auth-provider: {{name: azure, config: null}}}}}}
- {{name: me, user: {{token: '{}'}}, unknown: 1}}
",
        trial.lab.url(),
        trial.token
    );
    trial.with_file("untidy YAML", &yaml, &[], BothWork);
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    trial.with_file("a BOM and CRLF", &windows, &[], BothWork);
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    trial.with_file("UTF-16", &utf16, &[], BothWork);
    trial.with_file("half a character", [0xff, 0xfe, b'a'], &[], BothFail("is not valid"));
}

fn merging(trial: &mut Trial) {
    let whole = trial.kubeconfig(json!({}), json!({"tokenFile": "only-here"}));
    std::fs::create_dir(trial.folder.path().join("team")).unwrap();
    trial.folder.write("team/only-here", &trial.token);
    let first = json!({"current-context": "", "users": whole["users"], "clusters": null});
    trial.folder.write("team/first", first.to_string());
    trial.folder.write("empty", "");
    let paths = ["absent", "empty", "team/first", "config"];
    let list = std::env::join_paths(paths.map(|name| trial.folder.path().join(name))).unwrap();
    let list = format!(":{}", list.display());
    let last = trial.kubeconfig(json!({}), json!({"token": "shadowed"}));
    trial.with_file("merged files", last.to_string(), &[("KUBECONFIG", &list)], BothWork);
}
