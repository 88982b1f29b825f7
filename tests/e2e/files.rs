//! muster's reading of manifests, beside that of kubectl and of the API server.

use std::fs;

use http::Method;
use muster_tests::*;
use serde_json::{Value, json};
use tempfile::TempDir;

/// `tests/nodes` holds the webhooks' verdicts against Agones.
#[tokio::test]
async fn check_refuses_what_a_cluster_refuses_and_nothing_else() {
    let (space, folder) = (Space::new().await, TempDir::new().unwrap());
    let refuses = async |resource: &str, object: Value| {
        let path = format!("{resource}?dryRun=All&fieldValidation=Strict");
        space.call(Method::POST, &path, Some(object)).await.0 >= 400
    };
    let mut wrong = Vec::new();
    for Verdict { edit, object, refused_by } in verdicts() {
        let file = folder.path().join("one.json");
        fs::write(&file, object.to_string()).unwrap();
        let ran = run(program("muster").arg("check").arg(file)).await;
        if (ran.code == Some(0)) != (refused_by == "none") {
            wrong.push(format!("check: {edit}: {}", ran.stderr));
        }
        let [group, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap());
        if kind == "Fleet" && ["none", "pod"].contains(&&*refused_by) {
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "game"}});
            let pod = merged(pod, object["spec"]["template"]["spec"]["template"].clone());
            if refuses("/api/v1/namespaces/*/pods", pod).await != (refused_by == "pod") {
                wrong.push(format!("as a pod: {edit}"));
            }
        }
        let resource = format!(
            "/apis/{group}/namespaces/*/{}s",
            kind.to_lowercase().replace("policy", "policie")
        );
        if agones_data().is_some() && refuses(&resource, object).await != (refused_by == "crd") {
            wrong.push(format!("the CRD: {edit}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[tokio::test]
async fn the_forms_of_yaml_1_1_are_read_as_kubectl_reads_them() {
    let forms = "0555 0o17 -010 0x1F 0b101 1_000 +5 089 00 0 2.0 1e3 1.5 .5 5. 1e 0x 1:30 1.2.3 \
        yes No ON off y n Y True FALSE 2027-01-01 2027-01-01T10:00:00Z '0555' \"yes\" = 100m 1Gi 25%";
    let folder = TempDir::new().unwrap();
    let mut text =
        "apiVersion: example.com/v1\nkind: Forms\nmetadata: {name: all}\nspec:\n".to_owned();
    text.extend(forms.split_whitespace().map(|form| format!("  - {form}\n")));
    let file = folder.path().join("forms.yaml");
    fs::write(&file, &text).unwrap();
    let mut kubectl = program("kubectl");
    let theirs =
        run(kubectl.args(["label", "--local", "a=b", "-o=json", "-f"]).arg(file)).await.ok();
    let (theirs, ours): (Value, Value) =
        (serde_json::from_str(&theirs).unwrap(), muster_serve::yaml::value(&text).unwrap());
    let differences = forms.split_whitespace().enumerate().filter_map(|(n, form)| {
        let (theirs, ours) = (&theirs["spec"][n], &ours["spec"][n]);
        let is_same = theirs == ours || theirs.is_number() && theirs.as_f64() == ours.as_f64();
        (!is_same).then(|| format!("{form}: {ours}, not {theirs}"))
    });
    assert_eq!(Vec::from_iter(differences), [""; 0]);
}
