//! Keeps the imports running one way: between the top-level modules, and inside each folder.

mod graph;
mod imports;

use std::collections::BTreeSet;

use super::source::product_code;
use graph::Graph;

/// Each may use only those before it.
const LAYERS: &[&str] = &[
    "format",
    "files",
    "metrics",
    "k8s",
    "model",
    "finding",
    "config",
    "context",
    "checkpoint",
    "activity",
    "evidence",
    "waits",
    "sweep",
    "checks",
    "engine",
    "decode",
    "sources",
    "outputs",
    "daemon",
    "cli",
    "fuzzing",
];

/// Here `mod.rs` holds a type or a descriptor that the files beside it implement parts of, so they
/// and it may use each other. Those files still may not form a circle among themselves.
const ONE_UNIT: &[&str] = &["waits", "sweep", "checks", "engine"];

fn this_crate() -> Graph {
    let code = product_code();
    let files = code.iter().filter_map(|(path, code)| {
        let file = path.to_str()?.strip_prefix("src/")?;
        let is_module = file.ends_with(".rs") && !["lib.rs", "main.rs"].contains(&file);
        is_module.then_some((file, code.as_str()))
    });
    Graph::new(files)
}

#[track_caller]
fn assert_none(what: &str, faults: BTreeSet<String>) {
    assert!(faults.is_empty(), "{what}:\n{}", Vec::from_iter(faults).join("\n"));
}

#[test]
fn no_module_imports_from_a_later_one() {
    assert_none("imports against the order", this_crate().against_the_order(LAYERS));
}

#[test]
fn no_folder_has_an_import_circle() {
    let counts_mod_rs = |folder: &str| !ONE_UNIT.iter().any(|unit| folder.starts_with(unit));
    let circles = this_crate().circles(counts_mod_rs);
    assert_none("imports on a circle", circles);
}

#[test]
fn the_engine_and_all_below_it_do_no_io_and_read_no_clock() {
    let pure = [
        "k8s",
        "model",
        "activity",
        "evidence",
        "waits",
        "sweep",
        "checks",
        "engine",
        "decode",
        "outputs/why",
    ];
    for (file, code) in product_code() {
        if !pure.iter().any(|layer| file.starts_with(format!("src/{layer}"))) {
            continue;
        }
        for word in ["kube::", "tokio::", "async ", "Instant::now", "Utc::now", "std::fs"] {
            assert!(!code.contains(word), "{} uses {word}", file.display());
        }
    }
}

fn faults_of_low(code: &str) -> BTreeSet<String> {
    Graph::new([("low/file.rs", code)]).against_the_order(&["lowest", "low", "high"])
}

#[test]
fn every_form_of_import_is_caught() {
    for code in [
        "use crate::high;",
        "use crate::{lowest::A, high::B};",
        "use crate::{lowest::{A, B}, {high::{self, C}}};",
        "use {std::fmt, crate::high};",
        "use super::super::high::A;",
        "use self::super::super::{high};",
        "use crate::high as other;",
        "use crate::high::*;",
        "use crate::*;",
        "use crate as root;",
        "use super::super as root;",
        "use crate::{self as root};",
        "extern crate self as root;",
        "pub use crate::high::A;",
        "pub(crate) use crate :: high :: A;",
        "fn f() { use crate::high::A; }",
        "fn f() { crate::high::call::<u8>(); }",
        "fn f() { call::<crate::high::A>(); }",
        "fn f() { let crate::high::A(_) = value; }",
        "fn f(a: Vec<crate::high::A>) {}",
        "struct S { pub field: <u8 as crate::high::Trait>::Output }",
        "struct S(pub (crate::high::A, u8));",
        "impl crate::high::Trait for S {}",
        "#[derive(crate::high::Derive)] struct S;",
        r#"struct S { #[serde(deserialize_with = "crate::high::read")] field: u8 }"#,
        r#"fn f() { println!("{}", crate::high::A); }"#,
        "fn f() { html! { p { (super::super::high::text()) } } }",
        "fn f() { crate::high::call!(); }",
        "macro_rules! m { () => { $crate::high::call() }; }",
        "mod inner { use super::super::super::high; }",
        "#[cfg(test)] mod tests {} use crate::high;",
        "#[cfg(not(test))] use crate::high;",
    ] {
        assert!(!faults_of_low(code).is_empty(), "{code}");
    }
}

#[test]
fn look_alikes_are_not_caught() {
    for code in [
        "use crate::{lowest::high, low::A};",
        "use super::high;",
        "use other_crate::high;",
        "mod inner { use super::super::high; }",
        "pub(crate) fn f(high: u8) {} pub(super) struct S;",
        "/// crate::high\nfn f() { log(\"crate::high\"); } // crate::high",
        "#[cfg(test)] mod tests { use crate::high; }",
    ] {
        assert_none(code, faults_of_low(code));
    }
}

#[test]
fn a_top_level_module_needs_a_place() {
    let faults = Graph::new([("new/mod.rs", "")]).against_the_order(&["low"]);
    assert_eq!(Vec::from_iter(faults), ["new has no place in LAYERS"]);
}

#[test]
fn circles_are_found_directly_and_through_subfolders_and_re_exports() {
    let circles = |mod_rs: &str, a: &str, b: &str, c: &str| {
        let mod_rs = format!("mod a; mod b; mod c; {mod_rs}");
        let files = [
            ("f/mod.rs", &*mod_rs),
            ("f/a.rs", a),
            ("f/b.rs", b),
            ("f/c/mod.rs", ""),
            ("f/c/deep.rs", c),
        ];
        Vec::from_iter(Graph::new(files).circles(|_| true))
    };
    let both_ways = ["f: a -> b", "f: b -> a"];
    assert_eq!(circles("", "use super::b::B;", "use crate::f::a::A;", ""), both_ways);
    assert_eq!(circles("pub use b::B as C;", "use super::C;", "use super::a;", ""), both_ways);
    assert_eq!(circles("use b::B;", "use super::B;", "use super::a;", ""), both_ways);
    assert_eq!(
        circles("", "use super::b;", "use super::c;", "use super::super::a;"),
        ["f: a -> b", "f: b -> c", "f: c -> a"]
    );
    let with_mod_rs = ["f: a -> mod.rs", "f: mod.rs -> a"];
    assert_eq!(circles("struct S(a::A);", "use super::S;", "", ""), with_mod_rs);
    assert_eq!(circles("pub use a::A; struct S(A);", "use super::S;", "", ""), with_mod_rs);
    assert!(
        circles("pub use a::A; struct S;", "use super::{S, b};", "use super::c;", "").is_empty()
    );
}
