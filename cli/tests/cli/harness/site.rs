//! A dashboard, reached over plain HTTP.

use serde_json::Value;
use ureq::http::{Request, Response};

use super::daemons::ANY_PORT;
use super::home::Home;
use super::process::Process;

/// The paths that the dashboard's navigation leads to.
pub const SECTIONS: [&str; 8] = [
    "",
    "alerts",
    "series",
    "architectures",
    "runs",
    "compare",
    "fleet",
    "schedules",
];

/// A dashboard, and the process that serves it.
pub struct Site {
    pub url: String,
    pub process: Process,
}

impl Site {
    /// Starts `warpfleet dashboard` on the home's database.
    pub fn of_file(home: &Home) -> Self {
        Self::of_file_with(home, "")
    }

    pub fn of_file_with(home: &Home, options: &str) -> Self {
        let mut process = home.start(&format!("dashboard --http {ANY_PORT} {options}"));
        let url = process.wait_for_url(" is at ");
        Self { url, process }
    }

    /// Starts a coordinator that also serves a dashboard.
    pub fn of_coordinator(home: &Home) -> Self {
        Self::of_coordinator_with(home, "")
    }

    pub fn of_coordinator_with(home: &Home, options: &str) -> Self {
        let arguments = format!("coordinator --listen {ANY_PORT} --http {ANY_PORT} {options}");
        let mut process = home.start(&arguments);
        let url = process.wait_for_log("dashboard at ");
        Self { url, process }
    }

    /// Sends a request, and follows no redirect. A `GET` is sent without the form.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        form: &str,
    ) -> Response<String> {
        let client = ureq::config::Config::builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .build()
            .new_agent();

        let url = format!("{}{}", self.url, path.trim_start_matches('/'));
        let mut request = Request::builder().method(method).uri(url);
        for &(name, value) in headers {
            request = request.header(name, value);
        }

        let response = if method == "GET" {
            client.run(request.body(()).unwrap())
        } else {
            let request = request.header("content-type", "application/x-www-form-urlencoded");
            client.run(request.body(form).unwrap())
        };
        response
            .unwrap()
            .map(|mut body| body.read_to_string().unwrap())
    }

    pub fn get(&self, path: &str) -> Response<String> {
        self.send("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, form: &str) -> Response<String> {
        self.send("POST", path, &[], form)
    }

    /// Fetches a page that must exist.
    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let response = self.get(path);
        assert_eq!(response.status(), 200, "{path}: {}", response.body());
        response.into_body()
    }

    #[track_caller]
    pub fn metrics(&self) -> String {
        self.page("/metrics")
    }

    /// Fetches the rows of one of a page's tables.
    #[track_caller]
    pub fn table(&self, path: &str, name: &str) -> Value {
        let separator = if path.contains('?') { '&' } else { '?' };
        let export = self.page(&format!("{path}{separator}table={name}&format=json"));
        serde_json::from_str::<Value>(&export).unwrap()[name].take()
    }
}

#[track_caller]
pub fn header<'a>(response: &'a Response<String>, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}
