//! A client for any Agones-compatible allocator, over REST or gRPC.

mod error;
mod grpc;

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::Args;
pub use error::{CallError, Silence};
use http::{HeaderMap, HeaderName, Uri};
use muster_serve::{
    causes,
    grpc::Dialer,
    tls::{self, Identity, Pem},
};
use muster_wire::{
    allocation::{AllocationRequest, AllocationResponse},
    headers::{LIMIT, PAGE_TOKEN},
    json,
    muster::v1::{LookupResponse, ReleaseResponse, SearchResponse},
};
use serde_json::Value;
use tonic::Status;

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Where the allocator is, and how to be let in.
#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct Target {
    /// The allocator; https:// turns TLS on
    #[arg(long, default_value = "http://127.0.0.1:8000", value_parser = url)]
    url: Uri,

    /// Call over gRPC instead of REST
    #[arg(long)]
    grpc: bool,

    /// A PEM file of the CAs to trust [default: the system's]
    #[arg(long)]
    cacert: Option<PathBuf>,

    /// The client certificate, for mTLS
    #[arg(long, requires = "key")]
    cert: Option<PathBuf>,

    /// The client certificate's private key
    #[arg(long, requires = "cert")]
    key: Option<PathBuf>,
}

fn url(text: &str) -> Result<Uri, &'static str> {
    let is_http = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https"));
    text.parse().ok().filter(is_http).ok_or("must look like http://HOST:PORT or https://HOST:PORT")
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Tls(#[from] tls::Error),
    #[error("--cacert, --cert and --key need an https:// --url")]
    NotTls,
    #[error("--url: {0}")]
    Url(#[from] std::io::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

#[derive(Clone)]
pub struct Client(Transport);

#[derive(Clone)]
enum Transport {
    Rest(reqwest::Client, String),
    Grpc(Arc<grpc::Grpc>),
}

impl Target {
    /// What to check after a call that got no answer.
    pub fn advice(&self, silence: Silence) -> &'static str {
        match silence {
            Silence::Unreached => "is an allocator at --url? `muster local` starts one",
            Silence::UnknownIssuer => "name the CA of the allocator's certificate with --cacert",
            Silence::NotTls => "if the allocator does not use TLS, --url must begin with http://",
            Silence::BadCertificate => {
                "the allocator's certificate must be in date, and name the host of --url"
            }
            Silence::HungUp if self.url.scheme_str() != Some("https") => {
                "is an allocator at --url? If it uses TLS, --url must begin with https://"
            }
            Silence::HungUp if self.cert.is_none() => {
                "if the allocator uses mTLS, give --cert and --key"
            }
            Silence::HungUp => "does the allocator trust the certificate of --cert?",
        }
    }

    /// Each client has connections of its own.
    pub fn client(&self) -> Result<Client, Error> {
        let roots = self.cacert.as_deref().map(Pem::read).transpose()?;
        let identity = match (&self.cert, &self.key) {
            (Some(cert), Some(key)) => {
                Some(Identity { certificate: Pem::read(cert)?, key: Pem::read(key)? })
            }
            _ => None,
        };
        let tls = match self.url.scheme_str() {
            Some("https") => Some(tls::client_config(roots.as_slice(), identity.as_ref())?),
            _ if roots.is_some() || identity.is_some() => return Err(Error::NotTls),
            _ => None,
        };
        if self.grpc {
            let dialer = Dialer::new(self.url.authority().map_or("", |a| a.as_str()), tls)?;
            return Ok(Client(Transport::Grpc(Arc::new(grpc::Grpc::new(dialer)?))));
        }
        let tls = tls.map_or_else(tls::trusting_nothing, Ok)?;
        let http = reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().build()?;
        let url = self.url.to_string();
        let base = url.trim_end_matches('/').trim_end_matches("/gameserverallocation");
        Ok(Client(Transport::Rest(http, format!("{base}/gameserverallocation"))))
    }
}

/// Over gRPC the headers are the metadata.
pub struct Reply<M> {
    pub message: M,
    pub headers: HeaderMap,
}

impl Client {
    pub async fn allocate(
        &self,
        request: &AllocationRequest,
        headers: HeaderMap,
        timeout: Duration,
    ) -> Result<Reply<AllocationResponse>, CallError> {
        let reply: Reply<AllocationResponse> =
            self.send(("", |grpc| &grpc.allocate), request, headers, timeout).await?;
        // An allocator can be set to answer a miss with an empty success.
        if reply.message.game_server_name.is_empty() {
            return Err(Status::resource_exhausted(muster_wire::NO_SERVER).into());
        }
        Ok(reply)
    }

    /// Gives back what `request` was granted. `headers` must have the grant's key.
    pub async fn release(
        &self,
        request: &AllocationRequest,
        headers: HeaderMap,
        timeout: Duration,
    ) -> Result<Reply<ReleaseResponse>, CallError> {
        self.send(("/release", |grpc| &grpc.release), request, headers, timeout).await
    }

    /// Says where the key in `headers` stands.
    pub async fn look_up(
        &self,
        request: &AllocationRequest,
        headers: HeaderMap,
        timeout: Duration,
    ) -> Result<Reply<LookupResponse>, CallError> {
        self.send(("/lookup", |grpc| &grpc.lookup), request, headers, timeout).await
    }

    /// One page of the servers that fit. A `limit` of 0 is the usual, and an empty `token` the first page.
    pub async fn search(
        &self,
        request: &AllocationRequest,
        mut headers: HeaderMap,
        (limit, token): (usize, &str),
        timeout: Duration,
    ) -> Result<Reply<SearchResponse>, CallError> {
        let is_token =
            token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let value = token.parse().ok().filter(|_| is_token);
        let value = value.ok_or_else(|| Status::invalid_argument("that is not a page token"))?;
        if let Transport::Grpc(_) = self.0 {
            headers.insert(LIMIT, limit.into());
            headers.insert(PAGE_TOKEN, value);
        }
        self.send(
            (&format!("/search?limit={limit}&pageToken={token}"), |grpc| &grpc.search),
            request,
            headers,
            timeout,
        )
        .await
    }

    async fn send<R: json::Json>(
        &self,
        (path, method): (&str, fn(&grpc::Grpc) -> &Uri),
        request: &AllocationRequest,
        headers: HeaderMap,
        timeout: Duration,
    ) -> Result<Reply<R>, CallError> {
        match &self.0 {
            Transport::Rest(http, url) => {
                let sent = http.post(format!("{url}{path}")).headers(headers).timeout(timeout);
                Box::pin(rest(sent.json(&json::Full(request)))).await
            }
            Transport::Grpc(grpc) => grpc.send(method(grpc), request, headers, timeout).await,
        }
    }
}

async fn rest<R: json::Json>(request: reqwest::RequestBuilder) -> Result<Reply<R>, CallError> {
    let response =
        request.send().await.map_err(|error| match error.is_connect() || error.is_timeout() {
            true => CallError::unreached(&error),
            false => CallError::hung_up(&error),
        })?;
    let (status, headers) = (response.status(), response.headers().clone());
    let body: Value =
        response.json().await.map_err(|error| CallError::foreign(status, causes(&error)))?;
    if status.is_success() {
        let message = json::read(&body).map_err(|problem| CallError::foreign(status, problem))?;
        return Ok(Reply { message, headers });
    }
    Err(CallError::of_json(status, &body))
}
