//! Unary calls, straight on an HTTP/2 connection. A general gRPC client takes about as much
//! processor time per call as the allocator does, which would halve what a load test can show.

use std::{io, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Request, Uri,
    header::{CONTENT_TYPE, TE},
};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use muster_serve::grpc::Dialer;
use muster_wire::{allocation::AllocationRequest, frame};
use prost::Message;
use tokio::sync::Mutex;
use tonic::{Code, Status};

use crate::{CallError, Reply};

pub(crate) struct Grpc {
    dialer: Dialer,
    pub allocate: Uri,
    pub release: Uri,
    pub lookup: Uri,
    pub search: Uri,
    connection: Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Grpc {
    pub fn new(dialer: Dialer) -> io::Result<Self> {
        let allocate = dialer.url("/allocation.AllocationService/Allocate")?;
        let release = dialer.url("/muster.v1.ReleaseService/Release")?;
        let lookup = dialer.url("/muster.v1.LookupService/Lookup")?;
        let search = dialer.url("/muster.v1.SearchService/Search")?;
        Ok(Self { dialer, allocate, release, lookup, search, connection: Mutex::default() })
    }

    async fn connection(&self) -> io::Result<SendRequest<Full<Bytes>>> {
        let mut kept = self.connection.lock().await;
        if let Some(sender) = kept.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let stream = TokioIo::new(self.dialer.dial().await?);
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), stream).await.map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(kept.insert(sender).clone())
    }

    pub async fn send<R: Message + Default>(
        &self,
        method: &Uri,
        message: &AllocationRequest,
        mut headers: HeaderMap,
        timeout: Duration,
    ) -> Result<Reply<R>, CallError> {
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        headers.insert(TE, HeaderValue::from_static("trailers"));
        headers.insert(
            "grpc-timeout",
            format!("{}m", timeout.as_millis())
                .parse()
                .map_err(|error| CallError::hung_up(&error))?,
        );
        let mut request = Request::new(Full::new(frame::wrap(message).into()));
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = method.clone();
        *request.headers_mut() = headers;
        tokio::time::timeout(timeout, self.call(request))
            .await
            .map_err(|error| CallError::unreached(&error))?
    }

    async fn call<R: Message + Default>(
        &self,
        mut request: Request<Full<Bytes>>,
    ) -> Result<Reply<R>, CallError> {
        // A connection that the allocator is retiring hands back, unsent, what it will not take.
        let response = loop {
            let mut connection =
                self.connection().await.map_err(|error| CallError::unreached(&error))?;
            match connection.try_send_request(request).await {
                Ok(response) => break response,
                Err(mut failure) => {
                    request =
                        failure.take_message().ok_or_else(|| CallError::hung_up(failure.error()))?
                }
            }
        };
        let (head, body) = response.into_parts();
        let body = body.collect().await.map_err(|error| CallError::hung_up(&error))?;
        match Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
            Some(status) if status.code() == Code::Ok => {
                let message =
                    frame::open(body.to_bytes()).map_err(|error| CallError::hung_up(&error))?;
                let message = R::decode(&*message).map_err(|error| CallError::hung_up(&error))?;
                Ok(Reply { message, headers: head.headers })
            }
            Some(status) => Err(status.into()),
            None => Err(CallError::foreign(head.status, "it has no gRPC status")),
        }
    }
}
