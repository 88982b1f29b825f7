//! The `muster-autoscaler` process.

use muster_cluster::Choice;
use std::{error::Error, io::Write, sync::Arc, time::Duration};

use muster_cluster::Kube;
use muster_serve::{admin, listener::Listener, logs, metrics, panics, shutdown, tls::Acceptor};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Autoscaler, Flags, METRICS, demand, flags::Command};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(flags: Flags) -> Result<(), Box<dyn Error>> {
    if let Some(Command::Crd) = flags.command {
        return Ok(std::io::stdout()
            .write_all(serde_saphyr::to_string(&muster_model::crd::fleet_scaler())?.as_bytes())?);
    }
    panics::end_the_process();
    let service = &flags.service;
    logs::init(service.log_level);
    let (signalled, stop) = (shutdown::on_signal()?, CancellationToken::new());
    metrics::install(&[METRICS]);
    let tls = flags.tls_dir.as_deref().map(|folder| Acceptor::start(folder, None));
    let tls = tls.transpose().map_err(|error| format!("--tls-dir: {error}"))?;
    let admin_listener = Listener::bind(service.bind, service.admin_port, "--admin-port")?;
    let listener = Listener::bind(service.bind, flags.http_port, "--http-port")?.tls(tls);

    let demand = match service.redis.client()? {
        Some(redis) => demand::subscribe(redis),
        None => mpsc::channel(1).1,
    };
    let kube = Kube::connect(
        Choice::Usual,
        "muster-autoscaler",
        &service.namespaces,
        service.max_watch_silence,
        None,
    );
    let kube = Arc::new(kube.await?);
    let mut lease =
        kube.lease(service.pod_namespace.clone(), flags.lease_name, service.lease_duration);
    let autoscaler = Autoscaler::start(kube.clone(), demand, Some(lease.name()));
    let (live, watched, draining) = (autoscaler.clone(), autoscaler.clone(), signalled.clone());
    let ready =
        move || if draining.is_cancelled() { Err("shutting down".into()) } else { watched.ready() };
    let admin_routes = admin::router(admin::UsualPath::Served, move || live.live(), ready);
    tokio::spawn(admin_listener.serve(admin_routes, CancellationToken::new()));
    tracing::info!(address = %listener.address(), "listening");
    let listener = listener.drain_from(signalled.clone());
    let serving = tokio::spawn(listener.serve(autoscaler.routes(), stop.clone()));

    let campaign = lease.campaign(|| autoscaler.fitness(), async || autoscaler.lead().await);
    signalled.run_until_cancelled(campaign).await;
    tokio::join!(lease.release(), sleep(service.readiness_shutdown_duration));
    stop.cancel();
    let _ = timeout(DRAIN_TIMEOUT, serving).await;
    Ok(())
}
