//! Headless Chromium, driven through ChromeDriver.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// WebDriver's codes for keys.
pub mod key {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";
    pub const LEFT: &str = "\u{e012}";
    pub const RIGHT: &str = "\u{e014}";
    pub const DOWN: &str = "\u{e015}";
}

/// The pages must need no network, so no name is resolved.
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,900";
const NO_NAMES: &str = "--host-resolver-rules=MAP * ~NOTFOUND";

pub struct Browser {
    driver: Child,
    agent: ureq::Agent,
    session: String,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut driver = driver.expect("chromedriver, which scripts/test installs");
        let profile = TempDir::new().unwrap();
        let mut lines = BufReader::new(driver.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port =
            lines.find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()));
        let mut flags: Vec<String> = FLAGS.split(' ').chain([NO_NAMES]).map(Into::into).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox does not start as root.
        flags.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut browser = Browser {
            driver,
            agent,
            session: format!("http://127.0.0.1:{}/session", port.unwrap()),
            _profile: profile,
        };
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let started = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    #[track_caller]
    fn post(&self, command: &str, body: Value) -> Value {
        let mut answer = self.agent.post(format!("{}{command}", self.session)).send(body.to_string()).unwrap();
        let text = answer.body_mut().read_to_string().unwrap();
        assert!(answer.status().is_success(), "{command} {body}: {text}");
        serde_json::from_str::<Value>(&text).unwrap()["value"].take()
    }

    pub fn open(&self, page: &Path) {
        self.post("/url", json!({"url": url::Url::from_file_path(page).unwrap().as_str()}));
    }

    pub fn back(&self) {
        self.post("/back", json!({}));
    }

    pub fn reload(&self) {
        self.post("/refresh", json!({}));
    }

    /// Sets the size of the page's viewport, which may be smaller than any window.
    pub fn resize(&self, width: u32, height: u32) {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}));
    }

    /// The value of a JavaScript expression, in which `all(SELECTOR)` lists elements.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!("const all = (selector) => [...document.querySelectorAll(selector)]; return {expression}");
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// The text of each visible element that the selector finds.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = format!("all({}).filter(e => e.checkVisibility()).map(e => e.textContent.trim())", json!(selector));
        serde_json::from_value(self.eval(&texts)).unwrap()
    }

    /// Waits until the selector finds these texts, in any order, since a page reacts in its own time.
    #[track_caller]
    pub fn shows(&self, selector: &str, expected: &[&str]) {
        let is_shown = |texts: &[String]| {
            texts.len() == expected.len() && expected.iter().all(|text| texts.iter().any(|shown| shown == text))
        };
        for _ in 0..300 {
            if is_shown(&self.texts(selector)) {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        panic!("expected {selector} to show {expected:?}, but it shows {:?}", self.texts(selector));
    }

    /// Clicks the one with this text among the elements that the selector finds.
    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        let found = self.eval(&format!("all({}).find(e => e.textContent.trim() === {})", json!(selector), json!(text)));
        let id = found.as_object().and_then(|found| found.values().next()?.as_str());
        self.post(&format!("/element/{}/click", id.unwrap_or_else(|| panic!("no {selector} says {text}"))), json!({}));
    }

    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({"type": way, "value": key})));
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()}]}),
        );
    }

    /// `light` or `dark`.
    pub fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": features}));
    }

    /// Such as a script's error, or a file that could not be loaded.
    #[track_caller]
    pub fn assert_no_complaints(&self) {
        assert_eq!(self.post("/se/log", json!({"type": "browser"})), json!([]));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.agent.delete(&self.session).call();
        _ = self.driver.kill().and_then(|()| self.driver.wait());
    }
}
