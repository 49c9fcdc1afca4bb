//! A tab that stays open, in headless Chromium, while the cluster and the daemon come and go.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::time::Duration;

use plumbline_lab::objects::{self, Object};
use plumbline_lab::{
    Component, Lab, Plumbline, PlumblineBuilder, Query, Scratch, Signal, Value, free_port, json,
    wait_until,
};

use crate::cli::support::QUICK;
use crate::cli::support::browser::Browser;
use crate::support::{BINARY, text};

const CONFIG: &str = "teamLabels: {team: team}
connection: {heartbeatEvery: 1s, requestTimeout: 4s, longestBackoff: 1s}";
const TYPED: &str = "half a thought";

fn watch(lab: &Lab, state: &Scratch, port: u16) -> PlumblineBuilder {
    let daemon = Plumbline::watch(BINARY).lab(lab).args(QUICK).config(CONFIG).port(port);
    daemon.arg("--state-dir").arg(state.path())
}

fn hold(lab: &Lab, name: &str) -> Value {
    let team = json!({"metadata": {"labels": {"team": "payments-and-settlement-platform-reliability-engineering-emea"}}});
    let held = objects::config_map("default", name)
        .with(team)
        .with_finalizer(&format!("example.com/{name}"));
    let held = lab.admin().create(held);
    lab.admin().delete(&held);
    held
}

#[track_caller]
fn wait_for_text(browser: &Browser, selector: &str, words: &str) {
    wait_until(&format!("{words:?} in {selector}"), || {
        browser.visible_texts(selector).iter().any(|shown| shown.contains(words))
    });
}

fn wait_for_an_update(browser: &Browser) {
    let generated = || browser.evaluate("document.body.dataset.generated");
    let before = generated();
    wait_until("an update", || generated() != before);
}

fn tab(browser: &Browser) -> (String, String) {
    let icon = browser.evaluate("document.querySelector('link[rel=icon]').getAttribute('href')");
    (text(&browser.evaluate("document.title")).to_owned(), text(&icon).to_owned())
}

#[track_caller]
fn wait_for_recovery(browser: &Browser) {
    let healthy = ("9 warning · Plumbline".to_owned(), "./assets/icon.svg".to_owned());
    wait_until("the recovery", || {
        tab(browser) == healthy && browser.visible_texts(".alarm, .blind").is_empty()
    });
    let typed = "[document.activeElement.name, document.activeElement.value]";
    assert_eq!(browser.evaluate(typed), json!(["q", TYPED]));
}

/// As one does whose backend is gone.
fn answer_as_a_proxy(port: u16, is_enough: impl Fn() -> bool) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    listener.set_nonblocking(true).unwrap();
    wait_until("the proxy's answer to show", || {
        if let Ok((mut stream, _)) = listener.accept() {
            // A browser also opens connections that it does not use, or drops.
            stream.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
            if stream.read(&mut [0; 8192]).is_ok_and(|bytes| bytes > 0) {
                let _ = stream
                    .write_all(b"HTTP/1.1 502 Bad Gateway\r\nconnection: close\r\n\r\nno backend");
            }
        }
        is_enough()
    });
}

#[test]
fn an_open_tab_follows_the_cluster_and_says_when_it_cannot() {
    let lab = Lab::builder().nodes(1).without_controller_manager().start();
    let (state, port) = (Scratch::new(), free_port());
    let daemon = watch(&lab, &state, port).start();
    let held: Vec<Value> = (1..=8).map(|number| hold(&lab, &format!("cart-{number}"))).collect();
    let browser = Browser::start();
    browser.open(&daemon.url());
    wait_until("eight findings", || browser.texts(".finding").len() == 8);

    // A finding arrives above the place that is being read.
    browser.type_into("input[name=q]", TYPED);
    browser.evaluate("(window.read = document.querySelectorAll('.finding')[2]).scrollIntoView()");
    let place =
        || browser.evaluate("Math.round(read.getBoundingClientRect().top)").as_i64().unwrap();
    let before = place();
    hold(&lab, "cart-0");
    wait_for_recovery(&browser);
    assert!(browser.texts(".finding")[0].contains("cart-0"));
    assert!(
        browser.evaluate("read.isConnected && scrollY > 0") == true
            && (place() - before).abs() <= 1
    );
    browser.evaluate("scrollTo(0, 0)");

    lab.stop(Component::ApiServer);
    wait_for_text(&browser, "#outage", "cannot read the cluster");
    wait_for_text(&browser, "#outage", "Cluster unreachable since 20");
    let (title, icon) = tab(&browser);
    assert!(
        title.starts_with("Cluster unreachable") && icon.ends_with("icon-alarm.svg"),
        "{title} {icon}"
    );
    let as_of = browser.texts("#as-of");
    browser.evaluate("document.querySelector('.gaps details').open = true");
    wait_for_an_update(&browser);
    assert_eq!((browser.texts("#as-of"), browser.texts(".gaps details[open]").len()), (as_of, 1));
    assert!(daemon.report()["coverage"]["gaps"][0]["since"].is_string());
    browser.assert_legible("cluster-down");
    lab.resume(Component::ApiServer);
    wait_for_recovery(&browser);

    daemon.signal(Signal::STOP);
    wait_for_text(&browser, "#lost", "No answer came for 6s");
    daemon.signal(Signal::CONT);
    wait_for_recovery(&browser);

    // An engine that is stuck would serve one snapshot for ever.
    browser.evaluate(&format!("(window.real = {{fetch, now: Date.now}}, window.fetch = async () => new Response({}), null)", json!(daemon.get("/").text)));
    wait_until("the stall", || {
        browser.evaluate("(now => void (Date.now = () => now))(Date.now() + 2000)");
        browser.texts(".sight") == ["Plumbline has stalled"]
    });
    browser.evaluate("void (window.fetch = real.fetch, Date.now = real.now)");
    wait_for_recovery(&browser);

    lab.freeze(Component::ApiServer);
    wait_for_text(&browser, "#outage", "no answer came");
    drop(daemon);
    wait_for_text(&browser, "#lost", "The connection failed");
    wait_for_text(&browser, "#lost", "no update since 20");
    assert_eq!(browser.texts(".sight"), ["Plumbline unreachable"]);
    assert_eq!(browser.texts(".finding").len(), 9);
    let (title, icon) = tab(&browser);
    assert_eq!(title, "Plumbline unreachable · Plumbline");
    assert_eq!(
        browser
            .evaluate(&format!("fetch({icon:?}).then(answer => answer.url.endsWith('alarm.svg'))")),
        true
    );
    browser.assert_legible("daemon-down");
    answer_as_a_proxy(port, || browser.texts("#lost .cause")[0].contains("status 502"));
    let daemon = watch(&lab, &state, port).spawn();
    wait_for_text(&browser, "#lost", "Plumbline is starting");
    lab.thaw(Component::ApiServer);
    wait_for_recovery(&browser);

    // A finding's own page follows it to its end, and so does the history.
    let fixed = daemon.wait_for(&Query::check("stuck-deletion").name("cart-1"));
    let link = format!("/findings/{}", fixed.text("/id"));
    browser.open(&format!("{}{link}", daemon.url()));
    wait_for_text(&browser, ".standing", "Firing");
    lab.admin().patch(&held[0], json!({"metadata": {"finalizers": null}}));
    wait_for_text(&browser, ".standing", "Ended: fixed");
    wait_for_text(&browser, ".changes", "ended");
    assert_eq!(daemon.get(&link).status, 200);
    browser.assert_legible("ended");
    browser.click("nav a[href*='state=all']");
    wait_for_text(&browser, ".episode.ended", "cart-1");
    assert_eq!(browser.texts(".episode").len(), 9);
    browser.assert_legible("history");
    browser.click("a[href*='state=ended']");
    wait_for_text(&browser, "h1", "History: 1 finding");
    browser.click(".chart svg a");
    wait_until("the column's span", || {
        browser.evaluate("location.search.includes('until=')") == true
    });
    wait_for_text(&browser, ".episode", "cart-1");
    browser.open(&format!("{}/findings/0123456789abcdef", daemon.url()));
    wait_for_text(&browser, "h1", "Unknown id");
    browser.assert_legible("unknown");

    // The failed requests above are logged too, as network errors.
    let mut console_errors = browser.console_errors();
    console_errors.retain(|error| error["source"] != "network");
    assert_eq!(console_errors, [] as [Value; 0]);
}
