//! mTLS, as curl and grpcurl meet it.

mod renewal;

use std::{fs, os::unix::fs::symlink, path::Path};

use muster_tests::*;
use rcgen::{CertificateParams, GeneralSubtree, NameConstraints, date_time_ymd};
use serde_json::{Value, json};
use tempfile::TempDir;

/// An allocator whose `tls` and `clients` folders are mounted as Kubernetes mounts Secrets.
struct Secured {
    folder: TempDir,
    allocator: Service,
}

/// Replaces a folder's files at a stroke, by moving the link that they are reached through.
fn mount(folder: &Path, files: &[(&str, &str)]) {
    let version = folder.join(format!("..{}", fastrand::u64(..)));
    fs::create_dir_all(&version).unwrap();
    files.iter().for_each(|(name, text)| fs::write(version.join(name), text).unwrap());
    symlink(&version, folder.join("..next")).unwrap();
    fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
    files.iter().for_each(|(name, _)| drop(symlink(format!("..data/{name}"), folder.join(name))));
}

fn rotate_server(folder: &Path, server: &Certificate) {
    mount(&folder.join("tls"), &[("tls.crt", &server.chain), ("tls.key", &server.key)]);
    fs::write(folder.join("ca.crt"), &server.root).unwrap();
}

impl Secured {
    async fn start(folder: TempDir, clients: &[(&str, &str)], flags: &[&str]) -> Self {
        let space = Space::new().await;
        space.add_servers(40, json!({})).await;
        rotate_server(folder.path(), &Certificate::server(&Certificate::ca("servers")));
        mount(&folder.path().join("clients"), clients);
        let mut command = Service::command("muster-allocator", &space, &space.cluster.kubeconfig());
        command.current_dir(&folder).args(["--tls-dir=tls", "--client-ca-dir=clients"]).args(flags);
        Self { allocator: Service::start(&mut command, &space.name).await, folder }
    }

    fn body(&self) -> String {
        json!({"namespace": self.allocator.namespace}).to_string()
    }

    /// Whether curl gets a server with these flags.
    async fn admits(&self, flags: &[&str]) -> bool {
        let mut curl = program("curl");
        curl.current_dir(&self.folder)
            .args(["-sS", "--cacert", "ca.crt", "-d", &self.body()])
            .args(flags);
        let ran = run(
            curl.arg(format!("https://127.0.0.1:{}/gameserverallocation", self.allocator.port))
        )
        .await;
        ran.stdout.contains("gameServerName")
    }

    async fn admits_files(&self, name: &str) -> bool {
        let (cert, key) = (format!("{name}/tls.crt"), format!("{name}/tls.key"));
        let newest = self.admits(&["--cert", &cert, "--key", &key]).await;
        assert_eq!(
            self.admits(&["--cert", &cert, "--key", &key, "--tls-max", "1.2", "--http1.1"]).await,
            newest
        );
        newest
    }

    async fn admits_client(&self, client: &Certificate) -> bool {
        client.save(&self.folder.path().join("client"));
        self.admits_files("client").await
    }

    async fn until_refused(&self, reason: &str, count: f64) {
        let label = format!("reason=\"{reason}\"");
        until(reason, async || {
            self.allocator.series("muster_tls_refused_handshakes_total", &label).await
                == Some(count)
        })
        .await;
        assert_has(self.allocator.process.log(), &format!("\"reason\":\"{reason}\""));
    }
}

async fn openssl(folder: &Path, line: &str) -> Ran {
    run(program("openssl").current_dir(folder).args(line.split(' '))).await
}

fn expired(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(2020, 1, 1);
}

#[tokio::test]
async fn clients_made_with_openssl_as_agones_guide_says_are_admitted() {
    let folder = TempDir::new().unwrap();
    let path = folder.path();
    ["guide", "v1"].iter().for_each(|name| fs::create_dir(path.join(name)).unwrap());
    openssl(path, "req -x509 -nodes -newkey rsa:2048 -subj /CN=guide -keyout guide/tls.key -out guide/tls.crt").await.ok();
    // OpenSSL 3.2 and later make v1 only when told to; earlier ones do not know the flag.
    let (request, issuer) = (
        "req -nodes -newkey rsa:2048 -subj /CN=old -keyout v1/tls.key",
        "-CA guide/tls.crt -CAkey guide/tls.key -out v1/tls.crt",
    );
    if openssl(path, &format!("{request} -x509v1 -config /dev/null {issuer}")).await.code != Some(0)
    {
        openssl(path, &format!("{request} -out v1.csr")).await.ok();
        openssl(path, &format!("x509 -req -in v1.csr -set_serial 2 {issuer}")).await.ok();
    }
    assert_has(openssl(path, "x509 -text -in v1/tls.crt").await.ok(), "Version: 1 ");
    assert_has(openssl(path, "x509 -text -in guide/tls.crt").await.ok(), "CA:TRUE");

    let listed = fs::read_to_string(path.join("guide/tls.crt")).unwrap().replace('\n', "\r\n");
    let secured = Secured::start(folder, &[("guide.crt", &listed)], &["--allocation-log"]).await;
    assert!(secured.admits_files("guide").await);
    assert!(secured.admits_files("v1").await);
    assert_has(secured.allocator.process.log(), r#""client":"CN=old""#);

    let grpcurl = async |arguments: &[&str], method: &str| {
        let mut command = program("grpcurl");
        command.current_dir(&secured.folder).args([
            "-cacert",
            "ca.crt",
            "-cert",
            "guide/tls.crt",
            "-key",
            "guide/tls.key",
        ]);
        run(command
            .args(arguments)
            .args([&format!("127.0.0.1:{}", secured.allocator.port), method]))
        .await
        .ok()
    };
    assert_has(grpcurl(&[], "list").await, "allocation.AllocationService");
    assert_has(grpcurl(&[], "grpc.health.v1.Health/Check").await, "\"SERVING\"");
    let reply = grpcurl(&["-d", &secured.body()], "allocation.AllocationService/Allocate").await;
    assert_eq!(serde_json::from_str::<Value>(&reply).unwrap()["gameServerName"], "g004");
}

#[tokio::test]
async fn only_clients_that_are_listed_or_chain_to_the_list_are_admitted() {
    let (ca, stranger) = (Certificate::ca("clients"), Certificate::ca("stranger"));
    let leaf = Certificate::client("listed leaf", &stranger);
    let old_ca = Certificate::new("old", None, |p| (Certificate::as_ca(p), expired(p)).0);
    let bundle = format!("{}{}", leaf.chain, old_ca.chain);
    let files = [
        ("ca.crt", &*ca.chain),
        ("more.pem", &bundle),
        ("key.pem", &ca.key),
        ("stranger.txt", &stranger.chain),
    ];
    let secured = Secured::start(TempDir::new().unwrap(), &files, &[]).await;

    let intermediate = Certificate::new("intermediate", Some(&ca), Certificate::as_ca);
    for client in [
        &Certificate::client("a", &ca),
        &Certificate::client("b", &intermediate),
        &intermediate,
        &leaf,
    ] {
        assert!(secured.admits_client(client).await);
    }

    let elsewhere = Certificate::new("constrained", Some(&ca), |params| {
        Certificate::as_ca(params);
        let permitted_subtrees = vec![GeneralSubtree::DnsName("example.com".into())];
        params.name_constraints =
            Some(NameConstraints { permitted_subtrees, excluded_subtrees: vec![] });
    });
    let refused = [
        Certificate::client("unlisted", &stranger),
        Certificate::client("same issuer name, other key", &Certificate::ca("clients")),
        Certificate::client("signed by a listed leaf", &leaf),
        Certificate::client("signed by a client", &Certificate::client("a", &ca)),
        Certificate::client("outside its issuer's names", &elsewhere),
        Certificate::new("expired", Some(&ca), expired),
        Certificate::client("of an expired CA", &old_ca),
        Certificate::server(&ca),
    ];
    for (n, client) in refused.iter().enumerate() {
        assert!(!secured.admits_client(client).await, "client {n} was admitted");
    }
    assert!(!secured.admits(&[]).await);
    assert_eq!(secured.allocator.allocate(json!({})).await.status, 0);
    for (reason, count) in [
        ("unlisted", 10.0),
        ("expired", 4.0),
        ("not_for_clients", 2.0),
        ("no_certificate", 1.0),
        ("not_tls", 1.0),
    ] {
        secured.until_refused(reason, count).await;
    }
}

#[tokio::test]
async fn a_listed_certificate_is_no_use_without_its_key() {
    use rustls::{
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        sign::{CertifiedKey, SingleCertAndKey},
    };
    let (listed, other) = (Certificate::ca("listed"), Certificate::ca("other"));
    let secured = Secured::start(TempDir::new().unwrap(), &[("ca.crt", &listed.chain)], &[]).await;
    let root = muster_serve::tls::Pem::read(&secured.folder.path().join("ca.crt")).unwrap();
    let mut tls = muster_serve::tls::client_config(&[root], None).unwrap();
    let key = PrivateKeyDer::from_pem_slice(other.key.as_bytes()).unwrap();
    let key = tls.crypto_provider().key_provider.load_private_key(key).unwrap();
    let chain = vec![CertificateDer::from_pem_slice(listed.chain.as_bytes()).unwrap()];
    tls.client_auth_cert_resolver =
        std::sync::Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    let url = format!("https://127.0.0.1:{}/gameserverallocation", secured.allocator.port);
    assert_eq!(Reply::of(http(Some(tls)).post(url)).await.status, 0);
    secured.until_refused("bad_certificate", 1.0).await;
}

#[tokio::test]
async fn mtls_is_on_unless_turned_off() {
    let ran =
        run(program("muster-allocator").args(["--bind=127.0.0.1", "--tls-dir=/nonexistent"])).await;
    assert_eq!(ran.code, Some(1));
    assert_has(ran.stdout, "set --tls-dir and --client-ca-dir");
    let secured = Secured::start(TempDir::new().unwrap(), &[], &["--disable-mtls"]).await;
    assert!(secured.admits(&[]).await);
}
