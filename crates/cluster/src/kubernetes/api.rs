//! Single calls to the API server: never retried, always timed, and with each failure sorted by
//! whether a write can have happened.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use http::{
    HeaderValue, Method, Request, Response,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT},
};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig},
};
use muster_model::{Meta, Name};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder};

use crate::{Error, Kind};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection keeps its buffer, which a list would otherwise grow to 400 KiB.
const READ_BUFFER_BYTES: usize = 64 << 10;
/// How etcd and its client refuse an object. The API server passes both on as its own failure.
const TOO_LARGE: [&str; 2] = ["etcdserver: request is too large", "message larger than max"];

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no cluster to use: set KUBECONFIG, or run in a pod with a service account ({0})")]
    Config(BoxError),
    #[error("cannot use the cluster's credentials: {}", plugin_failure(.0).unwrap_or_else(|| .0.to_string()))]
    Client(Box<kube::Error>),
}

/// kube's own words for a plugin that failed are a dump of its environment and its output.
fn plugin_failure(error: &kube::Error) -> Option<String> {
    let mut causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |one| one.source());
    match causes.find_map(|cause| cause.downcast_ref())? {
        kube::client::AuthError::AuthExecRun { out, .. } => {
            let (status, said) = (out.status, String::from_utf8_lossy(&out.stderr));
            let failure = format!("its credential plugin ended with {status}. {}", said.trim());
            Some(muster_model::cut(failure.trim_end()))
        }
        _ => None,
    }
}

/// Which cluster to use.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// That of `KUBECONFIG`, or else of the pod's service account.
    Usual,
    Context(&'a str),
    File(&'a Path),
}

/// The name of the kubeconfig's current context, if there is one.
pub fn current_context() -> Option<String> {
    Kubeconfig::read().ok()?.current_context
}

#[derive(Clone)]
pub(super) struct Api {
    client: kube::Client,
    pub address: String,
    agent: HeaderValue,
}

pub(super) fn escape(text: &str) -> impl std::fmt::Display {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, UNSAFE)
}

pub(super) fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|name| format!("namespaces/{}/", escape(name))).unwrap_or_default();
    format!("/{root}/{}/{scope}{}", kind.api_version, kind.plural)
}

pub(super) fn object(kind: Kind, name: &Name) -> String {
    format!("{}/{}", collection(kind, Some(&name.namespace)), escape(&name.name))
}

impl Api {
    pub async fn connect(
        choice: Choice<'_>,
        component: &'static str,
    ) -> Result<Self, ConnectError> {
        let config = config(choice).await.map_err(ConnectError::Config)?;
        let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = client(config).map_err(|error| ConnectError::Client(error.into()))?;
        Ok(Self { client, address, agent: HeaderValue::from_static(component) })
    }

    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// A patch is answered with the object's metadata alone, which spares both ends its spec.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        let bytes = self.fetch(method, path, body, CALL_TIMEOUT).await?;
        serde_json::from_slice(&bytes).map_err(|e| Error::Unknown(format!("unreadable reply: {e}")))
    }

    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        match self.call(Method::GET, path, None).await {
            Err(Error::Gone) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn fetch(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        limit: Duration,
    ) -> Result<Bytes, Error> {
        within(limit, async {
            self.open(method, path, body).await?.collect_bytes().await.map_err(lost)
        })
        .await
    }

    /// Sends a request, and returns the body of a successful reply.
    pub async fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Body, Error> {
        let (content, accept) = match method {
            Method::PATCH => (
                "application/merge-patch+json",
                "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json",
            ),
            _ => ("application/json", "application/json"),
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(USER_AGENT, &self.agent)
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, content)
            .body(body.map_or(Body::empty(), |body| body.to_string().into_bytes().into()))
            .map_err(|error| Error::Refused(error.to_string()))?;
        let response = self.client.send(request).await.map_err(lost)?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(failure(response).await)
        }
    }
}

pub(super) async fn within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(Error::Unknown("timed out".into())))
}

async fn config(choice: Choice<'_>) -> Result<kube::Config, BoxError> {
    let (file, context) = match choice {
        Choice::Usual => return Ok(kube::Config::infer().await?),
        Choice::Context(context) => (Kubeconfig::read()?, Some(context.to_owned())),
        Choice::File(path) => (Kubeconfig::read_from(path)?, None),
    };
    let options = KubeConfigOptions { context, ..Default::default() };
    Ok(kube::Config::from_custom_kubeconfig(file, &options).await?)
}

/// kube's own stack resends writes that were answered 503 or 504, and leaves Nagle's delay on.
fn client(mut config: kube::Config) -> Result<kube::Client, kube::Error> {
    if config.proxy_url.is_some() {
        config.default_retry = false;
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(Duration::from_secs(2)));
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    let http = legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(READ_BUFFER_BYTES)
        .build::<_, Body>(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn lost(error: kube::Error) -> Error {
    let causes = || std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    let why = plugin_failure(&error)
        .or_else(|| causes().last().map(ToString::to_string))
        .unwrap_or_default();
    let never_sent = matches!(error, kube::Error::Auth(_))
        || causes().any(|e| e.downcast_ref().is_some_and(legacy::Error::is_connect));
    if never_sent { Error::Busy { why, retry_after: None } } else { Error::Unknown(why) }
}

/// Any object, read for its metadata alone.
#[derive(Deserialize)]
pub(super) struct Header {
    pub metadata: Meta,
}

/// The API server's account of a failure.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    code: u16,
    message: String,
    details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    name: String,
}

async fn failure(response: Response<Body>) -> Error {
    let (head, body) = response.into_parts();
    let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    let body = body.collect_bytes().await.unwrap_or_default();
    let status = serde_json::from_slice(&body).unwrap_or_default();
    Status { code: head.status.as_u16(), ..status }.into_error(seconds.map(Duration::from_secs))
}

impl Status {
    pub fn into_error(self, retry_after: Option<Duration>) -> Error {
        let why = format!("HTTP {} {}", self.code, self.message).trim_end().to_owned();
        match self.code {
            404 if self.details.name.is_empty() => Error::NoResource,
            404 => Error::Gone,
            409 => Error::Conflict,
            410 => Error::Expired,
            429 => Error::Busy { why, retry_after },
            408 | 499 => Error::Unknown(why),
            400..500 => Error::Refused(why),
            500 if TOO_LARGE.iter().any(|words| why.contains(words)) => Error::Refused(why),
            _ => Error::Unknown(why),
        }
    }
}
