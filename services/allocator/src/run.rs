//! The `muster-allocator` process, from its flags to its last answer.

use std::{error::Error, io::Write, sync::Arc, time::Duration};

use futures_util::future::join_all;
use muster_cluster::Kube;
use muster_serve::{admin, listener::Listener, logs, metrics, panics, shutdown, tls::Acceptor};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    crd::crd,
    flags::{Command, Flags},
    front::Front,
    metrics::METRICS,
    service::{Allocator, Parts},
};

/// Longer than a write can stay in doubt.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
const HANDOVER_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn run(flags: Flags) -> Result<(), Box<dyn Error>> {
    if let Some(Command::Crd) = flags.command {
        return Ok(std::io::stdout().write_all(serde_saphyr::to_string(&crd())?.as_bytes())?);
    }
    panics::end_the_process();
    let service = &flags.service;
    logs::init(service.log_level);
    let signalled = shutdown::on_signal()?;
    flags.unused.given().for_each(|flag| tracing::info!(flag, "this Agones flag is unused"));

    metrics::install(&[METRICS]);
    let tls = tls(&flags)?;
    let admin_listener = Listener::bind(service.bind, service.admin_port, "--admin-port")?;
    let max_age = Some(flags.max_connection_age).filter(|age| !age.is_zero());
    let bind = |port, flag| {
        let listener = Listener::bind(service.bind, port, flag);
        listener.map(|l| l.tls(tls.clone()).max_age(max_age).idle_timeout(flags.idle_timeout))
    };
    let shared = flags.http_port == flags.grpc_port;
    let rest = flags.http_port.0.map(|port| bind(port, "--http-port")).transpose()?;
    let grpc = flags.grpc_port.0.filter(|_| !shared).map(|p| bind(p, "--grpc-port")).transpose()?;
    if rest.is_none() && grpc.is_none() {
        return Err("--http-port and --grpc-port are both off: set one".into());
    }

    let redis = service.redis.client()?;
    let kube =
        Kube::connect(None, "muster-allocator", &service.namespaces, service.max_watch_silence);
    let kube = Arc::new(kube.await?);
    let mut lease =
        kube.lease(service.pod_namespace.clone(), flags.lease_name(), service.lease_duration);
    let parts = Parts { servers: kube.clone(), peers: Some(kube), redis, autoscaler: None };
    let allocator = Allocator::start(parts, flags.settings.clone()).await;

    let (live, ready) = (allocator.clone(), allocator.clone());
    let admin_routes = admin::router(move || live.live(), move || ready.ready());
    tokio::spawn(admin_listener.serve(admin_routes, CancellationToken::new()));
    let front = Front::new(allocator.clone());
    let rest_routes = if shared { front.routes() } else { front.rest_routes() };
    let stop = CancellationToken::new();
    let listeners = [(rest, rest_routes), (grpc, front.grpc_routes())];
    let serving = join_all(listeners.into_iter().filter_map(|(listener, routes)| {
        let listener = listener?;
        tracing::info!(address = %listener.address(), tls = tls.is_some(), "listening");
        Some(tokio::spawn(listener.serve(routes, stop.clone())))
    }));

    signalled.run_until_cancelled(allocator.keep_rules(Some(&mut lease))).await;
    allocator.stop_being_ready();
    let _ = tokio::join!(
        timeout(HANDOVER_TIMEOUT, lease.release()),
        sleep(service.readiness_shutdown_duration)
    );
    stop.cancel();
    let drained = async { tokio::join!(allocator.close(), serving) };
    if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
        tracing::warn!("gave up waiting for connections to end");
    }
    Ok(())
}

fn tls(flags: &Flags) -> Result<Option<Arc<Acceptor>>, String> {
    if flags.disable_tls {
        return Ok(None);
    }
    let clients = (!flags.disable_mtls).then_some(flags.client_ca_dir.as_path());
    Acceptor::start(&flags.tls_dir, clients).map(Some).map_err(|error| {
        format!("{error}; set --tls-dir and --client-ca-dir, or --disable-mtls or --disable-tls")
    })
}
