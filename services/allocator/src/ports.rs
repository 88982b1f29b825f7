//! The ports that requests come in on.

use std::{
    error::Error,
    net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket},
    sync::Arc,
};

use axum::Router;
use futures_util::future::join_all;
use http::Uri;
use muster_cluster::Kube;
use muster_serve::{
    listener::{Listener, Places},
    tls::Acceptor,
};
use tokio::net::lookup_host;
use tokio_util::sync::CancellationToken;

use crate::{
    flags::{Flags, Port},
    front::{Front, FrontProxy},
};

/// They are bound first, so that a port in use stops the process before it has done anything.
pub(crate) struct Ports {
    rest: Option<Listener>,
    grpc: Option<Listener>,
    has_tls: bool,
    api: Option<ApiPort>,
}

struct ApiPort {
    listener: Listener,
    acceptor: Arc<Acceptor>,
}

/// The same, each with what it serves.
pub(crate) struct Routed {
    listeners: Vec<(Listener, Router)>,
    pub proxy: Option<Arc<FrontProxy>>,
}

impl Ports {
    pub fn bind(flags: &Flags) -> Result<Self, Box<dyn Error>> {
        let places = Places::new(flags.max_connections.get() as usize);
        let bind = |Port(port), flag, tls: &Option<Arc<Acceptor>>| {
            let listener = port.map(|port| Listener::bind(flags.service.bind, port, flag));
            let max_age = Some(flags.max_connection_age).filter(|age| !age.is_zero());
            let set_up = |listener: Listener| {
                listener
                    .share(places.clone())
                    .tls(tls.clone())
                    .max_age(max_age)
                    .idle_timeout(flags.idle_timeout)
            };
            listener.transpose().map(|listener| listener.map(set_up))
        };
        let is_serving = [flags.http_port, flags.grpc_port] != [Port(None); 2];
        if !is_serving && flags.api_port == Port(None) {
            return Err("--http-port and --grpc-port are both off: set one".into());
        }
        let (tls, api_tls) = (if is_serving { tls(flags)? } else { None }, api_tls(flags)?);
        let own_grpc_port = Port(flags.grpc_port.0.filter(|_| flags.grpc_port != flags.http_port));
        Ok(Self {
            rest: bind(flags.http_port, "--http-port", &tls)?,
            grpc: bind(own_grpc_port, "--grpc-port", &tls)?,
            has_tls: tls.is_some(),
            api: bind(flags.api_port, "--api-port", &api_tls)?
                .zip(api_tls)
                .map(|(listener, acceptor)| ApiPort { listener, acceptor }),
        })
    }

    pub fn route(self, front: &Arc<Front>, kube: Arc<Kube>, flags: &Flags) -> Routed {
        let is_shared = flags.http_port == flags.grpc_port;
        let rest_routes = if is_shared { front.routes() } else { front.rest_routes() };
        let own = [self.rest.zip(Some(rest_routes)), self.grpc.zip(Some(front.grpc_routes()))];
        let mut routed = Routed { listeners: own.into_iter().flatten().collect(), proxy: None };
        for (listener, _) in &routed.listeners {
            tracing::info!(address = %listener.address(), tls = self.has_tls, "listening");
        }
        if let Some(ApiPort { listener, acceptor }) = self.api {
            tracing::info!(address = %listener.address(), "listening for the API server");
            let proxy = FrontProxy::start(kube, acceptor);
            let routes = front.object_routes(proxy.clone(), flags.api_request_timeout);
            routed.listeners.push((listener, routes));
            routed.proxy = Some(proxy);
        }
        routed
    }
}

impl Routed {
    /// Starts at once. The result ends after `stop`, when every request has been answered.
    pub fn serve(
        self,
        draining: &CancellationToken,
        stop: &CancellationToken,
    ) -> impl Future + use<> {
        join_all(self.listeners.into_iter().map(|(listener, routes)| {
            tokio::spawn(listener.drain_from(draining.clone()).serve(routes, stop.clone()))
        }))
    }
}

/// Where other replicas reach this one: the address that it is bound to or, if that is all of them, the
/// one from which it reaches the API server. In a pod that is the pod's own.
pub(crate) async fn own_address(bind: Option<IpAddr>, port: u16, api_server: String) -> SocketAddr {
    let by_route = async || {
        let host = api_server.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned();
        // To connect such a socket sends nothing.
        lookup_host((host, 443)).await.ok()?.find_map(|to| {
            let socket = UdpSocket::bind(if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
            socket.connect(to).and_then(|()| socket.local_addr()).ok()
        })
    };
    let ip = match bind.filter(|ip| !ip.is_unspecified()) {
        Some(ip) => ip,
        None => by_route().await.map_or(Ipv4Addr::LOCALHOST.into(), |own| own.ip()),
    };
    SocketAddr::new(ip, port)
}

fn tls(flags: &Flags) -> Result<Option<Arc<Acceptor>>, String> {
    if flags.clients_file.is_some() && (flags.disable_tls || flags.disable_mtls) {
        tracing::warn!(
            "without mTLS no REST or gRPC caller is on the list of clients: all get 403"
        );
    }
    if flags.disable_tls {
        return Ok(None);
    }
    let clients = (!flags.disable_mtls).then_some(flags.client_ca_dir.as_path());
    let acceptor = Acceptor::start(&flags.tls_dir, clients).map_err(|error| {
        format!("{error}; set --tls-dir and --client-ca-dir, or --disable-mtls or --disable-tls")
    })?;
    if let Some(folder) = &flags.extra_tls_dir {
        acceptor.serve_also(folder).map_err(|error| format!("--extra-tls-dir: {error}"))?;
    }
    Ok(Some(acceptor))
}

fn api_tls(flags: &Flags) -> Result<Option<Arc<Acceptor>>, String> {
    let folder = flags.api_tls_dir.as_ref().unwrap_or(&flags.tls_dir);
    let acceptor = flags.api_port.0.map(|_| Acceptor::start_closed(folder)).transpose();
    acceptor.map_err(|error| format!("{error}; --api-port always uses TLS, so set --api-tls-dir"))
}
