//! A real Chromium, which gets mouse clicks and keys over its DevTools protocol.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{Folder, eventually};

pub struct Browser {
    connection: RefCell<Connection>,
    /// The DevTools session of the only tab.
    session: Value,
    _profile: Folder,
}

struct Connection {
    process: Child,
    replies: BufReader<ChildStdout>,
    last_id: u64,
    events: Vec<Value>,
}

impl Browser {
    pub fn start() -> Self {
        let profile = Folder::new();
        // Chromium reads commands from descriptor 3, and answers on descriptor 4. It can reach only loopback.
        // By default it drops the clicks and keys that come before a page is first painted.
        let script = r#"exec chromium --headless --no-sandbox --disable-gpu --no-proxy-server --disable-background-networking \
            --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --window-size=1280,900 \
            --disable-site-isolation-trials --disable-features=BackForwardCache,RenderDocument,PaintHolding \
            --in-process-gpu --allow-pre-commit-input \
            --remote-debugging-pipe --user-data-dir="$0" --no-startup-window 3<&0 4>&1 </dev/null >&2"#;
        let mut command = Command::new("sh");
        command.args(["-c", script, profile.path()]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(File::create(profile.join("log")).unwrap()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let connection = Connection { process, replies, last_id: 0, events: Vec::new() }.into();
        let mut browser = Self { connection, session: Value::Null, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].clone();
        let attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = attached["sessionId"].clone();
        for domain in ["Log", "Runtime"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        browser
    }

    #[track_caller]
    pub fn call(&self, method: &str, params: Value) -> Value {
        let reply = self.try_call(method, params);
        reply.get("result").unwrap_or_else(|| panic!("{method} failed: {reply}")).clone()
    }

    /// Returns the value of a JavaScript expression.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.try_eval(expression).unwrap_or_else(|| panic!("{expression} failed on this page:\n{}", self.text()))
    }

    pub fn url(&self) -> String {
        self.eval("location.href").as_str().unwrap().to_owned()
    }

    /// Returns the text that a person sees, with one space for each run of white space.
    pub fn text(&self) -> String {
        let text = self.try_eval("document.body.innerText").unwrap_or_default();
        text.as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.eval(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    #[track_caller]
    pub fn assert_shows(&self, phrases: &[&str]) {
        let text = self.text();
        phrases
            .iter()
            .for_each(|phrase| assert!(text.contains(phrase), "wanted {phrase:?} at {}:\n{text}", self.url()));
    }

    #[track_caller]
    pub fn assert_lacks(&self, phrases: &[&str]) {
        let text = self.text();
        phrases.iter().for_each(|phrase| assert!(!text.contains(phrase), "{phrase:?} is at {}:\n{text}", self.url()));
    }

    /// Waits until the page has updated itself to show this phrase.
    #[track_caller]
    pub fn await_text(&self, phrase: &str) {
        eventually(&format!("the page to show {phrase:?}"), || self.text().contains(phrase).then_some(()));
    }

    /// Waits until the page has stopped updating itself, after which nothing moves away from a click or from the focus.
    #[track_caller]
    pub fn await_end(&self, phrase: &str) {
        eventually("the page's last update", || (self.count("[data-period]") == 0).then_some(()));
        self.assert_shows(&[phrase]);
    }

    #[track_caller]
    pub fn open(&self, url: &str) {
        self.load_by(|| drop(self.call("Page.navigate", json!({"url": url}))));
    }

    /// Clicks the first link or button whose text starts like this, and waits for the page that it leads to.
    #[track_caller]
    pub fn click(&self, label: &str) {
        // The position is read after the next frame, when the scrolling has taken effect.
        let middle = self.eval(&format!(
            "{{ const it = [...document.querySelectorAll('a, button')].find((it) => it.innerText.startsWith({}));
                it.scrollIntoView({{block: 'center', inline: 'center'}});
                new Promise(requestAnimationFrame)
                    .then(() => it.getClientRects()[0])
                    .then((box) => [box.x + box.width / 2, box.y + box.height / 2]) }}",
            json!(label)
        ));
        self.load_by(|| {
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": middle[0], "y": middle[1], "button": "left", "clickCount": 1});
                self.call("Input.dispatchMouseEvent", event);
            }
        });
    }

    /// Replaces the text in the first field with this name.
    #[track_caller]
    pub fn fill(&self, name: &str, text: &str) {
        self.eval(&format!("{{ const it = document.querySelector('[name={name}]'); it.focus(); it.select() }}"));
        self.type_text(text);
    }

    pub fn type_text(&self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Presses Tab until the focus is on a link, a button or a field whose text or label starts like this.
    #[track_caller]
    pub fn tab_to(&self, label: &str) {
        let has_focus = format!(
            "{{ const it = document.activeElement;
                it !== document.body && (it.labels?.[0] ?? it).innerText.startsWith({}) }}",
            json!(label)
        );
        let is_reached = |_| {
            self.press("Tab", 9, "");
            self.eval(&has_focus) == true
        };
        assert!((0..80).any(is_reached), "Tab does not reach {label:?} on this page:\n{}", self.text());
    }

    /// Presses Enter, and waits for the page that it leads to.
    #[track_caller]
    pub fn press_enter(&self) {
        self.load_by(|| self.press("Enter", 13, "\r"));
    }

    /// Does something that makes the browser load another page, and waits for that page.
    #[track_caller]
    pub fn load_by(&self, action: impl FnOnce()) {
        self.eval("window.isOld = true");
        action();
        let is_loaded = || self.try_eval("!window.isOld && document.readyState === 'complete'").filter(|it| it == true);
        eventually("the next page", is_loaded);
    }

    /// Returns the errors of scripts and the violations of security policies so far.
    pub fn complaints(&self) -> Vec<Value> {
        let is_complaint =
            |it: &&Value| it["method"] == "Runtime.exceptionThrown" || it["params"]["entry"]["source"] == "security";
        self.connection.borrow().events.iter().filter(is_complaint).cloned().collect()
    }

    fn press(&self, key: &str, code: u8, text: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    /// Returns `None` if the expression throws, or if its page goes away meanwhile.
    fn try_eval(&self, expression: &str) -> Option<Value> {
        let params = json!({"expression": expression, "returnByValue": true, "awaitPromise": true});
        let reply = self.try_call("Runtime.evaluate", params);
        reply.get("result").filter(|it| it["exceptionDetails"].is_null()).map(|it| it["result"]["value"].clone())
    }

    fn try_call(&self, method: &str, params: Value) -> Value {
        let Connection { process, replies, last_id, events } = &mut *self.connection.borrow_mut();
        *last_id += 1;
        let mut command = json!({"id": last_id, "method": method, "params": params});
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        process.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes()).expect("the tests need Chromium");
        loop {
            let mut bytes = Vec::new();
            replies.read_until(0, &mut bytes).unwrap();
            let message: Value =
                serde_json::from_slice(bytes.strip_suffix(b"\0").expect("Chromium has ended")).unwrap();
            if message["id"] == *last_id {
                return message;
            }
            events.push(message);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // `wait` first closes the pipe, on which Chromium exits.
        self.connection.get_mut().process.wait().ok();
    }
}
