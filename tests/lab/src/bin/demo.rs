//! `demo PLUMBLINE [--once]`, which `scripts/demo` builds and runs.

use plumbline_lab::scenarios::{self, *};
use plumbline_lab::{AuditLevel, Finding, Lab, Plumbline, Query, User, Value, tool};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, panic, thread};

const WIDTH: usize = 100;

type Stage = fn(&Lab) -> Query;

const FAULTS: [(&str, Stage); 6] = [
    ("an operator writes the wrong API group in its owner references", |lab| {
        LeakingChildren::stage(lab, "descheduler").expected()
    }),
    ("automation force-deletes a pod", |lab| {
        let forced = ForcedPod::stage(lab, "marketplace");
        forced.expected().actor("user", &forced.operator.name)
    }),
    ("a controller is deleted and its pods stay", |lab| {
        ReleasedPods::stage(lab, "shop").expected()
    }),
    ("a shared ConfigMap keeps rolling two workloads", |lab| {
        ConfigChurn::stage(lab, "controllers").expected()
    }),
    ("a client uses an API that an upgrade removes", |lab| {
        RemovedApiUse::stage(lab, "autoscaler").expected()
    }),
    ("a namespace is deleted after its operator was removed", |lab| {
        HeldNamespace::stage(lab, "billing").expected()
    }),
];

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let (binary, once) = match args.as_slice() {
        [binary] => (binary, false),
        [binary, flag] if flag == "--once" => (binary, true),
        _ => {
            eprintln!("usage: demo PLUMBLINE [--once]");
            return ExitCode::from(2);
        }
    };
    // The lab reports a failure by panicking, and its message is all that a reader needs.
    panic::set_hook(Box::new(|failure| {
        eprintln!("demo: {}", failure.payload_as_str().unwrap_or("failed"))
    }));
    panic::catch_unwind(|| run(binary, once)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(binary: &str, once: bool) {
    let start = Instant::now();
    eprintln!("Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let lab = Lab::builder().crds(scenarios::crds()).audit(AuditLevel::Metadata).start();
    eprintln!(
        "Starting Plumbline on Kubernetes {}, with its waits cut from minutes to seconds",
        lab.version()
    );
    let waits = ["--settle", "2s", "--stuck-after", "5s"];
    let plumbline = Plumbline::watch(binary)
        .lab(&lab)
        .args(waits)
        .arg("--audit-log")
        .arg(lab.audit_log())
        .start();

    let expected = thread::scope(|scope| {
        let lab = &lab;
        let staging = FAULTS.map(|(story, stage)| {
            eprintln!("Staging: {story}");
            scope.spawn(move || stage(lab))
        });
        staging.map(|thread| thread.join().unwrap_or_else(|failure| panic::resume_unwind(failure)))
    });
    let report = plumbline.wait_for_report(&format!("all of {expected:?}"), |report| {
        let findings = Finding::all_in(report);
        expected.iter().all(|query| findings.iter().any(|finding| query.matches(finding)))
    });
    let findings = Finding::all_in(&report);
    for finding in &findings {
        print_finding(finding);
    }
    println!("\n{} findings, {} s after the start.", findings.len(), start.elapsed().as_secs());
    if !once {
        serve(&lab, &plumbline, binary);
    }
}

fn serve(lab: &Lab, plumbline: &Plumbline, binary: &str) {
    let kubectl = tool("kubectl");
    println!("\nPlumbline serves {0}/, {0}/metrics and {0}/api/v1/findings", plumbline.url());
    println!("To try things, in another terminal:\n");
    println!("  export KUBECONFIG={}", lab.kubeconfig(&User::person("you")).display());
    println!("  export PATH=\"{}:$PATH\"", kubectl.parent().unwrap_or(&kubectl).display());
    println!("  kubectl get pods --all-namespaces");
    println!("  {binary} why namespace/billing");
    println!("\nFindings that start or end show here. Ctrl-C stops everything.");
    let mut shown = plumbline.findings();
    loop {
        thread::sleep(Duration::from_secs(1));
        let current = plumbline.findings();
        let is_in = |list: &[Finding], finding: &Finding| {
            list.iter().any(|other| other["id"] == finding["id"])
        };
        for ended in shown.iter().filter(|finding| !is_in(&current, finding)) {
            println!("\nENDED {}  {}", ended.text("/check"), describe(&ended["object"]));
        }
        current.iter().filter(|finding| !is_in(&shown, finding)).for_each(print_finding);
        shown = current;
    }
}

fn print_finding(finding: &Finding) {
    let severity = finding.text("/severity").to_uppercase();
    println!(
        "\n{severity} {} ({})  {}",
        finding.text("/check"),
        finding.text("/reason"),
        describe(&finding["object"])
    );
    print_paragraph("What", finding.text("/summary"));
    print_paragraph("Why", finding.text("/cause"));
    for actor in finding["actors"].as_array().into_iter().flatten() {
        let fields = ["user", "manager", "userAgent", "pod", "workload", "image"];
        let known = fields.iter().filter_map(|field| {
            Some(format!("{} {}", field.replace("userA", "a"), actor[field].as_str()?))
        });
        print_paragraph("Who", &known.collect::<Vec<_>>().join(", "));
    }
    print_paragraph("Fix", finding.text("/fix/text"));
    // Never wrapped, so that it can be pasted.
    for line in finding.text("/fix/command").lines() {
        println!("        $ {line}");
    }
}

fn describe(object: &Value) -> String {
    let field = |name: &str| object[name].as_str().unwrap_or_default();
    let slash = if field("namespace").is_empty() { "" } else { "/" };
    format!("{} {}{slash}{}", field("kind"), field("namespace"), field("name")).trim().into()
}

fn print_paragraph(label: &str, text: &str) {
    let mut line = format!("  {label:5}");
    let indent = line.len();
    for word in text.split_whitespace() {
        if line.len() > indent && line.len() + word.len() >= WIDTH {
            println!("{line}");
            line = " ".repeat(indent);
        }
        line = format!("{line} {word}");
    }
    if line.len() > indent {
        println!("{line}");
    }
}
