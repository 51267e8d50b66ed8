//! The caller's side of a connection: whom it trusts, and the token that it shows.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Uri};
use tonic::{Request, Status};

use crate::KEEPALIVE;
use crate::local_users::OwnUserConnector;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

/// Adds the token, if there is one, to each call.
#[derive(Clone, Default)]
pub struct Bearer {
    header: Option<AsciiMetadataValue>,
}

impl Bearer {
    /// Returns `None` unless the token is one word of printable ASCII.
    pub fn new(token: &str) -> Option<Self> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return None;
        }
        let mut header: AsciiMetadataValue = format!("Bearer {token}").parse().ok()?;
        header.set_sensitive(true);
        Some(Self {
            header: Some(header),
        })
    }

    fn has_token(&self) -> bool {
        self.header.is_some()
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = &self.header {
            request
                .metadata_mut()
                .insert("authorization", header.clone());
        }
        Ok(request)
    }
}

#[derive(Clone, Default)]
pub struct Credentials {
    pub bearer: Bearer,
    /// A certificate authority in PEM form, which is trusted in place of the system's.
    pub authority: Option<String>,
}

impl Credentials {
    /// A URL without a scheme uses TLS, unless its host is loopback and there is no authority to trust.
    pub fn endpoint(&self, url: &str) -> Result<Endpoint, String> {
        let uri: Uri = url.trim().parse().map_err(|_| describe_malformed(url))?;
        let address = uri.authority().ok_or_else(|| describe_malformed(url))?;
        let host = address.host();
        let uses_tls = match uri.scheme_str() {
            Some("http") => false,
            Some("https") => true,
            None => !is_loopback(host) || self.authority.is_some(),
            Some(_) => return Err(describe_malformed(url)),
        };
        if !uses_tls && self.bearer.has_token() && !is_loopback(host) {
            return Err(format!(
                "{url} would carry the token unencrypted; write https://{address}"
            ));
        }

        let scheme = if uses_tls { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))
            .map_err(|_| describe_malformed(url))?
            .connect_timeout(CONNECT_TIMEOUT)
            .keep_alive_while_idle(true)
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        if !uses_tls {
            return Ok(endpoint);
        }
        endpoint
            .tls_config(self.tls_config(host))
            .map_err(|error| format!("cannot use TLS for {url}: {}", root_cause(&error)))
    }

    fn tls_config(&self, host: &str) -> ClientTlsConfig {
        let config = ClientTlsConfig::new()
            .domain_name(host.trim_matches(['[', ']']))
            .timeout(CONNECT_TIMEOUT);
        match &self.authority {
            Some(pem) => config.ca_certificate(Certificate::from_pem(pem)),
            None => config.with_native_roots(),
        }
    }

    /// Gives a channel that connects on its first call.
    pub fn connect_lazily(&self, endpoint: &Endpoint) -> Channel {
        if !self.must_check_listener(endpoint) {
            return self.over(endpoint.connect_lazy());
        }
        let connector = OwnUserConnector::default();
        let service = tower::service_fn(move |uri| connector.clone().connect(uri));
        self.over(endpoint.connect_with_connector_lazy(service))
    }

    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Channel, tonic::transport::Error> {
        if !self.must_check_listener(endpoint) {
            return Ok(self.over(endpoint.connect().await?));
        }
        let connector = OwnUserConnector::default();
        let service = tower::service_fn(move |uri| connector.clone().connect(uri));
        Ok(self.over(endpoint.connect_with_connector(service).await?))
    }

    /// Whether to check which local user owns the listening socket. On loopback with neither TLS nor a
    /// token, nothing else shows that the coordinator is the one that was meant.
    fn must_check_listener(&self, endpoint: &Endpoint) -> bool {
        let uri = endpoint.uri();
        !self.bearer.has_token()
            && uri.scheme_str() == Some("http")
            && uri.host().is_some_and(is_loopback)
    }

    /// Wraps a connection, so that each call on it carries the token.
    pub fn over(&self, transport: tonic::transport::Channel) -> Channel {
        InterceptedService::new(transport, self.bearer.clone())
    }
}

fn describe_malformed(url: &str) -> String {
    format!("a coordinator's URL is https://HOST:PORT or http://HOST:PORT, not `{url}`")
}

pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Gives the innermost of an error's sources, which is the one that says what happened.
pub fn root_cause(mut error: &(dyn Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// Gives the connection's error if the connection failed, and otherwise the coordinator's message.
pub fn cause_of(failure: &Status) -> String {
    match failure.source() {
        Some(connection_error) => root_cause(connection_error),
        None => failure.message().into(),
    }
}
