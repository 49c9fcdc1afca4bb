//! From a removed API to the commit that calls it, in one command.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::Ordering;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Scratch, Value, free_port, json};

use crate::cli::support::registry::{IDENTITY_TOKEN, PASSWORD, REGISTRIES, USER, basic, stub};
use crate::cli::support::saved;
use crate::support::{Finish, Finished, file, gzip, items, plumbline, tar, text};

const REPOSITORY: &str = "https://git.example/kubernetes-autoscaler";
const COMMIT: &str = "68fe93a7b0f1c2d3e4f5a6b7c8d9e0f1a2b3c4d5";

fn oci_labels() -> Value {
    json!({"org.opencontainers.image.source": REPOSITORY, "org.opencontainers.image.revision": COMMIT})
}

/// A packed must-gather in which the autoscaler, running this image, calls a removed API.
fn must_gather(folder: &Scratch, image: &str) -> PathBuf {
    let deployment = saved(objects::deployment("machine-api", "autoscaler", 0));
    let replica_set = saved(objects::replica_set("machine-api", "autoscaler-7d", 1));
    let replica_set = replica_set.with_owners([deployment.reference()]);
    let pod = saved(objects::pod("machine-api", "autoscaler-7d-x"))
        .with_owners([replica_set.reference()]);
    let pod =
        pod.with_image(image).with_pod_spec(json!({"serviceAccountName": "cluster-autoscaler"}));
    let record = json!({
        "kind": "Event", "apiVersion": "audit.k8s.io/v1", "auditID": "1", "stage": "ResponseComplete", "verb": "watch",
        "requestURI": "/apis/policy/v1beta1/poddisruptionbudgets?watch=true", "responseStatus": {"code": 200},
        "user": {
            "username": "system:serviceaccount:machine-api:cluster-autoscaler",
            "extra": {"authentication.kubernetes.io/pod-name": [pod.name()]},
        },
        "objectRef": {"resource": "poddisruptionbudgets", "apiGroup": "policy", "apiVersion": "v1beta1"},
        "requestReceivedTimestamp": "2026-01-01T00:01:00.000000Z", "stageTimestamp": "2026-01-01T00:02:00.000000Z",
        "annotations": {"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.25"},
    });
    let list = |item: Value| {
        let list = json!({"apiVersion": item["apiVersion"], "kind": format!("{}List", text(&item["kind"])), "items": [item]});
        serde_saphyr::to_string(&list).unwrap().into_bytes()
    };
    let files = [
        ("namespaces/machine-api/apps/deployments.yaml", list(deployment)),
        ("namespaces/machine-api/apps/replicasets.yaml", list(replica_set)),
        ("namespaces/machine-api/core/pods.yaml", list(pod)),
        ("audit_logs/kube-apiserver/master-0-audit.log.gz", gzip(format!("{record}\n").as_bytes())),
        (
            "audit_logs/kube-apiserver/master-0-termination.log.gz",
            gzip(b"I0101 00:00:00 Shutting down\n"),
        ),
    ];
    let files =
        files.map(|(path, content)| file(&format!("must-gather.local.1/image/{path}"), content));
    folder.write("must-gather.tar.gz", gzip(tar(&files.to_vec())))
}

/// The folder is the user's home too.
fn trace(home: &Scratch, image: &str) -> Command {
    let mut command = plumbline(&["check", "--trace-source", "-o", "json"]);
    command.arg(must_gather(home, image)).env("HOME", home.path());
    command
}

fn write_in(home: &Scratch, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
    std::fs::create_dir_all(home.path().join(path).parent().unwrap()).unwrap();
    home.write(path, content)
}

#[track_caller]
fn assert_traced(trace: &mut Command) {
    let report = trace.exits(1).json();
    let source = &report["findings"][0]["actors"][0]["sources"][0];
    assert_eq!([&source["repository"], &source["commit"]], [REPOSITORY, COMMIT], "{report:#}");
}

/// The finding stands, and a gap says why it has no source.
#[track_caller]
fn assert_untraced(trace: &mut Command, reason: &str, words: &str) -> Finished {
    let done = trace.exits(1);
    let report = done.json();
    let gap = items(&report["coverage"]["gaps"])
        .iter()
        .find(|gap| text(&gap["resource"]).starts_with("image "));
    assert!(
        gap.is_some_and(|gap| gap["reason"] == reason && text(&gap["detail"]).contains(words)),
        "{report:#}"
    );
    assert_eq!(report["findings"][0]["actors"][0].get("sources"), None);
    done
}

#[test]
fn a_must_gather_leads_from_the_api_to_the_account_pod_image_and_commit() {
    let labels = json!({
        "io.openshift.build.source-location": REPOSITORY, "io.openshift.build.commit.id": COMMIT,
        "vcs-ref": "the-base-image",
    });
    let pushed = REGISTRIES.push("release/autoscaler", true, labels);
    let image = format!("{}/release/autoscaler@{}", REGISTRIES.open, text(&pushed["digest"]));
    let folder = Scratch::new();
    plumbline(&["check", "-v", "--trace-source"]).arg(must_gather(&folder, &image)).exits(1).says(
        &[
            "poddisruptionbudgets",
            "1.25",
            "user: system:serviceaccount:machine-api:cluster-autoscaler",
            "pod: autoscaler-7d-x",
            "workload: Deployment/autoscaler",
            &format!("image: {image}"),
            &format!("repository: {REPOSITORY}"),
            &format!("commit: {COMMIT}"),
        ],
    );
}

#[test]
fn no_registry_is_asked_without_the_flag() {
    let (registry, calls) = stub(|_| ("404 Not Found".into(), String::new()));
    let (folder, image) = (Scratch::new(), format!("{registry}/app:1"));
    plumbline(&["check"]).arg(must_gather(&folder, &image)).exits(1).says(&[&image]);
    assert_eq!(calls.load(Ordering::Relaxed), 0);
    assert_untraced(&mut trace(&folder, &image), "unavailable", "does not have this image");
    assert_ne!(calls.load(Ordering::Relaxed), 0);
}

#[test]
fn an_index_is_followed_past_its_attestations() {
    let on = |image: Value, os: &str, cpu: &str| {
        image.with(json!({"platform": {"os": os, "architecture": cpu}}))
    };
    let manifests = [
        on(REGISTRIES.push("multi", false, json!(null)), "unknown", "unknown"),
        on(REGISTRIES.push("multi", false, oci_labels()), "linux", "arm64"),
    ];
    REGISTRIES.push_manifest("multi", "oci.image.index.v1", json!({"manifests": manifests}));
    assert_traced(&mut trace(&Scratch::new(), &format!("{}/multi:1", REGISTRIES.open)));
}

#[test]
fn a_password_and_an_authority_come_from_dockers_or_podmans_files() {
    REGISTRIES.push("private", false, oci_labels());
    let (home, registry) = (Scratch::new(), &REGISTRIES.with_password);
    let trace = || trace(&home, &format!("{registry}/private:1"));
    let logins = |password| json!({"auths": {registry: {"auth": basic(password)}}}).to_string();
    assert_untraced(&mut trace(), "unavailable", "certificate");

    write_in(
        &home,
        &format!(".config/containers/certs.d/{registry}/ca.crt"),
        REGISTRIES.authority.pem(),
    );
    assert_untraced(&mut trace(), "forbidden", "docker login");

    write_in(&home, ".docker/config.json", format!("{{\n\"auths\": \"{PASSWORD}\"}}"));
    let done = assert_untraced(&mut trace(), "forbidden", "config.json, line 2");
    assert!(!(done.stdout + &done.stderr).contains(PASSWORD));

    write_in(&home, ".docker/config.json", logins("wrong"));
    assert_untraced(&mut trace(), "forbidden", "your login was not enough");
    assert_traced(
        trace().env("REGISTRY_AUTH_FILE", home.write("pull-secret.json", logins(PASSWORD))),
    );

    write_in(&home, ".docker/config.json", logins(PASSWORD));
    assert_traced(&mut trace());
}

#[test]
fn a_token_is_fetched_anonymously_or_with_a_helpers_login_or_an_identity_token() {
    let (home, registry) = (Scratch::new(), &REGISTRIES.with_tokens);
    for repository in ["public/app", "team/app"] {
        REGISTRIES.push(repository, true, oci_labels());
    }
    assert_traced(&mut trace(&home, &format!("{registry}/public/app:1")));
    let trace = || trace(&home, &format!("{registry}/team/app:1"));
    assert_untraced(&mut trace(), "forbidden", "401");

    let answer = json!({"Username": USER, "Secret": PASSWORD});
    let script = format!(
        "#!/bin/sh\nread -r server\n[ \"$1 $server\" = 'get {registry}' ] && echo '{answer}'\n"
    );
    let helper = write_in(&home, "bin/docker-credential-vault", script);
    std::fs::set_permissions(&helper, PermissionsExt::from_mode(0o700)).unwrap();
    for config in [
        json!({"credHelpers": {registry: "vault"}}),
        json!({"credsStore": "vault", "auths": {registry: {}}}),
    ] {
        write_in(&home, ".docker/config.json", config.to_string());
        assert_untraced(&mut trace(), "forbidden", "cannot run docker-credential-vault");
        assert_traced(trace().env("PATH", helper.parent().unwrap()));
    }

    let identity = json!({"auths": {registry: {"identitytoken": IDENTITY_TOKEN}}});
    write_in(&home, ".config/containers/auth.json", identity.to_string());
    assert_traced(&mut trace());
}

#[test]
fn a_login_does_not_follow_a_redirect_to_the_blob_store() {
    let (store, _) = stub(|request| match request.contains(&basic(PASSWORD)) {
        true => ("400 Bad Request".into(), String::new()),
        false => ("200 OK".into(), json!({"config": {"Labels": oci_labels()}}).to_string()),
    });
    let (registry, _) = stub(move |request| match request {
        _ if !request.contains(&basic(PASSWORD)) => {
            ("401 No\r\nwww-authenticate: Basic".into(), String::new())
        }
        _ if request.contains("/blobs/") => {
            (format!("307 There\r\nlocation: http://{store}/blob"), String::new())
        }
        _ => ("200 OK".into(), json!({"config": {"digest": "sha256:0"}}).to_string()),
    });
    let home = Scratch::new();
    write_in(
        &home,
        ".docker/config.json",
        json!({"auths": {&registry: {"auth": basic(PASSWORD)}}}).to_string(),
    );
    assert_traced(&mut trace(&home, &format!("{registry}/app")));
}

#[test]
fn no_gap_quotes_a_registry_or_a_helper_that_echoes_the_password() {
    let (echo, _) = stub(|request| ("500 Oops".into(), format!("{request} {PASSWORD}")));
    let (bad_token, _) = stub(|_| ("200 OK".into(), json!({"token": "a\nb"}).to_string()));
    let home = Scratch::new();
    let assert_silent = |trace: &mut Command, reason, words| {
        let done = assert_untraced(trace, reason, words);
        let output = done.stdout + &done.stderr;
        assert!(!output.contains(PASSWORD) && !output.contains(&basic(PASSWORD)), "{output}");
    };
    for (challenge, reason, words) in [
        ("Basic realm=\"lab\"".to_owned(), "unavailable", "answered 500"),
        (format!("Bearer realm=\"http://{echo}/\""), "forbidden", "gave no token"),
        (format!("Bearer realm=\"http://{bad_token}/\""), "forbidden", "gave no token"),
        ("Bearer realm=\"file:///token\"".to_owned(), "unavailable", "without TLS"),
    ] {
        let (registry, _) = stub(move |request| {
            if request.contains(&basic(PASSWORD)) {
                return ("500 Oops".into(), request.to_owned());
            }
            (format!("401 No\r\nwww-authenticate: {challenge}"), String::new())
        });
        let config = json!({"auths": {&registry: {"auth": basic(PASSWORD)}}});
        write_in(&home, ".docker/config.json", config.to_string());
        assert_silent(&mut trace(&home, &format!("{registry}/app")), reason, words);
    }

    let script =
        format!("#!/bin/sh\nread -r server\necho {PASSWORD}; echo {PASSWORD} >&2; exit 1\n");
    let helper = write_in(&home, "bin/docker-credential-vault", script);
    std::fs::set_permissions(&helper, PermissionsExt::from_mode(0o700)).unwrap();
    write_in(&home, ".docker/config.json", json!({"credsStore": "vault"}).to_string());
    let mut trace = trace(&home, &format!("{}/team/app:1", REGISTRIES.with_tokens));
    assert_silent(trace.env("PATH", helper.parent().unwrap()), "forbidden", "gave no credentials");
}

#[test]
fn a_registry_on_loopback_bypasses_the_proxy_and_a_machine_without_cas_is_told_so() {
    REGISTRIES.push("direct", false, oci_labels());
    let (proxy, calls) = stub(|_| ("502 Bad Gateway".into(), String::new()));
    let home = Scratch::new();
    let trace = || trace(&home, &format!("{}/direct:1", REGISTRIES.open));
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://{proxy}")));
    assert_traced(trace().envs(proxies));
    assert_eq!(calls.load(Ordering::Relaxed), 0);
    let no_cas = home.write("empty.pem", "");
    assert_untraced(trace().env("SSL_CERT_FILE", no_cas), "unavailable", "SSL_CERT_FILE");
}

#[test]
fn an_image_that_cannot_be_traced_is_a_gap_that_says_why() {
    REGISTRIES.push("plain", false, json!({"maintainer": "nobody"}));
    let (web_site, _) = stub(|_| ("200 OK".into(), "<html>".into()));
    let home = Scratch::new();
    for (image, reason, words) in [
        (format!("{}/plain:1", REGISTRIES.open), "no-source", "no label"),
        (format!("{}/plain:2", REGISTRIES.open), "unavailable", "does not have this image"),
        (format!("{}/../plain", REGISTRIES.open), "no-source", "not an image reference"),
        (format!("127.0.0.1:{}/plain", free_port()), "unavailable", "cannot reach"),
        (format!("{web_site}/plain"), "unavailable", "does not answer as a registry"),
    ] {
        assert_untraced(&mut trace(&home, &image), reason, words);
    }
}
