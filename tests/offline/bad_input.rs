//! Broken files are named with their line, and nothing that was not read is called clean.

use plumbline_lab::objects::Object;
use plumbline_lab::{Scratch, json};

use crate::offline::samples::*;
use crate::offline::support::*;
use crate::support::{BINARY, file};

fn line_of(text: &str, words: &str) -> usize {
    text.lines().position(|line| line.contains(words)).unwrap() + 1
}

#[test]
fn input_without_kubernetes_data_is_never_clean() {
    let inputs: [&[u8]; 8] = [
        b"",
        b"NAME   READY   STATUS\nweb-0  1/1     Running\n",
        b"\x89PNG\r\n\x1a\n\0\0\0",
        br#"{"name": "left-pad", "metadata": {"name": "x"}, "items": [{"a": 1}]}"#,
        b"apiVersion: v1\nkind: Config\nclusters: []\n",
        b"apiVersion: v1\nitems: []\nkind: List\n",
        b"Error from server (Forbidden): pods is forbidden\n",
        br#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"a"#,
    ];
    for input in inputs {
        check(input).assert_refused("found no Kubernetes objects or audit records");
    }
    check_folder(&Vec::new()).assert_refused("found no Kubernetes objects");
    check_in(Scratch::new().path(), &["nowhere"], b"").assert_refused("cannot read nowhere");
}

#[test]
fn a_broken_file_among_good_ones_is_named_with_its_line() {
    let (json, yaml) = (format!("{:#}", list(pods())), yaml(&list(pods())));
    let one = format!("{:#}", secret());
    let cases = [
        ("comma.json", json.replacen("\"node-1\",", "\"node-1\" x", 1), "\"node-1\" x"),
        ("quote.json", json.replacen("\"node-1\"", "\"node-1", 1), "\"node-1,"),
        ("single.json", one.replace("\"7\"", "7x"), "7x"),
        ("type.json", json.replacen("\"7\"", "[7]", 1), "[7]"),
        ("colon.yaml", yaml.replacen("nodeName: ", "nodeName: a: ", 1), "nodeName: a:"),
        ("time.json", secret().to_string().replace(MORNING, "/Date(1767254400000)/"), "Date"),
        ("html.json", "<html>502 Bad Gateway</html>".to_owned(), "html"),
    ];
    for (name, text, broken) in cases {
        let checked =
            check_folder(&vec![file("good", node("v1.24.3").to_string()), file(name, &text)]);
        let (gap, line) = (checked.gap(name), line_of(&text, broken));
        assert!(gap.starts_with(&format!("unreadable: line {line}: ")), "{name}:{line}: {gap}");
        assert_eq!(checked.code, 3, "{name}");
    }
}

#[test]
fn a_broken_item_costs_only_itself_and_its_lists_proof() {
    let whole = list(cluster());
    let texts = [
        yaml(&whole).replace("name: login", "name: login: x"),
        format!("{whole:#}").replace("\"login\"", "login"),
    ];
    for text in texts {
        let checked = check(text);
        assert_eq!(checked.outline(), [BROKEN, STUCK], "the broken item might be the owner");
        assert!(checked.gap("input").ends_with("the rest was read"));
    }
}

#[test]
fn a_list_cut_anywhere_raises_no_false_alarm() {
    let owners = ["a", "b"].map(|name| replica_set("shop", name));
    let items = [vec![node("v1.24.3"), pod("b-1", &owners[1])], owners.to_vec()].concat();
    for text in [yaml(&list(items.clone())), format!("{:#}", list(items))] {
        let start = text.find("ReplicaSet-shop-a").unwrap();
        let end = text.rfind("ReplicaSet-shop-b").unwrap() + "ReplicaSet-shop".len();
        for cut in (start..end).step_by(23).chain([end]) {
            let checked = check(&text[..cut]);
            assert_eq!((checked.outline(), checked.code), (Vec::new(), 3), "{}", &text[..cut]);
            assert!(checked.gap("input").contains("cut off"));
        }
    }
}

#[test]
fn what_kubectl_could_not_get_is_a_gap() {
    let text = yaml(&list(replica_sets())) + "Error from server (Forbidden): pods is forbidden\n";
    let checked = check(text);
    assert!(checked.gap("input").starts_with("forbidden: "));
    assert_eq!(checked.code, 3);
}

#[test]
fn a_named_file_that_holds_nothing_is_not_passed_over() {
    let folder = lay_out(&vec![file("nodes", node("v1.24.3").to_string()), file("pods", "")]);
    let checked = check_in(folder.path(), &["nodes", "pods"], b"");
    assert!(checked.gap("./pods").starts_with("unreadable: it contains no Kubernetes objects"));
    assert_eq!(checked.code, 3);
}

#[test]
fn documents_beyond_the_limits_are_refused_by_name() {
    let level =
        |it: usize| format!("a{}: &a{0} [{}]\n", it + 1, vec![format!("*a{it}"); 9].join(","));
    let laughs: String = (0..12).map(level).collect();
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: x}\n";
    check(format!("{head}a0: &a0 ha\n{laughs}"))
        .assert_refused("aliases stand for more than the limit");

    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    check(format!("{head}data: {}", nested(220))).assert_refused("deeper than the limit of 200");
    check(nested(100_000)).assert_refused("deeper than the limit of 4");

    let huge = secret().with(json!({"data": {"key": "x".repeat(17 << 20)}}));
    check(format!("{huge:#}")).assert_refused("larger than the limit of 16 MiB");
}

#[test]
fn a_config_file_as_people_type_it_is_refused_with_the_cause() {
    let cases = [
        ("ignore: [{check: force-delete, until: 31/01/2027}]", "not a date such as 2027-01-31"),
        ("version:\u{a0}1\nsettle:\u{a0}2s\n", "line 1: has a no-break space"),
    ];
    for (config, cause) in cases {
        let folder = lay_out(&vec![file("config", config), file("audit.log", audit_log())]);
        check_in(folder.path(), &["--config=config", "audit.log"], b"").assert_refused(cause);
    }
}

#[test]
fn an_object_past_a_limit_is_refused_by_name_and_the_rest_is_read() {
    let head = r#"{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","uid":"b""#;
    let owners = format!(r#"{head},"ownerReferences":[{}{{}}]}}}}"#, "{},".repeat(1_100_000));
    let merges = format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a, uid: b}}\ndata: {}{{a: {}}}{}\n",
        "{<<: ".repeat(100),
        "x".repeat(1 << 20),
        "}".repeat(100)
    );
    for (name, text, limit) in [
        ("owners.json", owners, "more values than the limit of 1000000"),
        ("merges.yaml", merges, "merge keys (<<) stand over more than the limit of 32 MiB"),
    ] {
        let checked =
            check_folder(&vec![file("good", node("v1.24.3").to_string()), file(name, text)]);
        assert!(checked.gap(name).contains(limit), "{}", checked.gap(name));
        assert_eq!(checked.code, 3, "{name}");
    }
}

#[test]
fn stray_text_is_no_pass_if_it_may_have_been_an_object() {
    for (stray, code) in
        [("Thanks for looking into this".to_owned(), 0), (format!("x{}", secret()), 3)]
    {
        let checked = check(format!("{}\n{stray}\n", node("v1.24.3")));
        assert!(checked.gap("input").starts_with("undecodable: line 2"));
        assert_eq!(checked.code, code, "{stray}");
    }
}

#[test]
fn an_object_beyond_a_bound_is_named_and_is_no_pass() {
    let owner =
        json!({"apiVersion": "v1", "kind": "Secret", "name": "x".repeat(1 << 20), "uid": "u"});
    let fat = secret().with(json!({"metadata": {"ownerReferences": [owner]}}));
    let checked = check(list(vec![node("v1.24.3"), fat]).to_string());
    let gap = checked.gap("secrets");
    assert!(gap.starts_with("undecodable: 1 object") && gap.contains("shop/login has"), "{gap}");
    assert_eq!((checked.outline(), checked.code), (Vec::new(), 3));
    assert!(checked.report.to_string().len() < 10_000);
}

#[test]
fn an_endless_file_is_refused() {
    const JUNK: &str = "without an object or an audit record";
    let folder = lay_out(&vec![file("node", node("v1.24.3").to_string())]);
    for (script, code, words) in [
        ("$0 check /dev/zero", 2, JUNK),
        ("yes | $0 check -", 2, JUNK),
        ("(cat node; yes 'not data') | $0 check -", 3, "beyond the limit of 64 MiB"),
        ("(tar c node; cat /dev/zero) | $0 check -", 3, "beyond the end of its archive"),
        ("$0 check --kubeconfig /dev/zero", 2, "larger than 16 MiB"),
        ("$0 check --config /dev/zero node", 2, "larger than 1 MiB"),
    ] {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", &format!("{script} 2>&1"), BINARY]).current_dir(folder.path());
        let output = shell.output().unwrap();
        let text =
            Vec::from_iter(str::from_utf8(&output.stdout).unwrap().split_whitespace()).join(" ");
        assert!(output.status.code() == Some(code) && text.contains(words), "{script}: {text}");
    }
}

#[test]
fn a_pipe_may_be_longer_than_the_limit_on_junk() {
    let (blank, node) = ("\n".repeat(600_000), node("v1.24.3"));
    let log = format!("==== START logs for a ====\n{}==== END logs for a ====\n", blank.repeat(3));
    let checked = check_piped(format!("{node}{blank}{node}{blank}{node}\n{log}{node}"));
    assert_eq!(checked.code, 0, "{}", checked.report);
}
