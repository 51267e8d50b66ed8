//! An HTTP client that records the dashboard's answers in a form that is easy to compare.

use ureq::http::{Request, Response};

use super::session::Session;
use super::wait_until;

/// A line is broken before each of these tags, because a page comes as one long line.
const BLOCK_TAGS: [&str; 19] = [
    "<h1",
    "<h2",
    "<h3",
    "<p>",
    "<p ",
    "<div class",
    "<dl",
    "<dt",
    "<table",
    "<tr",
    "<li>",
    "<li ",
    "<form",
    "<nav",
    "<section",
    "<figure",
    "<svg",
    "<details",
    "<main",
];

pub struct Browser<'a> {
    session: &'a Session,
    url: String,
    token: Option<String>,
}

impl<'a> Browser<'a> {
    pub fn new(session: &'a Session, url: &str, token: Option<&str>) -> Self {
        Self {
            session,
            url: url.to_owned(),
            token: token.map(String::from),
        }
    }

    /// Records the status and the body of a page, without the frame that all pages share.
    pub fn visit(&self, path: &str) {
        self.record(&format!("GET {path}"), &self.get(path));
    }

    /// Records a response with its headers and its whole body.
    pub fn inspect(&self, path: &str) {
        let response = self.get(path);
        let text = headers(&response) + "\n" + &break_lines(response.body());
        self.session
            .record(&format!("GET {path}: {}", response.status()), &text);
    }

    pub fn inspect_headers(&self, path: &str) {
        let response = self.get(path);
        let heading = format!("GET {path}: {}", response.status());
        self.session.record(&heading, &headers(&response));
    }

    /// Waits until the page at `path` no longer updates itself, as a cell's page does while the
    /// cell is being explained.
    pub fn wait_until_final(&self, path: &str) {
        wait_until(path, || !self.get(path).headers().contains_key("refresh"));
    }

    /// Records `/metrics`. The samples of one metric come in no fixed order, so they are sorted.
    pub fn scrape_metrics(&self) {
        let body = self.get("/metrics").into_body();
        let mut lines: Vec<_> = body.split_inclusive('\n').collect();
        for samples in lines.split_mut(|line| line.starts_with('#')) {
            samples.sort_unstable();
        }
        self.session.record("GET /metrics", &lines.concat());
    }

    /// Records the CSV and the JSON of each table that the page at `path` offers.
    pub fn export_tables(&self, path: &str) {
        let page = self.get(path).into_body();
        let mut export_count = 0;
        for attribute in page.split('"') {
            if attribute.ends_with("format=csv") || attribute.ends_with("format=json") {
                self.visit(&attribute.replace("&amp;", "&"));
                export_count += 1;
            }
        }
        assert!(export_count > 0, "{path} has no table: {page}");
    }

    /// Posts a form, as a page of `site` would. That is a value of the header `Sec-Fetch-Site`.
    pub fn post(&self, path: &str, form: &str, site: &str) {
        let request = self
            .request("POST", path)
            .header("content-type", "application/x-www-form-urlencoded")
            .header("sec-fetch-site", site);
        let response = send(request.body(form).unwrap());
        self.record(&format!("POST {path} ({site}) {form}"), &response);
    }

    fn get(&self, path: &str) -> Response<String> {
        send(self.request("GET", path).body(()).unwrap())
    }

    fn request(&self, method: &str, path: &str) -> ureq::http::request::Builder {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }

    fn record(&self, request: &str, response: &Response<String>) {
        let mut heading = format!("{request}: {}", response.status());
        for name in ["location", "refresh"] {
            if let Some(value) = response.headers().get(name) {
                heading += &format!(", {name} {value:?}");
            }
        }
        self.session
            .record(&heading, &without_frame(response.body()));
    }
}

fn send(request: Request<impl ureq::AsSendBody>) -> Response<String> {
    let config = ureq::config::Config::builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .proxy(None);
    let response = config.build().new_agent().run(request).unwrap();
    response.map(|mut body| body.read_to_string().unwrap())
}

/// Lists the headers by name, except those that change with the clock or with the body.
fn headers(response: &Response<String>) -> String {
    let mut lines = Vec::new();
    for (name, value) in response.headers() {
        if name != "date" && name != "content-length" {
            lines.push(format!("{name}: {}\n", value.to_str().unwrap()));
        }
    }
    lines.sort();
    lines.concat()
}

/// Keeps the title and the main part of a page. Any other body stays as it is.
pub fn without_frame(body: &str) -> String {
    let Some(main) = between(body, "<main", "</main>") else {
        return body.to_owned();
    };
    let title = between(body, "<title>", "</title>").unwrap();
    break_lines(&format!("<title>{title}</title><main{main}</main>\n"))
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(start)?;
    let (inside, _) = rest.split_once(end)?;
    Some(inside)
}

fn break_lines(html: &str) -> String {
    let mut text = html.to_owned();
    for tag in BLOCK_TAGS {
        text = text.replace(tag, &format!("\n{tag}"));
    }
    text
}
