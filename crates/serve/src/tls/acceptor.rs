//! The server's side of a handshake, with certificates that follow their files.

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use muster_model::Text;
use parking_lot::{Mutex, RwLock};
use rustls::{CertificateError, ServerConfig, server::NoServerSessionStorage};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::{
    Error, Identity, PROVIDER, Pem,
    trust::{Trust, parse},
};
use crate::metrics::{GaugeVec, IntCounter, IntCounterVec, Metrics};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Reading a few small files is cheap, and sees a symlink swap as surely as an edit.
const RELOAD_EVERY: Duration = Duration::from_secs(1);

/// The subject of the client's certificate; empty without one.
#[derive(Clone, Debug, Default)]
pub struct ClientName(pub Text);

pub struct Acceptor {
    tls_dir: PathBuf,
    client_ca_dir: Option<PathBuf>,
    config: RwLock<Arc<ServerConfig>>,
    expiry: GaugeVec,
    failed_reloads: IntCounter,
    refusals: IntCounterVec,
    /// When each reason was last logged, so that a scanner cannot flood the log.
    logged: Mutex<std::collections::BTreeMap<&'static str, Instant>>,
}

#[derive(PartialEq)]
struct Files {
    identity: Identity,
    clients: Option<Vec<Pem>>,
}

impl Acceptor {
    /// Serves `tls.crt` and `tls.key` of `tls_dir`. With `client_ca_dir`, admits only the clients
    /// that its `*.crt` and `*.pem` files vouch for.
    pub fn start(
        tls_dir: &Path,
        client_ca_dir: Option<&Path>,
        metrics: &Metrics,
    ) -> Result<Arc<Self>, Error> {
        let expiry = metrics.gauges(
            "muster_tls_certificate_expiry_timestamp_seconds",
            "When the serving certificate expires, and the next of the listed client certificates",
            &["certificate"],
        );
        let files = Files::read(tls_dir, client_ca_dir)?;
        let acceptor = Arc::new(Self {
            tls_dir: tls_dir.to_owned(),
            client_ca_dir: client_ca_dir.map(Path::to_owned),
            config: RwLock::new(files.config(&expiry)?),
            expiry,
            failed_reloads: metrics.counter(
                "muster_tls_failed_reloads_total",
                "Changes to the certificate files that were broken, and ignored",
            ),
            refusals: metrics.counters(
                "muster_tls_refused_handshakes_total",
                "Handshakes that did not end in a connection",
                &["reason"],
            ),
            logged: Mutex::default(),
        });
        let weak = Arc::downgrade(&acceptor);
        std::thread::spawn(move || Self::follow(&weak, files));
        Ok(acceptor)
    }

    fn follow(this: &Weak<Self>, files: Files) {
        let mut seen = Ok(files);
        while let Some(this) = this.upgrade() {
            let files = Files::read(&this.tls_dir, this.client_ca_dir.as_deref());
            let files = files.map_err(|error| error.to_string());
            if files != seen {
                let config = |files: &Files| files.config(&this.expiry).map_err(|e| e.to_string());
                match files.as_ref().map_err(String::clone).and_then(config) {
                    Ok(config) => {
                        *this.config.write() = config;
                        tracing::info!("reloaded the certificates");
                    }
                    Err(error) => {
                        this.failed_reloads.inc();
                        tracing::error!(error, "keeping the old certificates");
                    }
                }
                seen = files;
            }
            drop(this);
            std::thread::sleep(RELOAD_EVERY);
        }
    }

    pub(crate) async fn accept(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
    ) -> Option<(TlsStream<TcpStream>, ClientName)> {
        let acceptor = TlsAcceptor::from(self.config.read().clone());
        let handshake = async {
            // A load balancer's check connects and leaves without a byte. That is no refusal.
            if !matches!(stream.peek(&mut [0]).await, Ok(1..)) {
                return None;
            }
            Some(acceptor.accept(stream).await)
        };
        let timed_out = |_| Some(Err(io::ErrorKind::TimedOut.into()));
        match timeout(HANDSHAKE_TIMEOUT, handshake).await.unwrap_or_else(timed_out)? {
            Ok(stream) => {
                let leaf = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
                let subject = leaf.and_then(|leaf| Some(parse(leaf).ok()?.subject().to_string()));
                Some((stream, ClientName(subject.unwrap_or_default().into())))
            }
            Err(error) => {
                self.refuse(peer, &error);
                None
            }
        }
    }

    fn refuse(&self, peer: SocketAddr, error: &io::Error) {
        let reason = reason(error);
        self.refusals.with_label_values(&[reason]).inc();
        let mut logged = self.logged.lock();
        if logged.get(reason).is_none_or(|at| at.elapsed() > Duration::from_secs(1)) {
            logged.insert(reason, Instant::now());
            tracing::warn!(reason, %peer, %error, "refused a TLS handshake");
        }
    }
}

fn reason(error: &io::Error) -> &'static str {
    use rustls::Error as Tls;
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(Tls::NoCertificatesPresented) => "no_certificate",
        Some(Tls::InvalidCertificate(why)) => match why {
            CertificateError::UnknownIssuer => "unlisted",
            CertificateError::Expired => "expired",
            CertificateError::NotValidYet => "not_yet_valid",
            CertificateError::InvalidPurpose => "not_for_clients",
            _ => "bad_certificate",
        },
        Some(Tls::AlertReceived(_)) => "client_refused_us",
        Some(Tls::InvalidMessage(_)) => "not_tls",
        Some(_) => "incompatible",
        None if error.kind() == io::ErrorKind::TimedOut => "timeout",
        None => "disconnected",
    }
}

impl Files {
    fn read(tls_dir: &Path, client_ca_dir: Option<&Path>) -> Result<Self, Error> {
        let (certificate, key) = (tls_dir.join("tls.crt"), tls_dir.join("tls.key"));
        let identity = Identity { certificate: Pem::read(&certificate)?, key: Pem::read(&key)? };
        Ok(Self { identity, clients: client_ca_dir.map(listed).transpose()? })
    }

    fn config(&self, expiry: &GaugeVec) -> Result<Arc<ServerConfig>, Error> {
        let resolver = self.identity.resolver()?;
        let clients = self.clients.as_deref().map(Trust::new).transpose()?;
        let own = Trust::new(std::slice::from_ref(&self.identity.certificate))?;
        // One client certificate that has already expired must not hide the next to go.
        let now = rustls::pki_types::UnixTime::now().as_secs() as i64;
        let next = clients.iter().flat_map(Trust::expiries).min_by_key(|at| (*at < now, *at));
        for (label, at) in [("server", own.expiries().min()), ("client", next)] {
            at.inspect(|&at| expiry.with_label_values(&[label]).set(at as f64));
        }

        let builder = ServerConfig::builder_with_provider(PROVIDER.clone());
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::of("TLS"))?;
        let builder = match clients {
            Some(clients) => builder.with_client_cert_verifier(Arc::new(clients)),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(resolver);
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A resumed session skips verification, and would outlive its certificate.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

/// A Secret made for a client often holds its key too, as `key.pem`; such a file is passed over.
fn listed(folder: &Path) -> Result<Vec<Pem>, Error> {
    let entries = fs::read_dir(folder).map_err(Error::of(folder.display()))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "crt" || ending == "pem"));
    paths.sort();
    let mut files = paths.iter().map(|path| Pem::read(path)).collect::<Result<Vec<_>, _>>()?;
    files.retain(|file| {
        let text = String::from_utf8_lossy(&file.bytes);
        text.contains("CERTIFICATE-----") || !text.contains("PRIVATE KEY-----")
    });
    if files.is_empty() {
        return Err(Error::of(folder.display())(
            "holds no *.crt or *.pem file of client certificates",
        ));
    }
    Ok(files)
}
