//! Keeps other sites from reading the page or posting to it.

use std::net::IpAddr;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS},
    uri::Authority,
};

const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A site can point a name of its own at this machine, so a name must be known. An address cannot
/// be borrowed in that way.
#[derive(Clone, Default)]
pub struct Guard {
    /// One more name, beside `localhost`.
    pub own_name: Option<String>,
}

impl Guard {
    pub fn admits(&self, request: &Request) -> Result<(), &'static str> {
        let header =
            |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let given = header(HOST).or(request.uri().authority().map(Authority::as_str));
        let authority = given.and_then(|given| given.parse::<Authority>().ok());
        let authority = authority.filter(|authority| self.is_own(authority.host()));
        let authority =
            authority.ok_or("open this page at localhost, or at this machine's address\n")?;
        match header(ORIGIN) {
            Some(origin) if origin != format!("http://{authority}") => {
                Err("another site may not use this page\n")
            }
            _ => Ok(()),
        }
    }

    fn is_own(&self, host: &str) -> bool {
        let mut names = self.own_name.as_deref().into_iter().chain(["localhost"]);
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || names.any(|name| name.eq_ignore_ascii_case(host))
    }
}

pub(crate) async fn check(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    if let Err(why) = guard.admits(&request) {
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let mut response = next.run(request).await;
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
