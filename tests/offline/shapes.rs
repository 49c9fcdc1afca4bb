//! One cluster, in every shape and encoding in which people save it.

use plumbline_lab::objects::Object;
use plumbline_lab::{Value, json};

use crate::offline::samples::*;
use crate::offline::support::*;
use crate::support::file;

fn by_kind() -> Vec<Value> {
    vec![
        typed_list("v1", "Node", vec![node("v1.24.3")]),
        typed_list("v1", "Pod", pods()),
        typed_list("v1", "ConfigMap", config_maps()),
        typed_list("apps/v1", "ReplicaSet", replica_sets()),
        typed_list("apps/v1", "Deployment", Vec::new()),
        descheduler(),
    ]
}

#[test]
fn every_shape_of_list_gives_the_same_findings() {
    let (whole, parts) = (list(cluster()), by_kind());
    let joined = |write: fn(&Value) -> String, between: &str| {
        parts.iter().map(write).collect::<Vec<_>>().join(between)
    };
    let shapes = [
        ("indented JSON", format!("{whole:#}\n")),
        ("JSON on one line", whole.to_string()),
        ("YAML", yaml(&whole)),
        ("a JSON array", format!("{:#}", whole["items"])),
        ("a YAML sequence", yaml(&whole["items"])),
        ("JSON back to back", joined(Value::to_string, "")),
        ("JSON lines", lines(&parts)),
        ("YAML documents", joined(yaml, "---\n")),
        ("YAML appended to a file", joined(yaml, "")),
        ("JSON as YAML documents", joined(Value::to_string, "\n---\n")),
        ("an array of lists", Value::from(parts.clone()).to_string()),
        ("everything twice", lines(&[whole.clone(), whole.clone()])),
    ];
    for (shape, text) in shapes {
        check(text).assert_cleanly_finds(&FAULTS, shape);
    }
    check_piped(yaml(&whole)).assert_cleanly_finds(&FAULTS, "standard input");
}

#[test]
fn files_as_people_save_them_give_the_same_findings() {
    let warnings = "Warning: v1 Endpoints is deprecated in v1.33+; use: EndpointSlice\n\
        W0101 12:00:00.000000   42 warnings.go:70] {deprecated}\nadmin@laptop:~$ kubectl get all\n";
    let texts = [
        (format!("{:#}\n", list(cluster())), &FAULTS[..]),
        (yaml(&list(cluster())), &FAULTS),
        (audit_log(), &[FORCED, REMOVED]),
    ];
    for (text, expected) in texts {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let mut variants: Vec<(&str, Vec<u8>)> = vec![
            ("a BOM and CRLF", windows.clone().into()),
            ("UTF-16", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("big-endian UTF-16", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            ("UTF-16 without a BOM", text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("Latin-1", text.replace("7f3a", "7f3a\u{e9}").chars().map(|it| it as u8).collect()),
            ("offsets without a colon", text.replace(":00Z", ":00+0000").into()),
            ("no last line end", text.trim_end().into()),
            ("blank lines", format!("\n\n{text}\n\n").into()),
            ("indented", text.lines().map(|it| format!("    {it}\n")).collect::<String>().into()),
        ];
        if expected == FAULTS {
            variants.push(("warnings above", format!("{warnings}{text}").into()));
            variants.push(("from a ticket", format!("```\n{text}```\n").into()));
        }
        for (variant, bytes) in variants {
            check(bytes).assert_cleanly_finds(expected, variant);
        }
        for name in ["dump.json", "dump.yaml", "dump.txt", "dump.tar.gz"] {
            check_folder(&vec![file(name, &text)]).assert_cleanly_finds(expected, name);
        }
    }
}

#[test]
fn the_newest_copy_of_an_object_counts() {
    let broken = child("policy", &descheduler(), "v1");
    let mended = child("policy", &descheduler(), "operator.openshift.io/v1")
        .with(json!({"metadata": {"resourceVersion": "8"}}));
    let event = |change: &str, object: &Value| json!({"type": change, "object": object});
    let cases = [
        (vec![mended.clone(), broken.clone()], &[][..]),
        (vec![broken.clone(), mended.clone()], &[]),
        (vec![event("ADDED", &broken)], &[BROKEN]),
        (vec![event("ADDED", &broken), event("MODIFIED", &mended)], &[]),
        (vec![event("ADDED", &broken), event("DELETED", &broken)], &[]),
    ];
    for (values, expected) in cases {
        let text = lines(&[node("v1.24.3"), descheduler()]) + &lines(&values);
        check(&text).assert_cleanly_finds(expected, &text);
    }
}

#[test]
fn an_object_with_a_field_named_like_a_list_is_still_an_object() {
    let fields = json!({"results": [{"message": "auditID"}], "items": [{"name": "a"}]});
    let odd = child("policy", &descheduler(), "v1").with(fields);
    for text in [format!("{odd:#}"), yaml(&odd)] {
        let files = vec![file("odd", &text), file("node", node("v1.24.3").to_string())];
        check_folder(&files).assert_cleanly_finds(&[BROKEN], &text);
    }
}

#[test]
fn a_list_larger_than_any_one_object_may_be_is_read_to_its_end() {
    let padding = json!({"data": {"key": "x".repeat(900_000)}});
    let filler =
        |number| object("v1", "ConfigMap", "shop", &format!("big-{number}")).with(padding.clone());
    let items: Vec<Value> = (0..20).map(filler).chain(config_maps()).collect();
    let text = lines(&[node("v1.24.3"), typed_list("v1", "ConfigMap", items)]);
    assert!(text.len() > 16 << 20);
    check(text).assert_cleanly_finds(&[BROKEN, STUCK], "one line, its kind at the end");
}
