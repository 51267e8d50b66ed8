//! The caller's side of a connection: whom it trusts, and the token that it shows.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::KEEPALIVE;
use crate::local_users::connect_to_own;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub type Channel = InterceptedService<tonic::transport::Channel, Bearer>;

/// Adds the token, if there is one, to each call.
#[derive(Clone, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Bearer {
    pub fn new(token: &str) -> Option<Self> {
        let is_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        let mut header: AsciiMetadataValue =
            format!("Bearer {token}").parse().ok().filter(|_| is_word)?;
        header.set_sensitive(true);
        Some(Self(Some(header)))
    }
}

impl Interceptor for Bearer {
    fn call(
        &mut self,
        mut request: tonic::Request<()>,
    ) -> Result<tonic::Request<()>, tonic::Status> {
        self.0.iter().for_each(|header| {
            _ = request
                .metadata_mut()
                .insert("authorization", header.clone())
        });
        Ok(request)
    }
}

#[derive(Clone, Default)]
pub struct Credentials {
    pub bearer: Bearer,
    /// As PEM, and trusted in place of the system's authorities.
    pub authority: Option<String>,
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The innermost, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// That of the connection if it failed, and otherwise the coordinator's words.
pub fn cause_of(failure: &tonic::Status) -> String {
    std::error::Error::source(failure).map_or_else(|| failure.message().into(), root_cause)
}

impl Credentials {
    /// A URL without a scheme is plain on loopback, unless there is an authority to trust.
    pub fn endpoint(&self, url: &str) -> Result<Endpoint, String> {
        let malformed =
            || format!("a coordinator's URL is https://HOST:PORT or http://HOST:PORT, not `{url}`");
        let uri: tonic::transport::Uri = url.trim().parse().map_err(|_| malformed())?;
        let (host, authority) = uri.host().zip(uri.authority()).ok_or_else(malformed)?;
        let is_plain = match uri.scheme_str() {
            Some("http") => true,
            Some("https") => false,
            None => is_loopback(host) && self.authority.is_none(),
            Some(_) => return Err(malformed()),
        };
        if is_plain && self.bearer.0.is_some() && !is_loopback(host) {
            return Err(format!(
                "{url} would carry the token unencrypted; write https://{authority}"
            ));
        }
        let endpoint = Endpoint::from_shared(format!(
            "{}://{authority}",
            if is_plain { "http" } else { "https" }
        ));
        let endpoint = endpoint
            .map_err(|_| malformed())?
            .connect_timeout(CONNECT_TIMEOUT)
            .keep_alive_while_idle(true);
        let endpoint = endpoint
            .http2_keep_alive_interval(KEEPALIVE)
            .keep_alive_timeout(KEEPALIVE);
        if is_plain {
            return Ok(endpoint);
        }
        let tls = ClientTlsConfig::new()
            .domain_name(host.trim_matches(['[', ']']))
            .timeout(CONNECT_TIMEOUT);
        let tls = match &self.authority {
            Some(pem) => tls.ca_certificate(Certificate::from_pem(pem)),
            None => tls.with_native_roots(),
        };
        endpoint
            .tls_config(tls)
            .map_err(|error| format!("cannot use TLS for {url}: {}", root_cause(&error)))
    }

    /// It connects with its first call.
    pub fn connect_lazily(&self, endpoint: &Endpoint) -> Channel {
        if !self.needs_own_listener(endpoint) {
            return self.over(endpoint.connect_lazy());
        }
        let first_user = Arc::default();
        let connector = tower::service_fn(move |uri| connect_to_own(uri, Arc::clone(&first_user)));
        self.over(endpoint.connect_with_connector_lazy(connector))
    }

    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Channel, tonic::transport::Error> {
        if !self.needs_own_listener(endpoint) {
            return Ok(self.over(endpoint.connect().await?));
        }
        let first_user = Arc::default();
        let connector = tower::service_fn(move |uri| connect_to_own(uri, Arc::clone(&first_user)));
        Ok(self.over(endpoint.connect_with_connector(connector).await?))
    }

    /// With neither TLS nor a token, nothing else says that the coordinator is the one that was meant.
    fn needs_own_listener(&self, endpoint: &Endpoint) -> bool {
        let uri = endpoint.uri();
        self.bearer.0.is_none()
            && uri.scheme_str() == Some("http")
            && uri.host().is_some_and(is_loopback)
    }

    pub fn over(&self, transport: tonic::transport::Channel) -> Channel {
        InterceptedService::new(transport, self.bearer.clone())
    }
}
