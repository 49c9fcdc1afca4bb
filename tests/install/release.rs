//! What `scripts/dist` builds, and what `cargo package` would.

use std::path::{Component, Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{Finding, Plumbline, Query, Scratch, User, Value, json, tool};

use crate::support::{BINARY, LAB, in_repository, items, read, run, text, try_run};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const IMAGE: &str = "registry.example/team/plumbline";

/// A release of the debug binary, and of a stand-in for one that was built on macOS.
pub static RELEASE: LazyLock<Scratch> = LazyLock::new(|| {
    let (out, inputs) = (Scratch::new(), Scratch::new());
    let for_macos = inputs.write("plumbline", b"\xcf\xfa\xed\xfe\x0c\x00\x00\x01");
    run(dist(out.path()).args(["--image", IMAGE, BINARY]).arg(for_macos));
    out
});

fn dist(out: &Path) -> Command {
    let mut command = Command::new(in_repository("scripts/dist"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let tools = tool("helm").parent().map(PathBuf::from);
    let path = std::env::join_paths(tools.into_iter().chain(std::env::split_paths(&path)));
    command.env("PATH", path.unwrap()).arg("--out").arg(out);
    command.env("GITHUB_SERVER_URL", "https://git.example").env("GITHUB_REPOSITORY", "team/repo");
    command
}

fn released(name: &str) -> String {
    std::fs::read_to_string(RELEASE.path().join(name)).unwrap()
}

/// A ConfigMap whose owner is of a type that does not exist.
pub fn orphan(namespace: &str) -> Value {
    LAB.namespace(namespace);
    let owner = json!({"apiVersion": "v1", "kind": "Nothing", "name": "owner", "uid": namespace});
    objects::config_map(namespace, "child").with_owners([owner])
}

/// `scripts/test-install` names other binaries in `PLUMBLINE_INSTALLED`.
#[test]
fn an_installed_binary_watches_and_checks_outside_the_checkout() {
    let home = Scratch::new();
    let binaries: Vec<PathBuf> = match std::env::var_os("PLUMBLINE_INSTALLED") {
        Some(paths) => std::env::split_paths(&paths).collect(),
        None => {
            let archive = RELEASE.path().join(format!("plumbline-{VERSION}-linux-{ARCH}.tar.gz"));
            run(Command::new("tar").arg("-xzf").arg(archive).current_dir(home.path()));
            assert!(home.path().join("LICENSE").is_file());
            vec![home.path().join("plumbline")]
        }
    };
    LAB.admin().create(orphan("installed"));
    let fault = Query::check("orphaned-child").namespace("installed");
    for binary in binaries {
        let command = |name: &str| {
            let mut command = Command::new(&binary);
            command.args([name, "-n", "installed", "--settle", "1s"]).current_dir(home.path());
            command.env_clear().env("KUBECONFIG", LAB.kubeconfig(&User::plumbline()));
            command
        };
        let daemon = Plumbline::with_command(command("watch")).start();
        daemon.wait_for(&fault);
        for route in ["/", "/assets/page.css", "/runbooks/PlumblineBlind", "/metrics"] {
            assert!(daemon.get(route).is_success(), "{route}");
        }
        let checked = command("check").args(["-o", "json"]).output().unwrap();
        let findings = Finding::all_in(&serde_json::from_slice(&checked.stdout).unwrap());
        assert!(checked.status.code() == Some(1) && fault.matches(&findings[0]), "{checked:?}");
    }
}

#[test]
fn every_file_has_its_checksum_and_the_krew_manifest_leads_to_the_archives() {
    let checked =
        run(Command::new("sha256sum").args(["-c", "SHA256SUMS"]).current_dir(RELEASE.path()));
    assert_eq!((checked.lines().count(), RELEASE.path().read_dir().unwrap().count()), (6, 7));

    let manifest: Value = serde_saphyr::from_str(&released("plumbline.yaml")).unwrap();
    assert_eq!(manifest["spec"]["version"], format!("v{VERSION}"));
    let platforms = items(&manifest["spec"]["platforms"]);
    assert_eq!(platforms.len(), 2);
    for (platform, (os, arch)) in platforms.iter().zip([("linux", ARCH), ("darwin", "arm64")]) {
        let name = format!("plumbline-{VERSION}-{os}-{arch}.tar.gz");
        assert_eq!(platform["selector"]["matchLabels"], json!({"os": os, "arch": arch}));
        assert_eq!(
            platform["uri"],
            format!("https://git.example/team/repo/releases/download/v{VERSION}/{name}")
        );
        assert!(
            released("SHA256SUMS").contains(&format!("{}  {name}\n", text(&platform["sha256"])))
        );
    }
}

#[test]
fn the_packaged_chart_installs_the_releases_image() {
    let chart = RELEASE.path().join(format!("plumbline-{VERSION}.tgz"));
    let mut helm = Command::new(tool("helm"));
    let rendered = run(helm.args(["template", "plumbline", "--kube-version", "1.30.0"]).arg(chart));
    assert!(rendered.contains(&format!("{IMAGE}:{VERSION}")), "{rendered}");
}

#[test]
fn the_sbom_has_what_is_built_for_its_platform_and_nothing_that_only_tests_use() {
    let sbom = |platform: &str| -> Value {
        serde_json::from_str(&released(&format!("plumbline-{VERSION}-{platform}.cdx.json")))
            .unwrap()
    };
    let has = |sbom: &Value, name: &str| {
        items(&sbom["components"]).iter().any(|part| part["name"] == name)
    };
    let (linux, macos) = (sbom(&format!("linux-{ARCH}")), sbom("darwin-arm64"));
    assert!(
        has(&linux, "kube")
            && has(&linux, "ring")
            && !has(&linux, "insta")
            && !has(&linux, "plumbline-lab")
    );
    assert!(has(&macos, "security-framework") && !has(&linux, "security-framework"));
    let product = &linux["metadata"]["component"];
    assert_eq!(product["purl"], format!("pkg:cargo/kube-plumbline@{VERSION}"));
    for part in items(&linux["components"]) {
        let is_needed = |user: &Value| items(&user["dependsOn"]).contains(&part["bom-ref"]);
        assert!(items(&linux["dependencies"]).iter().any(is_needed), "{part}");
        assert_eq!(text(&part["hashes"][0]["content"]).len(), 64, "{part}");
        assert!(part["licenses"][0]["expression"].is_string(), "{part}");
    }
}

#[test]
fn wrong_input_is_refused_before_anything_is_written() {
    let folder = Scratch::new();
    let (out, script) = (folder.path().join("out"), folder.write("script", "#!/bin/sh\n"));
    for (arguments, words) in [
        (vec![script.to_str().unwrap()], "is not a Linux or macOS program"),
        (vec!["no-such-binary"], "no-such-binary"),
        (vec![BINARY, BINARY], "are both for linux"),
        (vec!["--image", "registry.example/plumbline:1", BINARY], "without a tag"),
    ] {
        let said = try_run(dist(&out).args(arguments)).unwrap_err();
        assert!(said.contains(words) && said.lines().count() == 1 && !out.exists(), "{said}");
    }
    assert!(try_run(dist(folder.path()).arg(BINARY)).unwrap_err().contains("is not empty"));
}

#[test]
fn the_package_and_the_images_context_hold_every_file_that_the_binary_is_built_from() {
    let mut cargo = Command::new(env!("CARGO"));
    let listed =
        run(cargo.args(["package", "--list", "--allow-dirty"]).current_dir(in_repository("")));
    let packaged: Vec<&Path> = listed.lines().map(Path::new).collect();
    let ignore_file = read(".dockerignore");
    let copied: Vec<&str> = ignore_file.lines().filter_map(|line| line.strip_prefix('!')).collect();
    let is_product = |path: &&&Path| {
        path.extension().is_some_and(|extension| extension == "rs")
            && !path
                .iter()
                .any(|part| part.to_string_lossy().trim_end_matches(".rs").ends_with("tests"))
    };
    let mut included = Vec::new();
    for source in packaged.iter().filter(is_product) {
        let code = read(source.to_str().unwrap());
        let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for call in ["include_str!(", "include_bytes!(", "include!("] {
            let names = code.split(call).skip(1).map(|rest| rest.split('"').nth(1).unwrap());
            included.extend(names.map(|name| without_dots(&source.with_file_name(name))));
        }
    }
    assert!(included.iter().any(|path| path.ends_with("docs/runbooks/PlumblineBlind.md")));
    for path in included {
        assert!(packaged.contains(&path.as_path()), "add {path:?} to `include` in Cargo.toml");
        assert!(copied.iter().any(|kept| path.starts_with(kept)), "add {path:?} to .dockerignore");
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
