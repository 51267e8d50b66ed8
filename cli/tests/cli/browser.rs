//! The dashboard in headless Chromium.

use std::io::{BufRead, BufReader};
use std::process::Command;

use fantoccini::elements::Element;
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};

use crate::harness::*;

const CHROMIUM_FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
];
/// JavaScript that gives the lines of a page's chart.
const CHART_LINES: &str = "document.querySelectorAll('svg.wide .line:has(circle)')";

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn from_last_night_to_an_alert_its_history_and_the_architectures() {
    let fleet = FleetWithAlert::start();
    let runtime = tokio::runtime::Runtime::new().unwrap();

    runtime.block_on(async {
        let browser = Browser::start().await;
        open_last_nights_alert(&browser, &fleet.site).await;
        acknowledge_by_keyboard(&browser, &fleet.home).await;
        follow_the_history_to_a_cell(&browser).await;
        compare_the_architectures(&browser).await;
        assert_pages_fit_a_phone(&browser, &fleet.site).await;
        assert_eq!(browser.new_console_messages(), json!([]));

        // A violation must show in the console, or its silence above would prove nothing.
        browser
            .evaluate("void document.body.setAttribute('style', 'color: red')")
            .await;
        assert_says(browser.new_console_messages(), "Content Security Policy");
    });
}

async fn open_last_nights_alert(browser: &Browser, site: &Site) {
    browser.client.set_window_size(1280, 900).await.unwrap();
    browser.client.goto(&site.url).await.unwrap();

    let headline = browser.wait_for("//h1").await.text().await.unwrap();
    assert_says(headline, "because of the code");
    browser.click("//article//a").await;
}

async fn acknowledge_by_keyboard(browser: &Browser, home: &Home) {
    let mut keys = String::from("Looking into it");
    keys.push(Key::Tab.into());
    keys.push(Key::Enter.into());
    let note = browser.wait_for("//textarea").await;
    note.send_keys(&keys).await.unwrap();

    browser.wait_for("//blockquote[.='Looking into it']").await;
    assert_eq!(home.json("alerts")["alerts"][0]["state"], "acknowledged");
}

async fn follow_the_history_to_a_cell(browser: &Browser) {
    browser.click("//a[.='History of this cell']").await;
    browser.click("//*[@aria-label='Lay over']//a").await;
    browser
        .wait_for("//*[@aria-label='Lay over']//a[@aria-current]")
        .await;
    assert_eq!(browser.evaluate(&format!("{CHART_LINES}.length")).await, 2);

    browser
        .click("//*[@class='wide']//*[local-name()='a']")
        .await;
    browser.wait_for("//h2[.='What limits it']").await;
}

async fn compare_the_architectures(browser: &Browser) {
    browser.click("//a[.='Across architectures']").await;
    browser.click("//a[.='relative']").await;
    browser.wait_for("//a[.='relative'][@aria-current]").await;

    let dashes_of_line = "line => getComputedStyle(line.querySelector('polyline')).strokeDasharray";
    let script = format!("[...{CHART_LINES}].map({dashes_of_line})");
    let patterns = browser.evaluate(&script).await;
    let dashed = items(&patterns).iter().filter(|&pattern| pattern != "none");
    assert_eq!(dashed.count(), 2, "{patterns}");
}

async fn assert_pages_fit_a_phone(browser: &Browser, site: &Site) {
    let detail_pages = [
        "alerts/1",
        "series/1",
        "runs/4",
        "runs/4/cells/0",
        "architectures?benchmark=walk",
    ];
    let fits = "document.documentElement.scrollWidth <= innerWidth";

    browser.client.set_window_size(390, 800).await.unwrap();
    for path in SECTIONS.into_iter().chain(detail_pages) {
        let url = format!("{}{path}", site.url);
        browser.client.goto(&url).await.unwrap();
        assert_eq!(browser.evaluate(fits).await, true, "{path}");
    }
}

struct Browser {
    client: Client,
    session_url: String,
    _driver: Process,
}

impl Browser {
    async fn start() -> Self {
        let mut driver = Process::start(Command::new("chromedriver").arg("--port=0"));
        let port = BufReader::new(driver.stdout())
            .lines()
            .map_while(Result::ok)
            .find_map(|line| text_after(&line, "successfully on port "))
            .unwrap();
        let url = format!("http://127.0.0.1:{}", port.trim_end_matches('.'));

        let mut flags = CHROMIUM_FLAGS.to_vec();
        if rustix::process::geteuid().is_root() {
            // Chromium does not start as root with its sandbox.
            flags.push("--no-sandbox");
        }
        let capabilities = json!({
            "goog:chromeOptions": {"args": flags},
            "goog:loggingPrefs": {"browser": "ALL"},
            "timeouts": {"implicit": 60_000},
        });
        let client = ClientBuilder::new(HttpConnector::new())
            .capabilities(capabilities.as_object().unwrap().clone())
            .connect(&url)
            .await
            .unwrap();

        let session = client.session_id().await.unwrap().unwrap();
        Self {
            client,
            session_url: format!("{url}/session/{session}"),
            _driver: driver,
        }
    }

    async fn wait_for(&self, xpath: &str) -> Element {
        self.client.find(Locator::XPath(xpath)).await.expect(xpath)
    }

    async fn click(&self, xpath: &str) {
        self.wait_for(xpath).await.click().await.expect(xpath);
    }

    async fn evaluate(&self, expression: &str) -> Value {
        let script = format!("return {expression}");
        self.client.execute(&script, Vec::new()).await.unwrap()
    }

    /// The messages that the console has shown since the last call.
    fn new_console_messages(&self) -> Value {
        let answer = self.ask_driver("POST", "/se/log", r#"{"type": "browser"}"#);
        serde_json::from_str::<Value>(&answer.unwrap()).unwrap()["value"].take()
    }

    fn ask_driver(&self, method: &str, path: &str, body: &str) -> Result<String, ureq::Error> {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.session_url))
            .body(body)?;
        let client = ureq::config::Config::builder()
            .proxy(None)
            .build()
            .new_agent();
        client.run(request)?.body_mut().read_to_string()
    }
}

impl Drop for Browser {
    /// Ends the session, because Chromium would otherwise outlive its driver.
    fn drop(&mut self) {
        _ = self.ask_driver("DELETE", "", "");
    }
}
