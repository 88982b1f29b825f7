//! Certificates that change, expire, or stand side by side.

use super::*;

#[tokio::test]
async fn certificates_rotate_without_a_restart_and_a_broken_update_is_ignored() {
    let (old, new) = (Certificate::ca("old"), Certificate::ca("new"));
    let secured = Secured::start(TempDir::new().unwrap(), &[("ca.crt", &old.chain)], &[]).await;
    let folder = secured.folder.path();
    assert!(secured.admits_client(&old).await);

    mount(&folder.join("clients"), &[("ca.crt", &new.chain)]);
    rotate_server(folder, &Certificate::server(&Certificate::ca("next servers")));
    new.save(&folder.join("new"));
    until("the rotation", async || {
        secured.admits(&["--cert", "new/tls.crt", "--key", "new/tls.key"]).await
    })
    .await;
    assert!(!secured.admits_client(&old).await);

    mount(&folder.join("tls"), &[("tls.crt", &old.chain), ("tls.key", &new.key)]);
    until("the failed reload", async || {
        secured.allocator.process.log().contains("is not the key of")
    })
    .await;
    assert!(secured.admits_client(&new).await);
}

#[tokio::test]
async fn a_broken_client_file_is_skipped_and_holds_up_no_reload() {
    let (first, second) = (Certificate::ca("first"), Certificate::ca("second"));
    let broken = [("empty.crt", ""), ("torn.pem", &first.chain[..200])];
    let both = [("first.crt", &*first.chain), ("second.crt", &second.chain)];
    let secured = Secured::start(TempDir::new().unwrap(), &[broken, both].concat(), &[]).await;
    let (folder, allocator) = (secured.folder.path(), &secured.allocator);
    assert_eq!(allocator.metric("muster_tls_skipped_client_files").await, 2.0);
    assert_has(allocator.process.log(), "empty.crt: holds no PEM certificate");
    assert!(secured.admits_client(&first).await);
    let reloads = async |count| {
        until("a reload", async || allocator.process.log().matches("reloaded").count() >= count)
            .await;
    };

    rotate_server(folder, &Certificate::server(&Certificate::ca("renewed")));
    reloads(1).await;
    assert!(secured.admits_client(&first).await);

    mount(&folder.join("tls"), &[("tls.crt", ""), ("tls.key", "")]);
    fs::remove_file(folder.join("clients/first.crt")).unwrap();
    reloads(2).await;
    assert!(!secured.admits_client(&first).await);
    assert!(secured.admits_client(&second).await);

    fs::remove_file(folder.join("clients/second.crt")).unwrap();
    reloads(3).await;
    assert!(!secured.admits_client(&second).await);
}

#[tokio::test]
async fn a_second_certificate_answers_for_the_names_that_the_first_lacks() {
    let (folder, private) = (TempDir::new().unwrap(), Certificate::ca("private"));
    let inside = Certificate::new("inside", Some(&private), |params| {
        *params = CertificateParams::new(["allocator.svc".into(), "localhost".into()]).unwrap();
    });
    inside.save(&folder.path().join("inside"));
    let secured = Secured::start(folder, &[], &["--disable-mtls", "--extra-tls-dir=inside"]).await;
    let verifies = async |ca: &str, host: &str| {
        let address = format!("{host}:{}", secured.allocator.port);
        let mut curl = program("curl");
        curl.current_dir(&secured.folder).args(["--noproxy", "*", "--cacert", ca, "--resolve"]);
        curl.args([format!("{address}:127.0.0.1"), format!("https://{address}/")]);
        run(&mut curl).await.code == Some(0)
    };
    assert!(verifies("inside/ca.crt", "allocator.svc").await);
    assert!(verifies("ca.crt", "localhost").await && verifies("ca.crt", "127.0.0.1").await);
    assert!(!verifies("inside/ca.crt", "localhost").await);
}

#[tokio::test]
async fn the_expiry_of_a_callers_certificate_is_a_metric_unless_it_is_short_lived() {
    let ca = Certificate::ca("clients");
    let secured = Secured::start(TempDir::new().unwrap(), &[("ca.crt", &ca.chain)], &[]).await;
    let (now, day) = (std::time::SystemTime::now(), std::time::Duration::from_secs(86_400));
    for (days_old, days_left, reported) in [(1, 2, None), (80, 10, Some(10)), (1, 89, Some(10))] {
        let client = Certificate::new("client", Some(&ca), |params| {
            params.not_before = (now - day * days_old).into();
            params.not_after = (now + day * days_left).into();
        });
        assert!(secured.admits_client(&client).await);
        let name = "muster_tls_certificate_expiry_timestamp_seconds";
        let end = reported.map(|days| (now + day * days).duration_since(std::time::UNIX_EPOCH));
        let end = end.map(|end| end.unwrap().as_secs() as f64);
        assert_eq!(secured.allocator.series(name, "caller").await, end);
    }
}
