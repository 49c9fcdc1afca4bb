use super::*;
use crate::finding::Severity;

/// With what means something to SQL, to LIKE, to GLOB and to the columns' own separators.
const ODD: [&str; 12] =
    ["a", "ab", "A", "%", "_", "a%", "*", "'", "' OR 1=1 --", "\",\"", "a\nb\0c", "İß\\"];

fn pick<T: Copy>(random: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn random_finding(random: &mut fastrand::Rng, number: u64) -> Finding {
    let namespace = if random.u8(..4) == 0 { "" } else { pick(random, &ODD) };
    let mut finding = Finding {
        check: pick(random, &["stuck-deletion", "force-delete"]),
        severity: pick(random, &[Severity::Info, Severity::Warning, Severity::Critical]),
        namespace: namespace.into(),
        namespaces: [namespace.into(), pick(random, &ODD).into()].into(),
        labels: [(pick(random, &["team", "tier"]).into(), pick(random, &ODD).into())].into(),
        cause: format!("x{}x", pick(random, &ODD)),
        since: at(random.i64(0..5) * 100),
        ..finding(number)
    };
    finding.namespaces.remove("");
    finding
}

fn random_query(random: &mut fastrand::Rng) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.append_pair("state", pick(random, &["all", "all", "ended"]));
    for _ in 0..random.u8(..4) {
        let odd = pick(random, &ODD);
        match random.u8(..8) {
            0 => query.append_pair("namespace", odd),
            1 => query.append_pair("namespace", "(cluster)"),
            2 => query.append_pair("check", pick(random, &["stuck-deletion", "force-delete"])),
            3 => query.append_pair("severity", pick(random, &["info", "critical"])),
            4 => query.append_pair("label", &format!("team={odd}")),
            5 => {
                query.append_pair("since", pick(random, &["500s", "300s", "2026-01-01T00:10:00Z"]))
            }
            6 => query.append_pair("until", pick(random, &["200s", "0s"])),
            _ => query.append_pair("q", &format!("{}{odd}", pick(random, &["", "X"]))),
        };
    }
    query.finish()
}

#[test]
fn sql_and_the_snapshot_pick_the_same_findings() {
    let (rig, mut random) = (Rig::in_memory(""), fastrand::Rng::with_seed(14));
    let mut all = Vec::new();
    for number in 0..80 {
        let mut finding = random_finding(&mut random, number);
        rig.add(ChangeKind::Started, finding.clone());
        if random.bool() {
            finding = ended(finding, random.i64(5..9) * 100);
            rig.add(ChangeKind::Ended, finding.clone());
        }
        all.push(finding);
    }
    all.sort_by_key(|finding| (finding.ended.is_none(), finding.ended));
    let mut narrowing = 0;
    let fixed = ["state=all&since=2027-01-01T00:00:00Z", "state=all&until=900s"].map(String::from);
    for query in std::iter::repeat_with(|| random_query(&mut random)).take(300).chain(fixed) {
        let filter = filter(&query);
        let expected = all.iter().rev().filter(|finding| filter.matches(finding));
        let expected = Vec::from_iter(expected.map(|finding| &finding.id));
        let listing = rig.list(&query);
        assert_eq!(
            Vec::from_iter(listing.findings.iter().map(|found| &found.id)),
            expected,
            "{query}"
        );
        narrowing += usize::from((1..30).contains(&listing.total));
    }
    assert!(narrowing > 100, "{narrowing}");
}

#[test]
fn each_filter_means_what_the_manual_says() {
    let shared = Finding {
        namespace: String::new(),
        namespaces: ["shop".into(), "ops".into()].into(),
        since: at(100),
        ..finding(1)
    };
    let past = ended(shared.clone(), 400);
    for (query, picks_firing, picks_ended) in [
        ("", true, false),
        ("state=ended", false, true),
        ("state=all&namespace=&check=&q=&_=17&page=2", true, true),
        ("namespace=ops", true, false),
        ("namespace=op", false, false),
        ("namespace=other&namespace=shop", true, false),
        ("namespace=(cluster)", true, false),
        ("check=force-delete", false, false),
        ("severity=info", false, false),
        ("severity=info&severity=warning", true, false),
        ("label=team%3Dpayments", true, false),
        ("label=team=payments&label=tier=dev", false, false),
        ("q=BUCKET-1+operator", true, false),
        ("q=shop/bucket-1+absent", false, false),
        ("q=bucket_1", false, false),
        ("q=%25", false, false),
        ("state=all&since=10m", true, true),
        ("state=all&since=599s", true, false),
        ("state=all&since=2026-01-01T01:06:00+01:00", true, true),
        ("state=all&since=2027-01-01T00:00:00Z", false, false),
        ("state=all&until=2026-01-01T00:01:00Z", false, false),
    ] {
        let picks = [&shared, &past].map(|finding| filter(query).matches(finding));
        assert_eq!(picks, [picks_firing, picks_ended], "{query}");
    }
    assert!(!filter("namespace=(cluster)").matches(&finding(1)));
}

#[test]
fn a_bad_filter_is_refused_with_its_reason() {
    for (query, words) in [
        ("check=force-delet", r#"did you mean "force-delete""#),
        ("severity=high", "critical, warning, info"),
        ("state=open", "unknown state"),
        ("label=team", "NAME=VALUE"),
        ("label==x", "NAME=VALUE"),
        ("since=yesterday", "since:"),
        ("since=-1h", "since:"),
        ("since=99999999999y", "since:"),
        ("since=1h&until=2h", "earlier than since"),
        ("limit=0", "from 1 to 1000"),
        ("limit=1001", "from 1 to 1000"),
        ("offset=-1", "offset:"),
        ("offset=18446744073709551615", "offset:"),
        ("namspace=shop", r#"did you mean "namespace""#),
        (&"namespace=a&".repeat(101), "at most 100"),
        (&format!("q={}", "a+".repeat(21)), "at most 20"),
    ] {
        let refusal = Filter::parse(query, &descriptors(), at(0)).unwrap_err();
        assert!(refusal.contains(words), "{query}: {refusal}");
    }
}

#[test]
fn pages_run_from_what_fires_into_the_history_and_lose_nothing() {
    let mut rig = Rig::in_memory("");
    (0..230).for_each(|number| rig.add_ended(finding(number), 10));
    for number in 230..235 {
        rig.add(ChangeKind::Started, finding(number));
        rig.snapshot.findings.insert(0, Arc::new(finding(number)));
    }
    let first = rig.list("state=all");
    assert_eq!((first.findings.len(), first.total), (200, 235));
    let page = |offset| rig.list(&format!("state=all&limit=3&offset={offset}")).findings;
    let ids = (0..240).step_by(3).flat_map(page).map(|finding| finding.id.clone());
    assert_eq!(Vec::from_iter(ids), Vec::from_iter((0..235).rev().map(Finding::id_of)));
}

#[test]
fn what_ended_last_comes_first_on_every_page() {
    let rig = Rig::in_memory("");
    for (number, end) in [(0, 40), (1, 10), (2, 50), (3, 20), (4, 30)] {
        rig.add_ended(finding(number), end);
    }
    let page = |offset| rig.list(&format!("state=all&limit=2&offset={offset}")).findings;
    let ids = [0, 2, 4].into_iter().flat_map(page).map(|finding| finding.id.clone());
    assert_eq!(Vec::from_iter(ids), [2, 0, 4, 3, 1].map(Finding::id_of));
}

#[test]
fn the_namespaces_and_teams_of_a_span_are_those_of_all_its_episodes() {
    let rig = Rig::in_memory("");
    for (number, namespace) in (0..).zip(ODD) {
        let namespaces = [namespace.to_owned()].into();
        rig.add_ended(Finding { namespaces, ..finding(number) }, 900 + number as i64);
    }
    let names = |query| rig.view().namespaces_and_teams(&filter(query)).unwrap();
    assert_eq!(names("state=all&limit=1").namespaces, ODD.map(String::from).into());
    assert_eq!(Vec::from_iter(names("state=all").labels), ["team=payments"]);
    assert_eq!(names("state=ended&since=90s").namespaces.len(), 2);
}
