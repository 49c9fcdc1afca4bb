//! The page, in headless Chromium.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use plumbline_lab::{Finding, Query, Response, Scratch, Value, http_agent, wait_until};

use crate::cli::support::browser::{Browser, ENTER, TAB};
use crate::cli::support::{HOSTILE, STAGED, dump, held, serve};
use crate::support::{items, text};

static BROWSER: LazyLock<Mutex<Browser>> = LazyLock::new(|| Mutex::new(Browser::start()));

fn visit(url: &str) -> MutexGuard<'static, Browser> {
    let browser = BROWSER.lock().unwrap_or_else(PoisonError::into_inner);
    browser.emulate(1280, "light");
    browser.allow_scripts(true);
    browser.console_errors();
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
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
}

#[test]
fn the_filter_survives_every_link_and_back_with_and_without_scripts() {
    let browser = visit(&STAGED.daemon.url());
    let fields = || browser.evaluate("[...new FormData(document.forms[0]).values()].join()");
    for allowed in [true, false] {
        browser.allow_scripts(allowed);
        browser.open(&format!("{}/?namespace=orders", STAGED.daemon.url()));
        assert_eq!(browser.visible_texts(".occasion").len(), usize::from(!allowed));
        browser.type_into("input[name=q]", "final-backup");
        browser.click(".filters button");
        wait_until("the search", || {
            browser.evaluate("document.title") == "1 warning · “final-backup”, orders · Plumbline"
        });
        browser.click(".finding h2 a");
        shows(&browser, ".whole", 1);
        assert_eq!(browser.visible_texts(".command button").len(), usize::from(allowed));
        browser.click(".back a");
        shows(&browser, ".filters", 1);
        assert_eq!(fields(), "final-backup,,orders");
        browser.click(".byline .check");
        wait_until("the check", || fields() == "final-backup,stuck-deletion,orders");
        browser.click("select[name=namespace] option[value=ledger]");
        browser.click(".filters button");
        shows(&browser, ".empty", 1);
        browser.back();
        shows(&browser, ".finding", 1);
        // Only the script can reset a form that the browser has kept as it was left.
        wait_until("the form to agree with the list, or to say that it does not", || {
            let agrees = fields() == "final-backup,stuck-deletion,orders";
            agrees == browser.visible_texts(".unapplied").is_empty() && (agrees || !allowed)
        });
        assert_eq!(
            browser.texts(".applied"),
            ["Showing “final-backup”, orders, stuck-deletion. Clear"]
        );
    }
    assert_eq!(STAGED.daemon.get("/?severity=dire").status, 400);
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
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
}

/// From now on the page's own updates get their answers through this function of the markup.
fn edit_updates(browser: &Browser, edit: &str) {
    browser.evaluate(&format!(
        "void (real => window.fetch = async (...request) =>
            new Response(({edit})(await (await real(...request)).text())))(fetch)"
    ));
}

#[test]
fn the_button_no_longer_says_copied_once_the_command_has_changed() {
    let browser = visit(&finding("stuck-deletion").1);
    browser.click(".command button");
    wait_until("the copy", || browser.texts(".command button") == ["Copied"]);
    edit_updates(&browser, "page => page.replace('Coverage<', 'Updated<')");
    wait_until("an update", || browser.texts("#coverage-title") == ["UPDATED"]);
    assert_eq!(browser.texts(".command button"), ["Copied"]);
    edit_updates(&browser, "page => page.replace('<pre><code>', '$&another ')");
    wait_until("the new command", || browser.texts(".command code")[0].starts_with("another"));
    assert_eq!(browser.texts(".command button:focus"), ["Copy"]);
}

#[test]
fn the_banner_never_covers_what_has_the_focus() {
    let browser = visit(&STAGED.daemon.url());
    let is_in_sight =
        "(({x, y}) => document.activeElement.contains(document.elementFromPoint(x + 2, y + 5)))(
        document.activeElement.getClientRects()[0])";
    browser.tab_to(".finding:nth-of-type(3) h2 a");
    browser.evaluate("document.activeElement.scrollIntoView()");
    edit_updates(&browser, "() => 'not the page'");
    wait_until("the banner", || !browser.visible_texts("#lost").is_empty());
    wait_until("the focus to show", || browser.evaluate(is_in_sight) == true);
    // The next link is under the banner when it gets the focus.
    browser.evaluate("scrollBy(0, document.querySelector('.finding:nth-of-type(4) a').getBoundingClientRect().y - 80)");
    browser.press(TAB);
    assert_eq!(browser.evaluate(is_in_sight), true);
}

#[test]
fn the_keyboard_alone_picks_a_column_of_the_chart_or_skips_it_and_clears_the_span() {
    let browser = visit(&format!("{}/?state=all", STAGED.daemon.url()));
    browser.tab_to(".chart .skip");
    browser.press(ENTER);
    browser.press(TAB);
    assert_eq!(browser.texts(".episode a:focus").len(), 1);

    // These began just now, so their first column does not leave the axis.
    browser.open(&format!("{}/?state=all&check=force-delete", STAGED.daemon.url()));
    browser.tab_to(".chart svg a");
    browser.screenshot("column");
    browser.press(ENTER);
    wait_until("the span", || browser.texts(".applied").concat().contains(" UTC, until 20"));
    browser.tab_to(".applied a");
    browser.press(ENTER);
    wait_until("the whole history", || browser.evaluate("location.search") == "?state=all");
}

#[test]
fn five_hundred_findings_with_the_longest_names_stay_legible() {
    let folder = Scratch::new();
    let longest = |number| held(&format!("{number:x<253}"), &format!("example.com/hold-{number}"));
    let (_process, url) = serve(&folder, &[&dump(&folder, "dump.json", (0..500).map(longest))]);
    let browser = visit(&url);
    assert_eq!(browser.texts(".pages span"), ["1–100 of 500"; 2]);
    browser.assert_legible("long-names");
    let link = browser.evaluate("document.querySelector('.finding h2 a').href");
    browser.open(&format!("{}/", text(&link)));
    assert_eq!(browser.evaluate("location.href"), link);
    browser.assert_legible("long-name");
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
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
    let chain = browser.texts(".focus + ul .node");
    assert!(chain[0].starts_with("Database orders/orders"));
    assert_eq!(
        chain[1..],
        [
            "finalizer db.example.com/final-backup holds it",
            "controller database-operator has not removed it"
        ]
    );

    let chain = STAGED.daemon.wait_for(&Query::check("stuck-deletion").name("cart"));
    browser.open(&format!("{}/findings/{}", STAGED.daemon.url(), chain.text("/id")));
    assert_eq!(browser.texts(".tree > li > ul > li > ul > li .kind"), ["Pod"]);

    let (storm, url) = finding("rollout-storm");
    browser.open(&url);
    assert!(
        browser.texts(".tree > li > .node")[0].starts_with("ConfigMap controllers/shared-config")
    );
    let editor = items(&storm["actors"]).iter().find(|actor| actor["target"].is_string()).unwrap();
    let writers = browser.texts(".writer strong");
    assert_eq!(writers[0], text(editor.get("user").unwrap_or(&editor["manager"])));
    let moments: Vec<_> = items(&storm["timeline"]).iter().map(|it| text(&it["what"])).collect();
    assert_eq!(browser.texts(".moments span"), moments);
    let places = browser
        .evaluate("[...document.querySelectorAll('.timeline circle')].map(it => it.getBBox().x)");
    let places: Vec<f64> = items(&places).iter().filter_map(Value::as_f64).collect();
    assert!(places.len() >= 6 && places.len() == moments.len() && places.is_sorted(), "{places:?}");
}

#[test]
fn every_page_is_legible_in_light_and_dark_and_fits_a_narrow_screen() {
    let home = STAGED.daemon.url();
    let mut pages = vec![
        ("list", home.clone()),
        ("all", format!("{home}/?state=all")),
        ("runbook", format!("{home}/runbooks/PlumblineBlind")),
    ];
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
        browser.assert_legible(name);
    }
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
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
    browser.screenshot("blind");
    for width in [1280, 340] {
        browser.emulate(width, "light");
        let on_top = "(scrollTo(0, 4000), (({x, y, height}) => document.elementFromPoint(x + 20, y + height / 2))(
            document.querySelector('.sight').getBoundingClientRect()).innerText)";
        assert_eq!(browser.evaluate(on_top), "1 blind spot");
    }
    shows(&browser, ".finding", 100);
    assert_eq!(browser.texts(".pages span"), ["1–100 of 121"; 2]);
    assert!(browser.texts(".occasion")[0].starts_with("A dump of 2026-01-02 00:00:00 UTC"));
    assert_eq!(browser.texts(".age")[0], "23h before the dump");
    browser.evaluate("scrollTo(0, 0)");
    browser.assert_legible("dump");
    browser.click("a[rel=next]");
    shows(&browser, ".finding", 21);

    browser.open(&format!("{url}?namespace=%22%3E%3Cimg%20src=x%3E&page=99999999999999999999999"));
    assert_eq!(browser.texts("main img").len(), 0);
    browser.open(&url);
    browser.click(".finding h2 a");
    assert!(shows(&browser, ".whole h1", 1)[0].contains("<img src=x onerror=alert(1)>]]>&amp;"));
    assert_eq!((browser.texts("main img").len(), browser.console_errors()), (0, vec![]));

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
