//! The manual's own commands, beside the real Agones and its chart.

use std::{env, fs, net::UdpSocket, os::unix::fs::symlink, thread, time::Duration};

use anyhow::{anyhow, ensure};
use serde_json::{Value, json};

use crate::{
    caller::seat,
    cluster::{Cluster, FLEET},
    images::{REGISTRY, image},
    load::{Call, without_a_broken_call},
    shell::{Shell, manual, until},
};

#[test]
fn the_readme_leads_to_a_game_that_answers() {
    let [build, install, allocate] = manual("README.md", "On a cluster");
    let cluster = Cluster::take();
    // The suite has built the image and loaded it, under the name that the README pushes.
    assert!(build.replace("$REGISTRY", REGISTRY).contains(&image()), "{build}");
    cluster.run(&format!("REGISTRY={REGISTRY}\n{install}"));
    let printed = cluster.run(&format!("trap 'kill $!' EXIT\n{allocate}"));
    let grant: Value = serde_json::from_str(&printed[printed.find('{').unwrap()..]).unwrap();

    let server = cluster.get(&format!("gameserver -n default {}", grant["gameServerName"]));
    assert_eq!(server["status"]["state"], "Allocated");
    let port = u16::try_from(grant["ports"][0]["port"].as_u64().unwrap()).unwrap();
    let (socket, mut answer) = (UdpSocket::bind("0.0.0.0:0").unwrap(), [0; 64]);
    socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    socket.send_to(b"hello", (grant["address"].as_str().unwrap(), port)).unwrap();
    let length = socket.recv(&mut answer).unwrap();
    assert_eq!(String::from_utf8_lossy(&answer[..length]).trim(), "ACK: hello");
    until("the Fleet to replace the server", || cluster.servers().len() == 3);
}

fn take_seat_by_object(shell: &Shell) -> anyhow::Result<()> {
    let labels = json!({"agones.dev/fleet": FLEET});
    let object = json!({
        "apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation",
        "spec": {
            "selectors": [{"gameServerState": "Allocated", "matchLabels": labels}, {"matchLabels": labels}],
            "counters": {"seats": {"action": "Increment", "amount": 1}},
        },
    });
    let reply = shell.attempt(&format!("kubectl -n default create -f - -o json <<<'{object}'"));
    let reply: Value = serde_json::from_str(&reply.map_err(|errors| anyhow!(errors))?)?;
    ensure!(reply["status"]["state"] == "Allocated", "{reply}");
    Ok(())
}

/// Installs muster as the manual does. Returns what its steps need to have set.
fn install_beside_agones(cluster: &mut Cluster) -> String {
    // Helm takes `agones/agones` for a folder if there is one, and otherwise looks in its repositories.
    if let Some(chart) = env::var_os("AGONES_CHART") {
        fs::create_dir(cluster.path("agones")).unwrap();
        symlink(chart, cluster.path("agones/agones")).unwrap();
    }
    cluster.at_the_end(
        "kubectl -n agones-system delete secret --ignore-not-found muster-api muster-redis",
    );
    let [copy, install] = manual("docs/migration.md", "Install");
    cluster.run(&format!(
        "{copy}echo 'image: {{repository: {REGISTRY}/muster}}' >> muster-values.yaml\n{install}"
    ));
    let release = cluster.run("helm get metadata agones -n agones-system -o json");
    format!("AGONES_VERSION={}\n", serde_json::from_str::<Value>(&release).unwrap()["version"])
}

#[test]
fn allocation_moves_to_muster_and_back_for_a_caller_that_changes_nothing() {
    let [_shadow, canary, cut_over, roll_back] = manual("docs/migration.md", "Move allocation");
    let mut cluster = Cluster::take();
    cluster.add_fleet();
    let version = install_beside_agones(&mut cluster);
    // This also puts Agones' allocator back if a step fails.
    cluster.at_the_end(&format!(
        "{version}{}",
        roll_back.split("helm upgrade muster").next().unwrap()
    ));
    cluster.run(r"kubectl -n default get secret allocator-client.default -o jsonpath='{.data.tls\.crt}' | base64 -d > client.crt
                  kubectl -n default get secret allocator-client.default -o jsonpath='{.data.tls\.key}' | base64 -d > client.key");
    let service = cluster.get("service -n agones-system agones-allocator");
    let call = format!(
        "curl -sSk --fail-with-body -m 30 --cert client.crt --key client.key -d '{}' https://{}/gameserverallocation",
        seat("default"),
        service["spec"]["clusterIP"].as_str().unwrap()
    );
    let until_served_by = |agones: bool, muster: usize| {
        until("the Service's pods", || {
            let names = cluster.run("kubectl -n agones-system get endpoints agones-allocator -o jsonpath='{..addresses[*].targetRef.name}'");
            let (own, others): (Vec<_>, Vec<_>) =
                names.split_whitespace().partition(|pod| pod.contains("muster"));
            own.len() == muster && others.is_empty() != agones
        })
    };
    let shell: &Shell = &cluster;
    // Agones hides a server for a moment after each grant, and has only this one.
    let take_seat = || {
        thread::sleep(Duration::from_secs(1));
        shell.attempt(&call).map(drop).map_err(|errors| anyhow!(errors))
    };
    without_a_broken_call(&cluster, vec![Box::new(take_seat) as Call], || {
        for (step, agones, muster) in
            [(&canary, true, 1), (&cut_over, false, 3), (&roll_back, true, 0)]
        {
            cluster.run(&format!("{version}{step}"));
            until_served_by(agones, muster);
        }
    });
}

#[test]
fn the_apiservice_moves_to_muster_and_back() {
    let [open, take, check, let_go] = manual("docs/objects.md", "Move the APIService to muster");
    let [point_back, check_back, close, give_back] = manual("docs/objects.md", "Move it back");
    let mut cluster = Cluster::take();
    let version = install_beside_agones(&mut cluster);
    let [let_go, give_back] = [let_go, give_back].map(|step| format!("{version}{step}"));
    cluster.at_the_end(&format!(
        "if ! kubectl get apiservice v1.allocation.agones.dev | grep agones-controller-service; then
           helm uninstall muster -n agones-system --ignore-not-found
           kubectl delete apiservice v1.allocation.agones.dev --ignore-not-found
           {give_back}
         fi"
    ));
    let annotations =
        || cluster.get("apiservice v1.allocation.agones.dev")["metadata"]["annotations"].take();

    cluster.add_fleet();
    cluster.run("helm upgrade muster charts/muster -n agones-system --wait -f muster-values.yaml");
    // As Agones' chart has it when cert-manager makes its certificate.
    cluster.run("kubectl annotate apiservice v1.allocation.agones.dev cert-manager.io/inject-ca-from=agones-system/agones-cert");

    let shell: &Shell = &cluster;
    without_a_broken_call(&cluster, vec![Box::new(|| take_seat_by_object(shell)) as Call], || {
        cluster.run(&open);
        assert!(cluster.attempt(&check).is_err(), "the check passes while Agones answers");
        for step in [&take, &check, &let_go, &check] {
            cluster.run(step);
        }
        let expected = json!({"meta.helm.sh/release-name": "muster", "meta.helm.sh/release-namespace": "agones-system"});
        assert_eq!(annotations(), expected);
        assert!(cluster.attempt(&check_back).is_err(), "the check passes while muster answers");
        for step in [&point_back, &check_back, &close] {
            cluster.run(step);
        }
        cluster.run("helm uninstall muster -n agones-system");
    });

    cluster.run(&give_back);
    cluster.run("kubectl -n agones-system rollout status deployment agones-extensions");
    until("Agones to answer with its new certificate", || cluster.attempt(&check_back).is_ok());
    let expected = json!({"meta.helm.sh/release-name": "agones", "meta.helm.sh/release-namespace": "agones-system"});
    assert_eq!(annotations(), expected);
}

#[test]
fn its_crds_and_webhooks_refuse_what_check_is_held_to() {
    let shell = Shell::new();
    let wrong = muster_tests::verdicts().into_iter().filter_map(|verdict| {
        let script = format!(
            "kubectl -n default create --dry-run=server -f - <<'END'\n{}\nEND",
            verdict.object
        );
        let outcome = shell.attempt(&script);
        let is_refused = ["crd", "webhook"].contains(&&*verdict.refused_by);
        (outcome.is_err() != is_refused).then(|| format!("{}: {outcome:?}", verdict.edit))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}
