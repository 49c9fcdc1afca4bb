//! Runs one of the lab's pods for real, as near as can be without a container runtime: its own
//! arguments and volumes, its account's token, a root that holds nothing else, and no privilege.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Lab, Plumbline, Value, eventually, free_port, tool};

use crate::support::{BINARY, items, run, text};

/// Stands for the address of every pod. Each has a port of its own.
pub const ADDRESS: &str = "127.0.0.2";

/// The pods that the manifests in this namespace made, once there are `count`.
pub fn pods(lab: &Lab, namespace: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} pods in {namespace}"), || {
        Some(lab.admin().list("v1", "Pod", namespace)).filter(|pods| pods.len() == count)
    })
}

pub fn start(lab: &Lab, pod: &Value, more_args: &[&str]) -> Plumbline {
    let root = lab.folder().path().join(pod.uid());
    lay_image(&root);
    lay_volumes(lab, pod, &root);

    let mut command = unprivileged_in(&root);
    command
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", lab.port().to_string());
    command.arg("/plumbline");
    let port = free_port();
    for arg in items(&pod["spec"]["containers"][0]["args"]).iter().map(text) {
        if arg.starts_with("--intake-listen=") {
            command.arg(format!("--intake-listen={}", intake_address(lab, pod)));
        } else if arg == "--metrics-listen=[::]:9753" {
            command.arg(format!("--metrics-listen={ADDRESS}:{port}"));
        } else if !arg.starts_with("--listen=") {
            command.arg(arg);
        }
    }
    let plumbline = Plumbline::with_command(command).port(port).args(more_args).start();
    assert_eq!(
        fs::read_link(format!("/proc/{}/root", plumbline.pid())).unwrap(),
        root.canonicalize().unwrap()
    );
    assert_ne!(
        fs::metadata(format!("/proc/{}", plumbline.pid())).unwrap().uid(),
        0,
        "it runs as root"
    );
    plumbline
}

/// That of the one Service which selects the pod's intake. The lab's Services are on loopback.
pub fn intake_address(lab: &Lab, pod: &Value) -> String {
    let mut services = lab.admin().list("v1", "Service", pod.namespace());
    services.retain(|service| {
        let mut selector = service["spec"]["selector"].as_object().unwrap().iter();
        service["spec"]["ports"][0]["targetPort"] == "intake"
            && selector.all(|(name, value)| pod["metadata"]["labels"][name] == *value)
    });
    let [service] = &services[..] else {
        panic!("{} intake Services select {}", services.len(), pod.name())
    };
    format!("{}:{}", text(&service["spec"]["clusterIP"]), service["spec"]["ports"][0]["port"])
}

fn unprivileged_in(root: &Path) -> Command {
    let user = std::env::var("PLUMBLINE_IMAGE_USER").unwrap_or("1000650000:0".into());
    let (uid, gid) = user.split_once(':').expect("the image's user is uid:gid");
    let mut command = Command::new(tool("unshare"));
    command.env_clear().arg("--root").arg(root);
    if rustix::process::geteuid().is_root() {
        command.args(["--setuid", uid, "--setgid", gid]);
    } else {
        command.args(["--user", "--map-user", uid, "--map-group", gid]);
    }
    command
}

/// The real image's files under `scripts/test-image`. Otherwise the test build and its libraries.
fn lay_image(root: &Path) {
    if let Some(image) = std::env::var_os("PLUMBLINE_IMAGE_ROOT") {
        run(Command::new("cp").arg("-a").arg(image).arg(root));
        return;
    }
    fs::copy(BINARY, place(root, "/plumbline")).unwrap();
    for library in
        run(Command::new("ldd").arg(BINARY)).split_whitespace().filter(|word| word.starts_with('/'))
    {
        fs::copy(library, place(root, library)).unwrap();
    }
}

fn lay_volumes(lab: &Lab, pod: &Value, root: &Path) {
    let write = |folder: &str, name: &str, content: &[u8]| {
        fs::write(place(root, &format!("{folder}/{name}")), content).unwrap();
    };
    let account = "/var/run/secrets/kubernetes.io/serviceaccount";
    write(account, "token", lab.pod_token(pod).as_bytes());
    write(account, "ca.crt", lab.authority().pem().as_bytes());
    write(account, "namespace", pod.namespace().as_bytes());

    for mount in items(&pod["spec"]["containers"][0]["volumeMounts"]) {
        let volume = items(&pod["spec"]["volumes"])
            .iter()
            .find(|volume| volume["name"] == mount["name"])
            .unwrap();
        if volume.get("emptyDir").or(volume.get("persistentVolumeClaim")).is_some() {
            let folder = place(root, text(&mount["mountPath"]));
            fs::create_dir_all(&folder).unwrap();
            fs::set_permissions(folder, fs::Permissions::from_mode(0o777)).unwrap();
            continue;
        }
        let (kind, name) = match volume.get("secret") {
            Some(secret) => ("Secret", &secret["secretName"]),
            None => ("ConfigMap", &volume["configMap"]["name"]),
        };
        let source = lab.admin().get(&objects::object("v1", kind, pod.namespace(), text(name)));
        for (key, value) in source["data"].as_object().unwrap() {
            let content = if kind == "Secret" { decoded(value) } else { text(value).into() };
            write(text(&mount["mountPath"]), key, content.as_bytes());
        }
    }
}

/// One value of a Secret.
pub fn decoded(value: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap()
}

/// Where an absolute path lies in `root`. Its folder then exists.
fn place(root: &Path, path: &str) -> PathBuf {
    let path = root.join(path.trim_start_matches('/'));
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    path
}
