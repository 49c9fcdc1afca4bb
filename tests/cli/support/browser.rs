//! Headless Chromium, through the little of WebDriver that the tests need.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use plumbline_lab::{Process, Response, Scratch, Value, free_port, http_agent, json, tool};

use crate::support::{items, text};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

/// The lowest contrast between any text and what is behind it, as WCAG measures it.
const LEAST_CONTRAST: &str = "(() => {
    const light = colour => colour.match(/[0-9.]+/g).slice(0, 3).map(it => it / 255)
        .map(it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4)
        .reduce((sum, it, at) => sum + it * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = it => getComputedStyle(it).backgroundColor.startsWith('rgba')
        ? behind(it.parentElement) : getComputedStyle(it).backgroundColor;
    const written = [...document.body.querySelectorAll('*')].filter(it => it.innerText && it.checkVisibility());
    const ratios = written.map(it => light(getComputedStyle(it).color) / light(behind(it)));
    return Math.min(...ratios.map(it => Math.max(it, 1 / it)));
})()";

pub struct Browser {
    session: String,
    _driver: Process,
    _folder: Scratch,
}

#[track_caller]
fn post(url: &str, body: Value) -> Value {
    let mut response = http_agent(None).post(url).send(body.to_string()).unwrap();
    let answer = response.body_mut().with_config().limit(u64::MAX).read_to_string().unwrap();
    assert!(response.status().is_success(), "{url} {body}: {answer}");
    serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
}

impl Browser {
    pub fn start() -> Self {
        let (folder, port) = (Scratch::new(), free_port());
        let mut command = Command::new(tool("chromedriver"));
        command.arg(format!("--port={port}")).env("TMPDIR", folder.path());
        let mut driver = Process::spawn_logged(&mut command, &folder.path().join("driver.log"));
        let url = format!("http://127.0.0.1:{port}");
        driver.wait_until_ready(|| Response::get(&format!("{url}/status")).is_some());
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--hide-scrollbars",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let capabilities = json!({
            "goog:chromeOptions": {"binary": tool("chromium"), "args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
        });
        let session =
            post(&format!("{url}/session"), json!({"capabilities": {"alwaysMatch": capabilities}}));
        let session = format!("{url}/session/{}", text(&session["sessionId"]));
        let browser = Self { session, _driver: driver, _folder: folder };
        browser.emulate(1280, "light");
        browser
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        post(&format!("{}/{path}", self.session), body)
    }

    fn devtools(&self, method: &str, parameters: Value) -> Value {
        self.command("goog/cdp/execute", json!({"cmd": method, "params": parameters}))
    }

    pub fn emulate(&self, width: u32, colours: &str) {
        let screen =
            json!({"width": width, "height": 860, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": colours}]);
        self.devtools("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn open(&self, url: &str) {
        self.command("url", json!({"url": url}));
    }

    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What each of the selected elements shows.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = self.evaluate(&format!(
            "[...document.querySelectorAll({selector:?})].map(it => it.innerText)"
        ));
        items(&all).iter().map(|it| text(it).to_owned()).collect()
    }

    /// The same, without those that are hidden.
    pub fn visible_texts(&self, selector: &str) -> Vec<String> {
        let all = self.evaluate(&format!(
            "[...document.querySelectorAll({selector:?})].filter(one => one.checkVisibility()).map(one => one.innerText)"
        ));
        items(&all).iter().map(|shown| text(shown).to_owned()).collect()
    }

    #[track_caller]
    fn act_on(&self, selector: &str, action: &str, body: Value) {
        let found = self.command("element", json!({"using": "css selector", "value": selector}));
        let element = found.as_object().and_then(|it| it.values().next()).unwrap();
        self.command(&format!("element/{}/{action}", text(element)), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.act_on(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, typed: &str) {
        self.act_on(selector, "value", json!({"text": typed}));
    }

    pub fn back(&self) {
        self.command("back", json!({}));
    }

    pub fn allow_scripts(&self, allowed: bool) {
        self.devtools("Emulation.setScriptExecutionDisabled", json!({"value": !allowed}));
    }

    /// The page must be legible and fit, in light and dark, on a desktop and on a phone.
    #[track_caller]
    pub fn assert_legible(&self, name: &str) {
        let mut backgrounds = Vec::new();
        for (width, colours) in [(340, "light"), (340, "dark"), (1280, "dark"), (1280, "light")] {
            self.emulate(width, colours);
            self.screenshot(&format!("{name}-{colours}-{width}"));
            backgrounds.push(self.evaluate("getComputedStyle(document.body).backgroundColor"));
            assert!(self.evaluate(LEAST_CONTRAST).as_f64().unwrap() >= 4.5, "{name} in {colours}");
            let overhang =
                "document.documentElement.scrollWidth - document.documentElement.clientWidth";
            assert_eq!(self.evaluate(overhang), 0, "{name} at {width}");
            assert_eq!(self.visible_texts(".bar nav a"), self.texts(".bar nav a"));
            let squeezed =
                "[...document.querySelectorAll('main dd')].some(value => value.offsetWidth < 150)";
            assert_eq!(self.evaluate(squeezed), false, "{name} at {width}");
        }
        assert_ne!(backgrounds[0], backgrounds[1]);
    }

    pub fn press(&self, key: &str) {
        let strokes = ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        self.command(
            "actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        );
    }

    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let arrived =
            || self.evaluate(&format!("document.activeElement.matches({selector:?})")) == true;
        let reached = (0..60).any(|_| {
            self.press(TAB);
            arrived()
        });
        assert!(reached, "the Tab key never reaches {selector}");
    }

    pub fn clipboard(&self) -> Value {
        let permissions = json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]});
        self.devtools("Browser.grantPermissions", permissions);
        self.evaluate("navigator.clipboard.readText()")
    }

    /// The console since the last call: script errors, failed loads and policy violations.
    pub fn console_errors(&self) -> Vec<Value> {
        items(&self.command("se/log", json!({"type": "browser"}))).to_vec()
    }

    /// Saves what the window shows, if `PLUMBLINE_SCREENSHOTS` names a folder.
    pub fn screenshot(&self, name: &str) {
        if let Some(folder) = std::env::var_os("PLUMBLINE_SCREENSHOTS") {
            let shot = self.devtools("Page.captureScreenshot", json!({}));
            let path = std::path::Path::new(&folder).join(format!("{name}.png"));
            std::fs::write(path, BASE64_STANDARD.decode(text(&shot["data"])).unwrap()).unwrap();
        }
    }
}
