//! kubectl, kube-rs, the Python client and the namespace controller, all unchanged.

use kube::{
    api::{Api, DynamicObject, PostParams},
    config::Kubeconfig,
    discovery::group,
};

use super::*;

#[tokio::test]
async fn stock_clients_allocate_and_the_rest_of_the_cluster_is_undisturbed() {
    let space = Cluster::start(&[]).await.space().await;
    space.add_servers(4, json!({})).await;
    let _aggregated = Aggregated::registered(&space, &[]).await;
    let (folder, kubeconfig) = (space.cluster.scratch(), space.cluster.kubeconfig());
    let quietly = async |line: &str| {
        let ran = run(kubectl(&space).current_dir(&folder).args(line.split(' '))).await;
        assert_eq!(
            ran.stderr.replace(&format!("No resources found in {} namespace.\n", space.name), ""),
            ""
        );
        ran.ok()
    };
    let object = allocation(arena(), json!({}));
    fs::write(folder.join("one.yaml"), serde_saphyr::to_string(&object).unwrap()).unwrap();
    until("discovery", async || {
        run(kubectl(&space).arg("api-resources")).await.stdout.contains("gameserverallocations")
    })
    .await;
    assert_has(quietly("api-resources").await, " gsa ");
    quietly("get all").await;
    assert_has(
        quietly("create -f one.yaml --dry-run=server").await,
        "/g000 created (server dry run)",
    );
    assert_has(quietly("create -f one.yaml -o yaml").await, "gameServerName: g000");

    let config = Kubeconfig::read_from(&kubeconfig).unwrap();
    let config = kube::Config::from_custom_kubeconfig(config, &Default::default()).await.unwrap();
    let client = kube::Client::try_from(config).unwrap();
    let discovered = group(&client, "allocation.agones.dev").await.unwrap();
    let (resource, _) = discovered.recommended_kind("GameServerAllocation").unwrap();
    let api = Api::<DynamicObject>::namespaced_with(client, &space.name, &resource);
    let granted =
        api.create(&PostParams::default(), &serde_json::from_value(object).unwrap()).await;
    assert_eq!(granted.unwrap().data["status"]["gameServerName"], "g001");

    let (scripts, packages) = (root().join("tests/python"), folder.join("packages"));
    let mut pip = program("python3");
    pip.current_dir(&scripts).args(["-m", "pip", "install", "--quiet", "--no-compile"]);
    run(pip.args(["-r", "requirements.txt", "--target"]).arg(&packages)).await.ok();
    let mut python = program("python3");
    python.current_dir(&folder).env("PYTHONPATH", packages).env("KUBECONFIG", &kubeconfig);
    assert_eq!(
        run(python.arg(scripts.join("allocate.py")).arg(&space.name)).await.ok(),
        "g002 g003\n"
    );

    let missed = run(kubectl(&space).current_dir(&folder).args(["create", "-f", "one.yaml"])).await;
    assert_has(missed.stderr, "Warning: fleet arena in namespace test-0 has 4 Allocated");

    let mut controller = program("kube-controller-manager");
    controller.args(["--controllers=namespace", "--secure-port=0", "--leader-elect=false"]);
    let _controller = Process::start(controller.arg("--kubeconfig").arg(kubeconfig));
    let mut delete = kubectl(&space);
    run(delete.args(["delete", "namespace", &space.name, "--timeout=60s"])).await.ok();
}
