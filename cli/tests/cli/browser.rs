//! The dashboard in headless Chromium.

use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;

use crate::dashboard::{SECTIONS, fleet_with_an_alert};
use crate::pretend_gpu::home_with_walk;
use crate::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server";

struct Browser {
    client: Client,
    session_url: String,
    _driver: Process,
}

impl Browser {
    async fn start() -> Self {
        let mut driver = Process::start(Command::new("chromedriver").arg("--port=0"));
        let lines = BufReader::new(driver.0.as_mut().unwrap().stdout.as_mut().unwrap()).lines();
        let mut ports = lines
            .filter_map(|line| Some(line.ok()?.split_once("successfully on port ")?.1.to_owned()));
        let url = format!(
            "http://127.0.0.1:{}",
            ports.next().unwrap().trim_end_matches('.')
        );
        // Chromium does not start as root with its sandbox.
        let flags = FLAGS.split_whitespace().chain(
            rustix::process::geteuid()
                .is_root()
                .then_some("--no-sandbox"),
        );
        let wishes = json!({
            "goog:chromeOptions": {"args": Vec::from_iter(flags)},
            "goog:loggingPrefs": {"browser": "ALL"},
            "timeouts": {"implicit": 60_000},
        });
        let mut builder = ClientBuilder::new(HttpConnector::new());
        let client = builder
            .capabilities(wishes.as_object().unwrap().clone())
            .connect(&url)
            .await
            .unwrap();
        let session_url = format!(
            "{url}/session/{}",
            client.session_id().await.unwrap().unwrap()
        );
        Self {
            client,
            session_url,
            _driver: driver,
        }
    }

    /// Waits for the element.
    async fn find(&self, path: &str) -> fantoccini::elements::Element {
        self.client.find(Locator::XPath(path)).await.expect(path)
    }

    async fn click(&self, path: &str) {
        self.find(path).await.click().await.expect(path);
    }

    async fn evaluate(&self, expression: &str) -> Value {
        self.client
            .execute(&format!("return {expression}"), Vec::new())
            .await
            .unwrap()
    }

    fn ask_driver(&self, method: &str, path: &str, body: &str) -> Result<String, ureq::Error> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.session_url));
        let agent = ureq::config::Config::builder()
            .proxy(None)
            .build()
            .new_agent();
        agent.run(request.body(body)?)?.body_mut().read_to_string()
    }

    /// What came since the last call.
    fn console(&self) -> Value {
        let answer = self
            .ask_driver("POST", "/se/log", r#"{"type": "browser"}"#)
            .unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["value"].take()
    }
}

impl Drop for Browser {
    /// Chromium would outlive its driver.
    fn drop(&mut self) {
        _ = self.ask_driver("DELETE", "", "");
    }
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn from_last_night_to_an_alert_its_history_and_the_architectures() {
    let home = home_with_walk();
    let (site, ..) = &fleet_with_an_alert(&home);
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let browser = Browser::start().await;
        browser.client.set_window_size(1280, 900).await.unwrap();
        browser.client.goto(&site.url).await.unwrap();
        assert_says(browser.find("//h1").await.text().await.unwrap(), "because of the code");
        browser.click("//article//a").await;

        let keys = format!("Looking into it{}{}", char::from(Key::Tab), char::from(Key::Enter));
        browser.find("//textarea").await.send_keys(&keys).await.unwrap();
        browser.find("//blockquote[.='Looking into it']").await;
        assert_eq!(home.json("alerts")["alerts"][0]["state"], "acknowledged");

        browser.click("//a[.='History of this cell']").await;
        browser.click("//*[@aria-label='Lay over']//a").await;
        browser.find("//*[@aria-label='Lay over']//a[@aria-current]").await;
        let lines = "document.querySelectorAll('svg.wide .line:has(circle)').length";
        assert_eq!(browser.evaluate(lines).await, 2);
        browser.click("//*[@class='wide']//*[local-name()='a']").await;
        browser.find("//h2[.='What limits it']").await;

        browser.click("//a[.='Across architectures']").await;
        browser.click("//a[.='relative']").await;
        browser.find("//a[.='relative'][@aria-current]").await;
        let dashes = "[...document.querySelectorAll('svg.wide .line:has(circle)')].map(line => getComputedStyle(line.querySelector('polyline')).strokeDasharray)";
        let dashes = browser.evaluate(dashes).await;
        assert_eq!(dashes.as_array().unwrap().iter().filter(|&dashes| dashes != "none").count(), 2, "{dashes}");

        browser.client.set_window_size(390, 800).await.unwrap();
        for path in SECTIONS.into_iter().chain(["alerts/1", "series/1", "runs/4", "runs/4/cells/0", "architectures?benchmark=walk"]) {
            browser.client.goto(&format!("{}{path}", site.url)).await.unwrap();
            assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await, true, "{path}");
        }
        assert_eq!(browser.console(), json!([]));

        browser.evaluate("void document.body.setAttribute('style', 'color: red')").await;
        assert_says(browser.console(), "Content Security Policy");
    });
}
