//! The page, in headless Chromium.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use plumbline_lab::{Finding, Query, Response, Scratch, Value, http_agent, wait_until};

use crate::support::browser::{Browser, ENTER};
use crate::support::{HOSTILE, STAGED, dump, held, items, serve, text};

static BROWSER: LazyLock<Mutex<Browser>> = LazyLock::new(|| Mutex::new(Browser::start()));

fn visit(url: &str) -> MutexGuard<'static, Browser> {
    let browser = BROWSER.lock().unwrap_or_else(PoisonError::into_inner);
    browser.emulate(1280, "light");
    browser.complaints();
    browser.open(url);
    browser
}

fn finding(check: &str) -> (Finding, String) {
    let finding = STAGED.daemon.matching(&Query::check(check)).remove(0);
    let url = format!("{}/findings/{}", STAGED.daemon.url(), finding.text("/id"));
    (finding, url)
}

#[track_caller]
fn shows(browser: &Browser, selector: &str, count: usize) -> Vec<String> {
    wait_until(&format!("{count} of {selector}"), || browser.texts(selector).len() == count);
    browser.texts(selector)
}

#[test]
fn the_list_has_the_reports_findings_and_filters_them() {
    let findings = STAGED.daemon.findings();
    let browser = visit(&STAGED.daemon.url());
    let summaries: Vec<_> = findings.iter().map(|it| it.text("/summary")).collect();
    assert_eq!(browser.texts(".finding h2"), summaries);

    browser.click("select[name=namespace] option[value=orders]");
    browser.click(".filters button");
    assert!(shows(&browser, ".finding", 1)[0].contains("Namespace orders"));
    assert_eq!(browser.texts(".tile strong"), ["0", "1", "0"]);
    browser.click("select[name=check] option[value=force-delete]");
    browser.click(".filters button");
    assert_eq!(shows(&browser, ".empty h2", 1), ["No finding matches"]);
    browser.click(".filters a");
    shows(&browser, ".finding", findings.len());
    browser.click(".tile.critical");
    assert!(shows(&browser, ".finding", 1)[0].contains("ledger/postgres-0"));
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn the_keyboard_alone_gets_from_the_list_to_a_copied_fix_and_the_runbook() {
    let (finding, _) = finding("stuck-deletion");
    let browser = visit(&format!("{}/?check=stuck-deletion", STAGED.daemon.url()));
    browser.tab_to(".finding h2 a");
    browser.press(ENTER);
    shows(&browser, ".command button", 1);
    browser.tab_to(".command button");
    browser.press(ENTER);
    wait_until("the copy", || browser.texts(".command button") == ["Copied"]);
    assert_eq!(browser.clipboard(), finding["fix"]["command"]);
    browser.tab_to("main a[href*=runbooks]");
    browser.press(ENTER);
    assert_eq!(shows(&browser, ".prose h1", 1), ["PlumblineStuckDeletion"]);
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn owner_trees_chains_and_timelines_are_drawn() {
    let (_, url) = finding("broken-owner-reference");
    let browser = visit(&url);
    assert!(
        browser.texts(".tree > li > .node.lost")[0]
            .starts_with("KubeDescheduler descheduler/cluster")
    );
    assert_eq!(browser.texts(".tree > li > ul > li > .node .kind").len(), 2);

    browser.open(&finding("stuck-deletion").1);
    assert_eq!(browser.texts(".node.focus"), ["Namespace orders"]);
    assert!(browser.texts(".focus + ul .node")[0].starts_with("Database orders/orders"));

    let chain = STAGED.daemon.wait_for(&Query::check("stuck-deletion").name("cart"));
    browser.open(&format!("{}/findings/{}", STAGED.daemon.url(), chain.text("/id")));
    assert_eq!(browser.texts(".tree > li > ul > li > ul > li .kind"), ["Pod"]);

    let (storm, url) = finding("rollout-storm");
    browser.open(&url);
    assert!(
        browser.texts(".tree > li > .node")[0].starts_with("ConfigMap controllers/shared-config")
    );
    let moments: Vec<_> = items(&storm["timeline"]).iter().map(|it| text(&it["what"])).collect();
    assert_eq!(browser.texts(".moments span"), moments);
    let places = browser
        .evaluate("[...document.querySelectorAll('.timeline circle')].map(it => it.getBBox().x)");
    let places: Vec<f64> = items(&places).iter().filter_map(Value::as_f64).collect();
    assert!(places.len() >= 6 && places.len() == moments.len() && places.is_sorted(), "{places:?}");
}

/// The lowest contrast between any text and what is behind it, as WCAG measures it.
const LEAST_CONTRAST: &str = "(() => {
    const light = colour => colour.match(/[0-9.]+/g).slice(0, 3).map(it => it / 255)
        .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4)
        .reduce((sum, it, at) => sum + it * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = it => getComputedStyle(it).backgroundColor.startsWith('rgba')
        ? behind(it.parentElement) : getComputedStyle(it).backgroundColor;
    const written = [...document.body.querySelectorAll('*')].filter(it => it.innerText);
    const ratios = written.map(it => light(getComputedStyle(it).color) / light(behind(it)));
    return Math.min(...ratios.map(it => Math.max(it, 1 / it)));
})()";

#[test]
fn every_page_is_legible_in_light_and_dark_and_fits_a_narrow_screen() {
    let home = STAGED.daemon.url();
    let mut pages =
        vec![("list", home.clone()), ("runbook", format!("{home}/runbooks/PlumblineBlind"))];
    let checks = [
        "broken-owner-reference",
        "stuck-deletion",
        "rollout-storm",
        "removed-api",
        "force-delete",
    ];
    pages.extend(checks.map(|check| (check, finding(check).1)));
    let browser = visit(&home);
    for (name, url) in pages {
        browser.open(&url);
        let mut backgrounds = Vec::new();
        for (width, colours) in [(1280, "light"), (1280, "dark"), (340, "light")] {
            browser.emulate(width, colours);
            browser.photograph(&format!("{name}-{colours}-{width}"));
            backgrounds.push(browser.evaluate("getComputedStyle(document.body).backgroundColor"));
            assert!(
                browser.evaluate(LEAST_CONTRAST).as_f64().unwrap() >= 4.5,
                "{name} in {colours}"
            );
            let overhang =
                "document.documentElement.scrollWidth - document.documentElement.clientWidth";
            assert_eq!(browser.evaluate(overhang), 0, "{name} at {width}");
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
    }
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn hostile_text_stays_text_and_gaps_stay_in_sight_on_a_long_list() {
    let folder = Scratch::new();
    let many = (0..120).map(|n| held(&format!("cart-{n}"), &format!("example.com/hold-{n}")));
    let whole = dump(&folder, "dump.json", many.chain([held(HOSTILE, HOSTILE)]));
    let cut = folder.write("<b>cut.json", r#"{"apiVersion": "v1", "kind": "List", "items": [{"#);
    let (_process, url) = serve(&folder, &[&whole, &cut]);
    let browser = visit(&url);
    assert!(browser.texts("#coverage .blind")[0].contains("<b>cut.json"));
    browser.photograph("blind");
    for width in [1280, 340] {
        browser.emulate(width, "light");
        let on_top = "(scrollTo(0, 4000), (({x, y, height}) => document.elementFromPoint(x + 20, y + height / 2))(
            document.querySelector('.sight').getBoundingClientRect()).innerText)";
        assert_eq!(browser.evaluate(on_top), "1 blind spot");
    }
    shows(&browser, ".finding", 100);
    browser.click("a[rel=next]");
    shows(&browser, ".finding", 21);

    browser.open(&format!("{url}?namespace=%22%3E%3Cimg%20src=x%3E&page=99999999999999999999999"));
    assert_eq!(browser.texts("main img").len(), 0);
    browser.open(&url);
    browser.click(".finding h2 a");
    assert!(shows(&browser, ".whole h1", 1)[0].contains("<img src=x onerror=alert(1)>]]>&amp;"));
    assert_eq!((browser.texts("main img").len(), browser.complaints()), (0, vec![]));

    // Even markup that did get in could run nothing.
    let injected = "(document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'})), window.ran)";
    assert_eq!(browser.evaluate(injected), Value::Null);
}

#[test]
fn every_link_of_the_alerts_and_the_runbooks_leads_somewhere() {
    let daemon = &STAGED.daemon;
    let alerts = include_str!("../../manifests/alerts.yaml")
        .lines()
        .filter_map(|line| line.split("- alert: ").nth(1));
    let checked = alerts.inspect(|alert| {
        let page = daemon.get(&format!("/runbooks/{alert}"));
        assert!(page.is_success() && page.text.contains("<h2>Mitigation</h2>"), "{alert}");
        let links =
            page.text.split("href=\"").skip(1).filter_map(|rest| rest.split(['"', '#']).next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let path = link
                .strip_prefix("../")
                .map_or(format!("runbooks/{}", link.trim_start_matches("./")), String::from);
            assert!(daemon.get(&format!("/{path}")).is_success(), "{alert} links to {link}");
        }
    });
    assert!(checked.count() >= 10);

    let Response { status, text } = daemon.get("/findings/0000000000000000");
    assert!(status == 404 && text.contains("has ended"), "{text}");
    let answer = http_agent(None).get(daemon.url()).call().unwrap();
    assert!(
        answer.headers()["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
}
