//! The daemon, with all its watches, behind a proxy and with a credential plugin.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::spawn;

use plumbline_lab::objects::Object;
use plumbline_lab::*;

use crate::faults::rig::{Rig, daemon};
use crate::support::shared_light_lab;

fn rig_with(namespace: &'static str, edit: impl FnOnce(&Lab, &mut Value)) -> Rig {
    Rig::start(shared_light_lab(), namespace, |lab, _| {
        let path = lab.kubeconfig_for(&lab.url(), &lab.token(&User::plumbline()));
        let mut kubeconfig = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        edit(lab, &mut kubeconfig);
        std::fs::write(&path, kubeconfig.to_string()).unwrap();
        daemon(json!({})).kubeconfig(&path)
    })
}

/// An HTTP proxy that leads only to `server`. Gives its URL and a count of its tunnels.
fn tunnel_to(server: String) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let tunnels = Arc::new(AtomicUsize::new(0));
    let count = tunnels.clone();
    let serve = move |mut client: TcpStream| -> std::io::Result<()> {
        let lines = BufReader::new(&client).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        if head.first() == Some(&format!("CONNECT {server} HTTP/1.1")) {
            let upstream = TcpStream::connect(&server)?;
            count.fetch_add(1, Ordering::Relaxed);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let back = (upstream.try_clone()?, client.try_clone()?);
            for (mut from, mut to) in [(client, upstream), back] {
                spawn(move || copy(&mut from, &mut to));
            }
        }
        Ok(())
    };
    spawn(move || listener.incoming().flatten().for_each(|client| drop(serve(client))));
    (url, tunnels)
}

#[test]
fn the_kubeconfigs_proxy_carries_every_watch() {
    let mut tunnels = Arc::default();
    let rig = rig_with("tunnelled", |lab, kubeconfig| {
        let (url, count) = tunnel_to(lab.url().replace("https://", ""));
        kubeconfig["clusters"][0]["cluster"]["proxy-url"] = url.into();
        tunnels = count;
    });
    let watches = rig.plumbline.metric("plumbline_resource_covered", &[]).unwrap() as usize;
    assert!(watches > 40 && tunnels.load(Ordering::Relaxed) >= watches, "{tunnels:?}, {watches}");
    rig.finish();
}

#[test]
fn a_credential_plugin_gives_the_token() {
    let rig = rig_with("plugged-in", |lab, kubeconfig| {
        let version = json!({"apiVersion": "client.authentication.k8s.io/v1"});
        let credential = (version.clone()).with(
            json!({"kind": "ExecCredential", "status": {"token": lab.token(&User::plumbline())}}),
        );
        let plugin = json!({
            "command": "/bin/echo", "args": [credential.to_string()], "interactiveMode": "Never",
        });
        kubeconfig["users"][0]["user"] = json!({"exec": version.with(plugin)});
    });
    rig.finish();
}
