//! The `muster-allocator` process, from its flags to its last answer.

use std::{error::Error, io::Write, sync::Arc, time::Duration};

use muster_cluster::{Choice, Kube};
use muster_serve::{
    admin::{self, UsualPath},
    listener::Listener,
    logs, metrics, panics, shutdown,
    tls::{self, OwnKey},
};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    clients::Clients,
    flags::{Command, Flags},
    front::Front,
    metrics::METRICS,
    ports::{Ports, own_address},
    replicas::Meeting,
    service::{Allocator, Parts},
};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(25);
const _: () = assert!(DRAIN_TIMEOUT.as_secs() > muster_desk::LONGEST_ANSWER.as_secs());

pub async fn run(flags: Flags) -> Result<(), Box<dyn Error>> {
    if let Some(Command::Crd) = flags.command {
        return Ok(std::io::stdout()
            .write_all(serde_saphyr::to_string(&muster_model::crd::fleet_rule())?.as_bytes())?);
    }
    panics::end_the_process();
    tls::set_default_provider();
    let service = &flags.service;
    logs::init(service.log_level);
    let signalled = shutdown::on_signal()?;
    flags.unused.given().for_each(|flag| tracing::info!(flag, "this Agones flag is unused"));

    metrics::install(&[METRICS]);
    let clients = flags.clients_file.as_deref().map(Clients::start).transpose()?;
    let ports = Ports::bind(&flags)?;
    let admin_listener = Listener::bind(service.bind, service.admin_port, "--admin-port")?;
    let replica_listener = Listener::bind(service.bind, flags.replica_port, "--replica-port")?;

    let redis = service.redis.client()?;
    let kube = Kube::connect(
        Choice::Usual,
        "muster-allocator",
        &service.namespaces,
        service.max_watch_silence,
        flags.settings.write_rate(),
    );
    let kube = Arc::new(kube.await?);
    let lease =
        kube.lease(service.pod_namespace.clone(), flags.lease_name(), service.lease_duration);
    let (port, api_server) = (replica_listener.address().port(), kube.address().to_owned());
    let address = Box::pin(own_address(service.bind, port, api_server));
    let meeting =
        Meeting { lease, listener: replica_listener.into_socket(), address, key: OwnKey::new()? };
    let parts = Parts {
        servers: kube.clone(),
        peers: kube.clone(),
        redis,
        meeting: Some(meeting),
        autoscaler: None,
    };
    let allocator = Allocator::start(parts, flags.settings.clone()).await;

    let ports = ports.route(&Arc::new(Front::new(allocator.clone(), clients)), kube, &flags);
    let (live, ready, proxy) = (allocator.clone(), allocator.clone(), ports.proxy.clone());
    let ready = move || ready.ready().and_then(|()| proxy.iter().try_for_each(|p| p.ready()));
    let usual_path = if flags.hide_metrics { UsualPath::Empty } else { UsualPath::Served };
    let admin_routes = admin::router(usual_path, move || live.live(), ready);
    tokio::spawn(admin_listener.serve(admin_routes, CancellationToken::new()));
    let stop = CancellationToken::new();
    let serving = ports.serve(&signalled, &stop);

    signalled.run_until_cancelled(allocator.keep_rules()).await;
    tokio::join!(allocator.step_down(), sleep(service.readiness_shutdown_duration));
    stop.cancel();
    let drained = async { tokio::join!(allocator.close(), serving) };
    if timeout(DRAIN_TIMEOUT, drained).await.is_err() {
        tracing::warn!("gave up waiting for connections to end");
    }
    allocator.flush_traces().await;
    Ok(())
}
