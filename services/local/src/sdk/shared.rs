//! The SDK's well-known ports, for games that ignore `AGONES_SDK_HTTP_PORT`. On a cluster each pod
//! has its own. Here all servers share them, and a call goes to the server whose process made it.

use std::sync::Arc;

use axum::{Extension, Router, extract::Request, response::Response};
use foldhash::HashMap;
use http::Method;
use muster_model::{Server, Uid};
use muster_serve::{listener::Listener, tls::Caller};
use parking_lot::Mutex;
use tokio::{sync::watch, task::spawn_blocking};
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tower::ServiceExt;

use super::{peer, refusal};

#[derive(Clone, Default)]
pub(crate) struct SharedPorts(Arc<Mutex<HashMap<u16, Port>>>);

#[derive(Default)]
struct Port {
    hold: Hold,
    servers: HashMap<Uid, Member>,
    has_warned: bool,
}

struct Member {
    routes: Router,
    news: watch::Receiver<Arc<Server>>,
    /// Whether a caller that is not known as its process called before it was Ready. That is then
    /// its game: one in a debugger or a container, or on a system that cannot tell.
    has_outside_game: bool,
}

#[derive(Default, PartialEq)]
enum Hold {
    #[default]
    Untried,
    /// Another program had it when a server last started.
    Taken,
    Ours,
}

/// A server is served on the shared ports until this is dropped.
pub(crate) struct Membership {
    ports: SharedPorts,
    server: Uid,
}

impl SharedPorts {
    pub fn join(
        &self,
        numbers: [u16; 2],
        news: &watch::Receiver<Arc<Server>>,
        routes: &Router,
    ) -> Membership {
        let server = news.borrow().meta.uid.clone();
        let mut ports = self.0.lock();
        for number in numbers {
            let port = ports.entry(number).or_default();
            let member =
                Member { routes: routes.clone(), news: news.clone(), has_outside_game: false };
            port.servers.insert(server.clone(), member);
            if port.hold == Hold::Ours {
                continue;
            }
            let hold = self.open(number);
            if hold == Hold::Taken && port.hold == Hold::Untried {
                tracing::info!(
                    "port {number} is in use, so games must call the SDK on $AGONES_SDK_HTTP_PORT"
                );
            }
            port.hold = hold;
        }
        Membership { ports: self.clone(), server }
    }

    fn open(&self, number: u16) -> Hold {
        let Ok(listener) = Listener::bind(Some([127, 0, 0, 1].into()), number, "sdkServer") else {
            return Hold::Taken;
        };
        let ports = self.clone();
        let pass_on = async move |Extension(caller): Extension<Caller>, request: Request| {
            ports.pass_on(number, caller, request).await
        };
        tokio::spawn(listener.serve(Router::new().fallback(pass_on), CancellationToken::new()));
        Hold::Ours
    }

    async fn pass_on(&self, number: u16, caller: Caller, request: Request) -> Response {
        let search = move || peer::server_of(caller.address?.port(), number);
        let server = spawn_blocking(search).await.unwrap_or_default();
        match self.routes(number, server, request.method()) {
            Ok(routes) => routes.oneshot(request).await.unwrap_or_else(|never| match never {}),
            Err(status) => refusal(request.headers(), status),
        }
    }

    /// A guess between servers would let one game shut down another's match.
    fn routes(&self, number: u16, server: Option<Uid>, method: &Method) -> Result<Router, Status> {
        let mut ports = self.0.lock();
        let port = ports.entry(number).or_default();
        let routes = match (server, port.servers.len()) {
            (Some(server), _) => port.servers.get(&server).map(|member| member.routes.clone()),
            (None, 0 | 1) => port
                .servers
                .values_mut()
                .next()
                .map(|only| only.admit_stranger(method))
                .transpose()?,
            (None, count) => {
                let why = format!(
                    "{count} servers share SDK port {number}, and the caller is not known as the \
                     game of any; call a server on its own $AGONES_SDK_HTTP_PORT"
                );
                if !std::mem::replace(&mut port.has_warned, true) {
                    tracing::warn!("{why}");
                }
                return Err(Status::failed_precondition(why));
            }
        };
        let none = || Status::not_found(format!("port {number} is not this game's SDK port"));
        routes.ok_or_else(none)
    }
}

impl Member {
    /// A second game that is started by hand must not free or end the first one's match.
    fn admit_stranger(&mut self, method: &Method) -> Result<Router, Status> {
        let server = self.news.borrow().clone();
        self.has_outside_game |= server.status.state.is_before_ready();
        if server.is_protected() && !self.has_outside_game && method != Method::GET {
            let (name, state) = (&server.meta.name, server.status.state);
            let why = format!("{name} is {state}, and the caller is not known as its game");
            return Err(Status::failed_precondition(why));
        }
        Ok(self.routes.clone())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.ports.0.lock().values_mut().for_each(|port| drop(port.servers.remove(&self.server)));
    }
}
